"""A batch of transitions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rairl_ray.spaces import Spaces


class Transitions(NamedTuple):
    """Columns [member, row, width]. Observations are features; actions are codes."""

    observations: Tensor
    next_observations: Tensor
    codes: Tensor
    rewards: Tensor
    terminated: Tensor

    @classmethod
    def from_rows(cls, rows: Tensor, widths: tuple[int, ...]) -> "Transitions":
        return cls(*rows.split(list(widths), -1))

    @staticmethod
    def widths(spaces: Spaces) -> tuple[int, ...]:
        return (spaces.observation_size, spaces.observation_size, spaces.action_size, 1, 1)

    def to_rows(self) -> Tensor:
        return torch.cat(self, -1)

    def observed(self, through: Callable[[np.ndarray], np.ndarray]) -> "Transitions":
        """From raw observations on the CPU to a network's inputs."""
        states = (torch.from_numpy(through(column.numpy())) for column in self[:2])
        return Transitions._make([*states, *self[2:]])

    def part(self, rows: slice) -> "Transitions":
        return Transitions(*(column[:, rows] for column in self))

    def chunk(self, chunks: int) -> list["Transitions"]:
        columns = (column.chunk(chunks, 1) for column in self)
        return [Transitions(*parts) for parts in zip(*columns, strict=True)]


def row_mean(values: Tensor) -> Tensor:
    """[member, 1, width]."""
    return values.mean(1, keepdim=True)
