from .base import Reward, Trained
from .discriminator import DiscriminatorReward
from .implicit import ImplicitReward
from .policy_formula import PolicyFormula

__all__ = ["DiscriminatorReward", "ImplicitReward", "PolicyFormula", "Reward", "Trained"]
