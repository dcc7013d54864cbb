"""Summaries over runs that stay honest with few seeds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

TARGET_SCORE = 0.9
_WINDOW = 3
_RESAMPLES = 2000


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Over the last axis, without the lowest and the highest quarter (rounded down)."""
    cut = values.shape[-1] // 4
    return np.sort(values, -1)[..., cut : values.shape[-1] - cut].mean(-1)


def stratified_interval(tasks: Sequence[np.ndarray]) -> tuple[float, float]:
    """A 95% percentile bootstrap interval of the IQM, resampling runs within each task."""
    rng = np.random.default_rng(0)
    drawn = [rng.choice(scores, (_RESAMPLES, len(scores))) for scores in tasks]
    low, high = np.percentile(interquartile_mean(np.concatenate(drawn, 1)), [2.5, 97.5])
    return float(low), float(high)


def first_reaching(rows: pd.DataFrame, target: float = TARGET_SCORE) -> pd.DataFrame:
    """By run, the row that completes the first three evaluations in a row that average `target`."""
    by_run = rows.groupby("run_id", sort=False)["score"]
    mean = sum(by_run.shift(back) for back in range(_WINDOW)) / _WINDOW
    return rows[mean >= target - 1e-12].drop_duplicates("run_id").set_index("run_id")
