"""The thin RLlib layer over the learning core. Importing this package imports no RLlib."""
