"""Runs any list of steps on a pack: Adam, replay, tracing and the compile cache."""
