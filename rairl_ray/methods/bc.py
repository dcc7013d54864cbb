"""Behavioural cloning."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rairl_ray import steps
from rairl_ray.methods.base import Method
from rairl_ray.methods.defaults import CLONING, COMMON, QUICK, SMALL, always, continuous, discrete
from rairl_ray.settings import SpaceOptions

if TYPE_CHECKING:
    from rairl_ray.engine.update import Recipe


class BC(Method):
    """The clone that every imitation run starts with, and no step after it."""

    name = "BC"
    groups = (*COMMON, *CLONING, SpaceOptions)
    rules = ((always, {"initial_std": 0.2}), (discrete, SMALL), (continuous, QUICK))

    def recipe(self, setup: steps.Setup) -> Recipe:
        return setup.recipe(parts=[steps.PolicyWeights(setup), steps.Clone()], steps={})
