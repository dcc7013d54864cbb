"""Demonstrations, from the files that other tools write to transitions checked against a task."""

from rairl_ray.demos.demonstrations import Demonstrations
from rairl_ray.demos.expert import record_demos
from rairl_ray.demos.load import load_demos

__all__ = ["Demonstrations", "load_demos", "record_demos"]
