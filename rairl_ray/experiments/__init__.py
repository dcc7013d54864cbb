"""Experiment files, their runs as Tune trials, and logging to W&B."""
