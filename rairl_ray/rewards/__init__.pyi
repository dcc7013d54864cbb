from .base import Reward, Trained
from .discriminator import DiscriminatorReward
from .implicit import ImplicitReward
from .policy_formula import PolicyFormula
from .task.reward import TaskReward

__all__ = [
    "DiscriminatorReward",
    "ImplicitReward",
    "PolicyFormula",
    "Reward",
    "TaskReward",
    "Trained",
]
