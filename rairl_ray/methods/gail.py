"""Generative adversarial imitation (Ho and Ermon 2016), on RAIRL's off-policy actor-critic."""

from rairl_ray.methods.defaults import IMITATION
from rairl_ray.methods.rairl import Adversarial
from rairl_ray.settings import DiscriminatorOptions, Settings


class GAIL(Adversarial):
    """RAIRL with a plain classifier D, and the reward −log(1 − D)."""

    name = "GAIL"
    groups = (*IMITATION, DiscriminatorOptions)

    def reward_model(self, settings: Settings) -> str:
        return "classifier"
