"""Training without Ray: the loop, its checkpoints, and `Trainer`."""
