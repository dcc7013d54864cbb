"""The task reward as a formula. It needs only NumPy, and is stored as JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rairl_ray.rewards.task.quantities import Steps
from rairl_ray.rewards.task.terms import Term, Wish, shortfalls


@dataclass(frozen=True)
class TaskModel:
    """r = `best` − Σ weight · shortfall. The expert gets about 1 more a step than the weakest.

    An absorbing state pays `success` a step if the last state meets every wish in `goal`, and
    `failure` if it does not, or if `goal` is None.
    """

    terms: Sequence[Term]
    best: float
    goal: Sequence[Wish] | None
    success: float
    failure: float
    # How often it ranks a window of the expert's above a weakened one, in the data of the fit.
    accuracy: float
    expert_episodes: int
    weakened_episodes: int

    def of_steps(self, steps: Steps) -> np.ndarray:
        costs = shortfalls([term.wish for term in self.terms], steps)
        return self.best - (costs * [term.weight for term in self.terms]).sum(1)

    def absorbing(self, steps: Steps) -> np.ndarray:
        """The reward of each step after a termination at these states."""
        reached = self.goal is not None and ~shortfalls(self.goal, steps).any(1)
        return np.where(reached, self.success, self.failure)

    @property
    def features(self) -> set[str]:
        """The names that it needs from the user's `reward_features`."""
        wishes = [*(term.wish for term in self.terms), *(self.goal or ())]
        return {wish.quantity.name for wish in wishes if wish.quantity.kind == "feature"}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "TaskModel":
        goal = data["goal"] and [*map(Wish.from_json, data["goal"])]
        terms = [*map(Term.from_json, data["terms"])]
        fields: dict[str, Any] = {**data, "terms": terms, "goal": goal}
        return cls(**fields)
