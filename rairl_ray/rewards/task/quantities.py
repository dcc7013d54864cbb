"""The named numbers of a step that a reward can be about."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np


class Steps(NamedTuple):
    """Rows of flat, raw observations, with actions scaled to [−1, 1], and the user's features."""

    before: np.ndarray
    states: np.ndarray
    actions: np.ndarray
    features: Mapping[str, np.ndarray]


# From flat observations, next observations and the actions' codes.
Describe = Callable[[np.ndarray, np.ndarray, np.ndarray], Steps]


@dataclass(frozen=True)
class Quantity:
    """A distance is from `columns` to `origin`, or without one, between the halves of `columns`.

    An angle's columns are its cosine and sine, and it is measured within π of its `origin`.
    """

    kind: Literal["column", "previous", "distance", "angle", "effort", "feature"]
    name: str
    columns: tuple[int, ...] = ()
    origin: tuple[float, ...] = ()

    def __call__(self, steps: Steps) -> np.ndarray:
        if self.kind == "feature":
            return steps.features[self.name]
        if self.kind == "effort":
            return np.square(steps.actions).mean(1)
        own = (steps.before if self.kind == "previous" else steps.states)[:, self.columns]
        if self.kind == "distance":
            one, other = (own, self.origin) if self.origin else np.split(own, 2, axis=1)
            return np.linalg.norm(np.subtract(one, other), axis=1)
        if self.kind == "angle":
            turn = np.arctan2(own[:, 1], own[:, 0]) - self.origin[0]
            return self.origin[0] + (turn + np.pi) % (2 * np.pi) - np.pi
        return own[:, 0]

    @property
    def is_between_positions(self) -> bool:
        return self.kind == "distance" and not self.origin

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Quantity":
        return cls(data["kind"], data["name"], tuple(data["columns"]), tuple(data["origin"]))


EFFORT = Quantity("effort", "mean squared action")


def measure(quantities: Sequence[Quantity], steps: Steps) -> np.ndarray:
    """[row, quantity]."""
    values = np.array([quantity(steps) for quantity in quantities], np.float64)
    return values.reshape(len(quantities), len(steps.states)).T
