"""Adversarial inverse RL (Fu et al. 2018), on RAIRL's off-policy actor-critic."""

from collections.abc import Mapping
from typing import Any

from rairl_ray.errors import InputError
from rairl_ray.methods.defaults import IMITATION, always
from rairl_ray.methods.rairl import Adversarial
from rairl_ray.options import Options
from rairl_ray.settings import DiscriminatorOptions, Settings


class ShapingOptions(Options):
    state_only: bool = False


class AIRL(Adversarial):
    """RAIRL with the reward g(s, a) + γ h(s') − h(s)."""

    name = "AIRL"
    groups = (*IMITATION, DiscriminatorOptions, ShapingOptions)
    rules = (*Adversarial.rules, (always, {"fresh_negatives": False}))

    def reward_model(self, settings: Settings) -> str:
        return "shaped"

    def check(self, given: Mapping[str, Any]) -> Settings:
        settings = super().check(given)
        if settings[DiscriminatorOptions].fresh_negatives:
            raise InputError(
                "AIRL's reward needs the next state, so 'fresh_negatives' must be false."
            )
        return settings
