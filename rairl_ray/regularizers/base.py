"""The regularizer of a distribution over finitely many actions."""

from abc import ABC, abstractmethod
from functools import cached_property

import torch
from torch import Tensor

from rairl_ray.regularizers.deformed import Parameter, check_positive
from rairl_ray.regularizers.greedy import TabulatedSolver


class Regularizer(ABC):
    """Ω(p) = −λ Σ_a p_a φ(p_a), with λ = `weight`. A subclass writes `phi` alone."""

    def __init__(self, weight: Parameter = 1.0) -> None:
        check_positive(weight=weight)
        self.weight = weight

    @abstractmethod
    def phi(self, x: Tensor) -> Tensor:
        """φ, element by element, on (0, 1]."""

    def value(self, p: Tensor) -> Tensor:
        """Ω(p)."""
        return (self.weight * self._term(p)).sum(-1)

    def gradient(self, p: Tensor) -> Tensor:
        """∇Ω(p)."""
        return self.weight * self._slope(p)

    def greedy(self, q_values: Tensor) -> Tensor:
        """The distribution p that maximises ⟨p, Q⟩ − Ω(p)."""
        scaled = q_values.double() / self.weight
        return self._greedy(scaled - scaled.amax(-1, keepdim=True)).to(q_values.dtype)

    def conjugate(self, q_values: Tensor) -> Tensor:
        """Ω*(Q) = max_p ⟨p, Q⟩ − Ω(p)."""
        p = self.greedy(q_values)
        return expectation(p, q_values) - self.value(p)

    def reward(self, p: Tensor) -> Tensor:
        """t(·; p): the reward of each action under which p is optimal and has value 0."""
        gradient = self.gradient(p)
        return gradient + (self.value(p) - expectation(p, gradient)).unsqueeze(-1)

    def divergence(self, p: Tensor, p_expert: Tensor) -> Tensor:
        """The Bregman divergence D(p ‖ p_expert)."""
        return self.value(p) - expectation(p, self.reward(p_expert))

    def _term(self, x: Tensor) -> Tensor:
        return -x * self.phi(_positive(x))

    def _slope(self, x: Tensor) -> Tensor:
        return torch.func.grad(lambda inner: self._term(inner).sum())(_positive(x))

    def _greedy(self, scores: Tensor) -> Tensor:
        """`greedy` for λ = 1 and float64 scores whose maximum is 0."""
        return self._solver.solve(scores)

    @cached_property
    def _solver(self) -> TabulatedSolver:
        return TabulatedSolver(self._term, self._slope, type(self).__name__)


def expectation(p: Tensor, values: Tensor) -> Tensor:
    """⟨p, values⟩ with 0 · ∞ = 0."""
    return (p * torch.where((p == 0) & values.isinf(), 0.0, values)).sum(-1)


def _positive(x: Tensor) -> Tensor:
    # The square root leaves room for a 1/x² in the derivative of φ.
    return x.clamp(min=torch.finfo(x.dtype).tiny ** 0.5)
