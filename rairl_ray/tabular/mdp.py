"""The dynamics of a finite MDP. Rewards and policies are [state, action] tensors beside it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rairl_ray.errors import InputError


@dataclass(frozen=True)
class FiniteMdp:
    """`transitions` is [state, action, next state]. What a row lacks of 1 ends the episode."""

    transitions: Tensor
    initial: Tensor
    gamma: float

    def __post_init__(self) -> None:
        shape = self.transitions.shape
        if len(shape) != 3 or shape[0] != shape[2] or self.initial.shape != shape[:1]:
            raise InputError(
                f"Expected transitions [S, A, S] and initial [S], but got {list(shape)} "
                f"and {list(self.initial.shape)}."
            )
        for name, mass in (("transitions", self.transitions), ("initial", self.initial)):
            if not ((mass >= 0).all() and (mass.sum(-1) <= 1 + 1e-6).all()):
                raise InputError(f"'{name}' must hold probabilities that sum to at most 1.")
        if not 0 <= self.gamma < 1:
            raise InputError(f"gamma must be in [0, 1), not {self.gamma}.")

    @classmethod
    def random(cls, states: int, actions: int, gamma: float = 0.9, seed: int = 0) -> "FiniteMdp":
        """In float64, without terminal states."""
        rng = torch.Generator().manual_seed(seed)
        transitions = torch.randn(states, actions, states, generator=rng, dtype=torch.float64)
        initial = torch.randn(states, generator=rng, dtype=torch.float64)
        return cls((2 * transitions).softmax(-1), initial.softmax(-1), gamma)

    def lookahead(self, values: Tensor) -> Tensor:
        """γ E[values(s')] for each state and action."""
        return self.gamma * self.transitions @ values
