"""Sampling, playing whole episodes, and evaluation."""
