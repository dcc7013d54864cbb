"""The `rairl` and `rllib` commands. Each imports what it needs only when it runs."""
