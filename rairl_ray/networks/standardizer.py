"""The fixed map from raw observations to network inputs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

_CLIP = 10.0
_BLOCK_ROWS = 1024


def blocks(array: np.ndarray) -> list[slice]:
    """Rows in parts whose temporary arrays stay small."""
    return [slice(first, first + _BLOCK_ROWS) for first in range(0, len(array), _BLOCK_ROWS)]


@dataclass(frozen=True, eq=False)
class Standardizer:
    mean: np.ndarray
    scale: np.ndarray
    clip: np.ndarray

    @classmethod
    def identity(cls, size: int) -> "Standardizer":
        return cls(*(np.full(size, value, np.float32) for value in (0, 1, np.inf)))

    @classmethod
    def fit(cls, observations: np.ndarray, *others: np.ndarray) -> "Standardizer":
        """Each column's mean in `observations`, and its widest deviation there or in `others`."""
        mean = observations.mean(0, dtype=np.float64)
        std = np.max([_deviation(side) for side in (observations, *others)], 0)
        # A column that never moves has no scale to learn from.
        scale = np.where(std < 1e-6, 1.0, std + 1e-3)
        return cls(*(part.astype(np.float32) for part in (mean, scale, np.full_like(mean, _CLIP))))

    def to_arrays(self, name: str = "observation") -> dict[str, np.ndarray]:
        return {f"{name}.{part}": array for part, array in vars(self).items()}

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, np.ndarray], name: str = "observation"
    ) -> "Standardizer":
        return cls(*(arrays[f"{name}.{part}"] for part in ("mean", "scale", "clip")))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Standardizer) and all(
            map(np.array_equal, vars(self).values(), vars(other).values())
        )

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        standard = (observations - self.mean) / self.scale
        return np.minimum(np.maximum(standard, -self.clip), self.clip)


def _deviation(rows: np.ndarray) -> np.ndarray:
    mean = rows.mean(0, dtype=np.float64)
    return np.sqrt(sum(np.square(rows[block] - mean).sum(0) for block in blocks(rows)) / len(rows))
