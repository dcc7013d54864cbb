"""A file's steps, between its rows and the demonstrations."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Steps:
    observations: np.ndarray
    actions: np.ndarray
    next_observations: np.ndarray
    # Whether each step's observation, and its next observation, is in the file.
    observed: np.ndarray
    known: np.ndarray
    # Each episode's last step.
    last_rows: np.ndarray
    # Whether successors are the following rows, and so a matter of interpretation.
    chained: bool

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.last_rows, prepend=-1)

    @property
    def first_rows(self) -> np.ndarray:
        return self.last_rows - self.lengths + 1

    def observed_after(self) -> "Steps":
        """The same rows, if each holds the observation that its action led to."""
        return replace(
            self,
            observations=np.roll(self.observations, 1, axis=0),
            next_observations=self.observations,
            observed=np.roll(self.known, 1),
            known=np.ones_like(self.known),
        )
