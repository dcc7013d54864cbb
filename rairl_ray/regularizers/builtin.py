"""The regularizers that a config can name."""

import math

import torch
from torch import Tensor

from rairl_ray.errors import InputError
from rairl_ray.imports import import_object
from rairl_ray.regularizers.base import Regularizer
from rairl_ray.regularizers.deformed import (
    Parameter,
    check_positive,
    check_q,
    expm1_over,
    like,
    log1p_over,
)
from rairl_ray.regularizers.greedy import bisect_threshold


class Tsallis(Regularizer):
    """φ(x) = k (1 − x^(q−1)) / (q − 1). q = 1 is Shannon's entropy; q = 2 gives sparsemax."""

    def __init__(self, q: Parameter = 2.0, k: Parameter = 1.0, weight: Parameter = 1.0) -> None:
        super().__init__(weight)
        check_q(q)
        check_positive(k=k)
        self.q, self.k = q, k

    def phi(self, x: Tensor) -> Tensor:
        return -self.k * expm1_over(x.log(), like(self.q - 1, x))

    def _slope(self, x: Tensor) -> Tensor:
        return self.k - self.q * self.phi(x)

    def _greedy(self, scores: Tensor) -> Tensor:
        m = like(self.q - 1, scores)

        def mass_at(slope: Tensor) -> Tensor:
            deformed_log = (slope / self.k - 1) / self.q
            return torch.where(m * deformed_log <= -1, 0.0, log1p_over(deformed_log, m).exp())

        return bisect_threshold(scores, mass_at, self._slope)


class Shannon(Tsallis):
    """φ(x) = −log x."""

    def __init__(self, weight: Parameter = 1.0) -> None:
        super().__init__(q=1.0, weight=weight)

    def _greedy(self, scores: Tensor) -> Tensor:
        return scores.softmax(-1)


class Exp(Regularizer):
    """φ(x) = e − e^x."""

    def phi(self, x: Tensor) -> Tensor:
        return math.e - x.exp()


class Cos(Regularizer):
    """φ(x) = cos(πx/2)."""

    def phi(self, x: Tensor) -> Tensor:
        return torch.cos(math.pi / 2 * x)


class Sin(Regularizer):
    """φ(x) = 1 − sin(πx/2). Ω is not convex where an action has more than about 0.69."""

    def phi(self, x: Tensor) -> Tensor:
        return 1 - torch.sin(math.pi / 2 * x)


_WITHOUT_Q: dict[str, type[Regularizer]] = {"shannon": Shannon, "exp": Exp, "cos": Cos, "sin": Sin}


def make_regularizer(name: str, q: Parameter = 1.0, weight: Parameter = 1.0) -> Regularizer:
    """A built-in regularizer by name, or a user's subclass as `module:Class`."""
    if name == "tsallis":
        return Tsallis(q=q, weight=weight)
    kind = _WITHOUT_Q.get(name) or import_object(name)
    if not (isinstance(kind, type) and issubclass(kind, Regularizer)):
        raise InputError(f"'{name}' is not a subclass of rairl_ray.regularizers.Regularizer.")
    return kind(weight=weight)
