"""What networks learn from: the standardised columns, and differences between some of them.

From a few episodes, a network would sooner learn where the hand and the object were than that they
were together. Features are linear, so a saved policy takes them into its first layer.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from rairl_ray.networks.standardizer import Standardizer
from rairl_ray.spaces import Spaces

_MAX_PAIRS, _MAX_COLUMNS, _ROWS = 24, 256, 256
# A pair counts if its difference varies less than this share of what chance would give.
_TIGHT = 0.25
_DIFFERENCE_GAIN, _PAIRED_COLUMN_GAIN = 3.0, 0.3
_STORED = ("gains", "pairs", "pair_weights")


@dataclass(frozen=True, eq=False)
class Features:
    """Of standardised columns z: `gains` · z, then for each row of `pairs` its weighted sum."""

    standardizer: Standardizer
    gains: np.ndarray
    pairs: np.ndarray
    pair_weights: np.ndarray

    @classmethod
    def plain(cls, standardizer: Standardizer) -> "Features":
        none = np.zeros((0, 2), np.float32)
        return cls(standardizer, np.ones_like(standardizer.mean), none.astype(np.int64), none)

    @classmethod
    def fit(cls, demonstrated: np.ndarray, random: np.ndarray, differences: bool) -> "Features":
        """From flat observations of the expert, and of random actions."""
        standardizer = Standardizer.fit(demonstrated, random)
        if not differences or demonstrated.shape[1] > _MAX_COLUMNS:
            return cls.plain(standardizer)
        pairs = _kept_together(_spread_out(demonstrated), _spread_out(random))
        gaps = (side[:, pairs[:, 0]] - side[:, pairs[:, 1]] for side in (demonstrated, random))
        gain = _DIFFERENCE_GAIN / Standardizer.fit(*gaps).scale[:, None]
        gains = np.ones_like(standardizer.mean)
        gains[pairs] = _PAIRED_COLUMN_GAIN
        weights = standardizer.scale[pairs] * gain * np.array([1, -1], np.float32)
        return cls(standardizer, gains, pairs, weights)

    @property
    def size(self) -> int:
        return len(self.gains) + len(self.pairs)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        columns = self.standardizer(observations)
        differences = (columns[..., self.pairs] * self.pair_weights).sum(-1)
        return np.concatenate([columns * self.gains, differences], -1)

    def in_place_of(self, spaces: Spaces) -> Spaces:
        """`spaces` as the networks that learn see them."""
        return Spaces(gym.spaces.Box(-np.inf, np.inf, (self.size,)), spaces.action)

    def fold(self, weights: Tensor, width: int) -> Tensor:
        """The same `Mlp`, for standardised columns. Its first layer has `width` outputs."""
        first, rest = weights.tensor_split([self.size * width], -1)
        columns, differences = first.unflatten(-1, (-1, width)).tensor_split([len(self.gains)], -2)
        folded = columns * torch.tensor(self.gains[:, None])
        for side, factors in zip(self.pairs.T, self.pair_weights.T, strict=True):
            folded.index_add_(-2, torch.tensor(side), differences * torch.tensor(factors[:, None]))
        return torch.cat([folded.flatten(-2), rest], -1)

    def unfold(self, weights: Tensor, width: int) -> Tensor:
        """Weights that `fold` takes to these."""
        first, rest = weights.tensor_split([len(self.gains) * width], -1)
        columns = first / torch.tensor(self.gains).repeat_interleave(width)
        return torch.cat(
            [columns, weights.new_zeros(len(weights), len(self.pairs) * width), rest], -1
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        own = {f"features.{name}": getattr(self, name) for name in _STORED}
        return own | self.standardizer.to_arrays()

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Features":
        own = (arrays[f"features.{name}"] for name in _STORED)
        return cls(Standardizer.from_arrays(arrays), *own)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Features) and all(
            map(np.array_equal, self.to_arrays().values(), other.to_arrays().values())
        )


def _kept_together(demonstrated: np.ndarray, random: np.ndarray) -> np.ndarray:
    """Pairs of columns that the expert keeps together, and neither chance nor physics does."""
    shuffled = np.random.default_rng(0).permutation(demonstrated)
    found = []
    for column in range(1, demonstrated.shape[1]):
        own, by_chance, by_physics = (
            _median_deviation(one[:, column, None] - other[:, :column]) + 1e-6
            for one, other in (
                (demonstrated, demonstrated),
                (demonstrated, shuffled),
                (random, random),
            )
        )
        ratios = own / np.minimum(by_chance, by_physics)
        found += [(ratios[other], column, other) for other in np.flatnonzero(ratios < _TIGHT)]
    tightest = sorted(found)[: min(_MAX_PAIRS, demonstrated.shape[1])]
    return np.array([pair for _, *pair in tightest], np.int64).reshape(-1, 2)


def _median_deviation(values: np.ndarray) -> np.ndarray:
    """Unlike the standard one, it is small for a pair that is together for most of an episode."""
    deviation: np.ndarray = np.median(np.abs(values - np.median(values, 0)), 0)
    return deviation


def _spread_out(rows: np.ndarray) -> np.ndarray:
    return rows[np.random.default_rng(0).choice(len(rows), min(len(rows), _ROWS), replace=False)]
