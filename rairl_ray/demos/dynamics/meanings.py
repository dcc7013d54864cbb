"""The ways in which a file's numbers may have been meant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from rairl_ray.demos.checks import Range, in_env_units
from rairl_ray.demos.steps import Steps
from rairl_ray.spaces import Spaces

Order = tuple[int, ...]
_MOST_PERMUTED = 4


@dataclass(frozen=True)
class Meaning:
    action_range: Range = None
    observed_after: bool = False
    order: Order | None = None
    action_order: Order | None = None

    def transitions(self, steps: Steps, rows: np.ndarray, spaces: Spaces) -> tuple[np.ndarray, ...]:
        """The steps from the observations in `rows`, as the environment would take them."""
        actions = _ordered(steps.actions[rows + self.observed_after], self.action_order)
        if not spaces.discrete:
            actions = in_env_units(actions, spaces.action, self.action_range)
            actions = actions.clip(spaces.action.low, spaces.action.high)
        here, there = steps.observations[rows], steps.next_observations[rows]
        return _ordered(here, self.order), actions, _ordered(there, self.order)

    def applied(self, steps: Steps) -> Steps:
        """But for the actions' units."""
        steps = replace(
            steps,
            observations=_ordered(steps.observations, self.order),
            next_observations=_ordered(steps.next_observations, self.order),
            actions=_ordered(steps.actions, self.action_order),
        )
        return steps.observed_after() if self.observed_after else steps

    def changes_from(self, other: "Meaning") -> list[str]:
        changes = []
        if self.observed_after != other.observed_after:
            changes.append("each row's observation as the one after its action")
        if self.action_range != other.action_range:
            units = "[{:g}, {:g}]".format(*self.action_range) if self.action_range else "its units"
            changes.append(f"the actions as being in {units}")
        for name, order in (("observation", self.order), ("action", self.action_order)):
            if order:
                changes.append(f"the {name} columns in the order {list(order)}")
        return changes


def action_ranges(actions: np.ndarray, spaces: Spaces, assumed: Range) -> list[Range]:
    """Other ranges that the actions may be in."""
    if spaces.discrete:
        return []
    low, high = spaces.action.low, spaces.action.high
    least, most = float(actions.min()), float(actions.max())
    ranges: list[Range] = [None]
    # Policies that act in [-1, 1] are often recorded before they are clipped.
    if np.median(np.abs(actions)) <= 1:
        ranges.append((-1.0, 1.0))
    if least >= 0 and most <= 1:
        ranges.append((0.0, 1.0))
    if least < low.min() or most > high.max():
        largest = max(-least, most)
        ranges.append((-largest if least < 0 else 0.0, largest))
    box = (low.min(), high.max()) if np.ptp(low) == np.ptp(high) == 0 else None
    return [one for one in dict.fromkeys(ranges) if (one or box) != (assumed or box)]


def orders(size: int, file_parts: Sequence[int] = (), env_parts: Sequence[int] = ()) -> list[Order]:
    """Other orders of `size` columns: of a few columns or parts all, else two blocks swapped."""
    columns = np.arange(size)
    found = [*_shuffled([1] * size), *_shuffled(file_parts)]
    found += [np.argsort(order) for order in _shuffled(env_parts)]
    found += [np.roll(columns, shift) for shift in range(size)]
    # Numbered columns that were sorted as text: 0, 1, 10, 2.
    found += [columns[::-1], np.argsort(sorted(range(size), key=str))]
    distinct = dict.fromkeys(tuple(order.tolist()) for order in found if len(order) == size)
    return [order for order in distinct if order != tuple(columns)]


def _shuffled(widths: Sequence[int]) -> Iterator[np.ndarray]:
    if 1 < len(widths) <= _MOST_PERMUTED:
        blocks = np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1])
        yield from map(np.concatenate, permutations(blocks))


def _ordered(values: np.ndarray, order: Order | None) -> np.ndarray:
    return values if order is None else np.ascontiguousarray(values[:, list(order)])
