"""A reward's terms, as they are applied, stored and put into words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rairl_ray.rewards.task.quantities import Quantity, Steps, measure


@dataclass(frozen=True)
class Wish:
    """That a quantity lie between `low` and `high`. None leaves a side open."""

    quantity: Quantity
    low: float | None
    high: float | None

    def shortfall(self, values: np.ndarray) -> np.ndarray:
        """Never flat, so that an agent far from the expert still finds a slope.

        Between two positions it is a square root, or a goal that starts near would outweigh
        reaching it.
        """
        below = 0 if self.low is None else np.maximum(self.low - values, 0)
        above = 0 if self.high is None else np.maximum(values - self.high, 0)
        return np.add(below, above) ** (0.5 if self.quantity.is_between_positions else 1)

    def __str__(self) -> str:
        name = self.quantity.name
        if self.quantity.kind == "effort":
            return "small actions"
        if self.high is None:
            return f"{name} of at least {self.low:g}"
        if self.low is None:
            small = self.quantity.kind == "distance" and not self.high
            return f"a small {name}" if small else f"{name} of at most {self.high:g}"
        if self.low == self.high:
            return f"{name} near {self.low:g}"
        return f"{name} between {self.low:g} and {self.high:g}"

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Wish":
        return cls(Quantity.from_json(data["quantity"]), data["low"], data["high"])


@dataclass(frozen=True)
class Term:
    """A cost of `weight` times the wish's shortfall. The rest is for `rairl reward explain`."""

    wish: Wish
    weight: float
    # Of the gap in reward between the expert and weak behaviour.
    share: float
    # The share of resampled fits that use it.
    support: float
    # Wishes that rank the episodes nearly as this one does.
    alternatives: Sequence[str]
    # The middle 80% of the quantity's values.
    expert_range: Sequence[float]
    weak_range: Sequence[float]

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Term":
        fields: dict[str, Any] = {**data, "wish": Wish.from_json(data["wish"])}
        return cls(**fields)


def shortfalls(wishes: Sequence[Wish], steps: Steps) -> np.ndarray:
    """[row, wish]."""
    values = measure([wish.quantity for wish in wishes], steps)
    for index, wish in enumerate(wishes):
        values[:, index] = wish.shortfall(values[:, index])
    return values


def rounded(value: float, spread: float) -> float:
    """To a hundredth of `spread` or so: easier to read, and no demonstrated value is kept."""
    return round(float(value), 2 - int(np.ceil(np.log10(max(spread, 1e-12))))) + 0.0
