"""Policy regularizers Ω, on torch tensors whose last axis runs over actions."""

from rairl_ray.regularizers.base import Regularizer
from rairl_ray.regularizers.builtin import Cos, Exp, Shannon, Sin, Tsallis, make_regularizer
from rairl_ray.regularizers.gaussian import GaussianTsallis

__all__ = [
    "Cos",
    "Exp",
    "GaussianTsallis",
    "Regularizer",
    "Shannon",
    "Sin",
    "Tsallis",
    "make_regularizer",
]
