from .actor_critic import ActorCritic
from .cloning import Clone
from .discriminator import Discriminator
from .policy import PolicyWeights
from .setup import Setup
from .warm_start import WarmStart

__all__ = ["ActorCritic", "Clone", "Discriminator", "PolicyWeights", "Setup", "WarmStart"]
