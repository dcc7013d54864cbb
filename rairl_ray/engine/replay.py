"""Transitions in named columns, with an index that leads from each to the next of its episode."""

import torch
from torch import Tensor

from rairl_ray.transitions import Transitions


class Replay:
    """Each member's newest `capacity` rows. Memory grows as they arrive.

    The columns lie side by side in one table, so that a row takes one look-up. `following` has
    the slot of each row's successor, or the row's own slot where its episode ends so far.
    """

    def __init__(
        self, members: int, widths: tuple[int, ...], capacity: int, device: torch.device
    ) -> None:
        self.widths, self.capacity, self.device, self.added = widths, capacity, device, 0
        self._rows = torch.empty(0, members, sum(widths), device=device)
        self._following = torch.empty(0, members, dtype=torch.int64, device=device)
        self._members = torch.arange(members, device=device).unsqueeze(1)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    @property
    def columns(self) -> Transitions:
        """Views [member, slot, width]."""
        return Transitions.from_rows(self._rows[: len(self)].transpose(0, 1), self.widths)

    def reserve(self, rows: int) -> None:
        if rows > len(self._rows):
            self._rows, self._following = _grown(self._rows, rows), _grown(self._following, rows)

    def add(self, rows: Transitions, starts: Tensor, stride: int) -> None:
        """Unless a row `starts` an episode, the row `stride` before it is its predecessor."""
        table, device = rows.to_rows().transpose(0, 1), self.device
        first, self.added = self.added, self.added + len(table)
        if len(self) > len(self._rows):
            self.reserve(min(2 * len(self), self.capacity))
        oldest = self.added - len(self)
        slots = torch.arange(max(first, oldest), self.added, device=device) % self.capacity
        self._rows[slots] = table[-len(slots) :].to(device)
        self._following[slots] = slots.unsqueeze(1)

        linked = min(len(slots), max(0, len(self) - stride))
        later = slots[len(slots) - linked :]
        earlier = (later - stride) % self.capacity
        before, after = (
            Transitions.from_rows(self._rows[s], self.widths) for s in (earlier, later)
        )
        # Subsampled rows, and a restored environment that ignores its seed, have gaps.
        continues = (before.next_observations == after.observations).all(-1)
        continues &= ~starts.to(device).T[len(table) - linked :]
        self._following[earlier] = torch.where(continues, later[:, None], self._following[earlier])

    def windows(self, slots: Tensor, steps: int) -> Tensor:
        """From slots [update, member, row] to slots [update, step, member, row]."""
        found = [slots]
        for _ in range(steps - 1):
            found.append(self._following.take(self._flat(found[-1])))
        return torch.stack(found, 1)

    def gather(self, slots: Tensor) -> Tensor:
        """The rows at slots [..., member, row]. A replay of one member serves all."""
        return torch.embedding(self._rows.flatten(0, 1), self._flat(slots))

    def state(self, member: int) -> dict[str, Tensor]:
        """Views, since the rows can fill the memory."""
        own = (slice(len(self)), member)
        return {"replay": self._rows[own], "replay_following": self._following[own]}

    def restore(self, state: dict[str, Tensor], added: int) -> None:
        """From each member's `state`, stacked."""
        self._rows, self._following = (
            state[name].transpose(0, 1).to(self.device).contiguous()
            for name in ("replay", "replay_following")
        )
        self.added = added

    def _flat(self, slots: Tensor) -> Tensor:
        return slots * len(self._members) + self._members


def _grown(table: Tensor, rows: int) -> Tensor:
    grown = table.new_empty(rows, *table.shape[1:])
    grown[: len(table)] = table
    return grown
