"""Numeric settings as tensors with one value for each member of a pack."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from rairl_ray.regularizers import GaussianTsallis, make_regularizer

_MAX_EXPONENT = 15.0


def by_member(values: Sequence[float], dtype: torch.dtype = torch.float32) -> Tensor:
    """[member, 1, 1]."""
    return torch.tensor(values, dtype=dtype).reshape(-1, 1, 1)


def stack_numbers(members: Sequence[Mapping[str, float]]) -> dict[str, Tensor]:
    return {name: by_member([member[name] for member in members]) for name in members[0]}


class Hyperparameters(SimpleNamespace):
    """By their options' names. As inputs of an update, they leave its compiled code the same."""

    def omega(self, regularizer: str, discrete: bool) -> Any:
        """Ω, of the kind that the action distribution takes."""
        if discrete:
            return make_regularizer(regularizer, self.q, self.k * self.reg_weight)
        return GaussianTsallis(self.q, self.k, self.reg_weight, self.reference_std, _MAX_EXPONENT)
