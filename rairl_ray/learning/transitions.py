"""Transitions as rows of one flat tensor, and the replay that holds them."""

from typing import NamedTuple

import torch
from torch import Tensor


class Transitions(NamedTuple):
    """Columns [member, row, width]. Observations are standardised; actions are codes."""

    observations: Tensor
    next_observations: Tensor
    codes: Tensor
    rewards: Tensor
    terminated: Tensor

    @classmethod
    def from_rows(cls, rows: Tensor, observation_size: int) -> "Transitions":
        code_size = rows.shape[-1] - 2 * observation_size - 2
        return cls(*rows.split([observation_size, observation_size, code_size, 1, 1], -1))

    def to_rows(self) -> Tensor:
        return torch.cat(self, -1)

    def part(self, rows: slice) -> "Transitions":
        return Transitions(*(column[:, rows] for column in self))

    def chunk(self, chunks: int) -> list["Transitions"]:
        columns = (column.chunk(chunks, 1) for column in self)
        return [Transitions(*parts) for parts in zip(*columns, strict=True)]


def join_steps(steps: list[Transitions], gamma: Tensor) -> tuple[Transitions, Tensor, Tensor]:
    """One long transition from each row of `steps[0]`, for as far as the later steps continue it.

    Also gives the discount of its last state, 0 if that is terminal, and the summed discounts of
    the states on the way.
    """
    joined, *later = steps
    discount = gamma * (1 - joined.terminated)
    skipped, going = torch.zeros_like(discount), joined.terminated == 0
    for step in later:
        gap = (step.observations - joined.next_observations).abs().sum(-1, keepdim=True)
        going = going & (gap == 0) & (joined.terminated == 0)
        joined = joined._replace(
            next_observations=torch.where(going, step.next_observations, joined.next_observations),
            rewards=joined.rewards + going * discount * step.rewards,
            terminated=torch.where(going, step.terminated, joined.terminated),
        )
        skipped = skipped + going * discount
        discount = torch.where(going, discount * gamma * (1 - step.terminated), discount)
    return joined, discount, skipped


class Replay:
    """Each member's newest `capacity` rows. Memory grows as they arrive."""

    def __init__(self, members: int, width: int, capacity: int, device: torch.device) -> None:
        self.capacity = capacity
        self.added = 0
        self._rows = torch.empty(0, members, width, device=device)
        self._members = torch.arange(members, device=device).unsqueeze(1)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, rows: Tensor) -> None:
        first, self.added = self.added, self.added + rows.shape[1]
        if len(self) > len(self._rows):
            grown = self._rows.new_empty(min(2 * len(self), self.capacity), *self._rows.shape[1:])
            grown[: len(self._rows)] = self._rows
            self._rows = grown
        slots = torch.arange(first, self.added)[-self.capacity :] % self.capacity
        self._rows[slots] = rows[:, -self.capacity :].transpose(0, 1)

    def gather(self, slots: Tensor) -> Tensor:
        """The rows at slots [..., member, row]."""
        return torch.embedding(self._rows.flatten(0, 1), slots * len(self._members) + self._members)

    def contents(self) -> Tensor:
        """[member, slot, width]."""
        return self._rows[: len(self)].transpose(0, 1)

    def restore(self, contents: Tensor, added: int) -> None:
        self._rows = contents.transpose(0, 1).to(self._rows.device).contiguous()
        self.added = added
