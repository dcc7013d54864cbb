"""A batch of transitions."""

from typing import NamedTuple

import torch
from torch import Tensor

from rairl_ray.spaces import Spaces


class Transitions(NamedTuple):
    """Columns [member, row, width]. Observations are standardised; actions are codes."""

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

    def part(self, rows: slice) -> "Transitions":
        return Transitions(*(column[:, rows] for column in self))

    def chunk(self, chunks: int) -> list["Transitions"]:
        columns = (column.chunk(chunks, 1) for column in self)
        return [Transitions(*parts) for parts in zip(*columns, strict=True)]


def row_mean(values: Tensor) -> Tensor:
    """[member, 1, width]."""
    return values.mean(1, keepdim=True)
