"""Rows in the order of time."""

import numpy as np

from rairl_ray.demos.recording import Columns, map_arrays


def in_order(columns: Columns, trust_steps: bool, notes: list[str]) -> Columns:
    """Logs of parallel environments interleave their episodes, and spreadsheets get sorted."""
    if "steps" in columns and not trust_steps and not _counts_steps(columns):
        del columns["steps"]
        notes.append("A column that is named like a step number does not count steps: ignored.")
    order = _sorting(columns, "steps" in columns)
    return columns if order is None else map_arrays(lambda array: array[order], columns)


def _sorting(columns: Columns, by_steps: bool) -> np.ndarray | None:
    if "episode_ids" not in columns or len(columns["observations"]) != len(columns["actions"]):
        return None
    ids = columns["episode_ids"]
    _, first_rows, labels = np.unique(ids, return_index=True, return_inverse=True)
    steps = columns["steps"] if by_steps else np.arange(len(ids))
    order = np.lexsort((steps, first_rows[labels]))
    repeats = (np.diff(labels[order]) == 0) & (np.diff(steps[order]) == 0)
    return None if repeats.any() or (np.diff(order) == 1).all() else order


def _counts_steps(columns: Columns) -> bool:
    """A 't' can be a temperature. Steps rise evenly, and sorting by them joins up the rows."""
    steps, rows = columns["steps"], np.arange(len(columns["steps"]))
    order, unsorted = (rows if (o := _sorting(columns, by)) is None else o for by in (True, False))
    gaps = np.diff(steps[order])
    if "episode_ids" in columns:
        ids = columns["episode_ids"][order]
        gaps = gaps[ids[1:] == ids[:-1]]
    rises, whole = gaps[gaps > 0], (steps == steps.round()).all()
    if not len(rises):
        return not len(gaps)
    even = (np.abs(rises / np.median(rises) - 1) < 0.5).mean() >= (0.5 if whole else 0.8)
    # Short episodes start again often, but always from the same number.
    restarts = steps[1:][np.diff(steps) <= 0]
    regular = len(rises) > 0.8 * len(gaps) or (
        whole and (restarts == steps.min()).all() and steps.min() <= 1
    )
    if not (even and regular):
        return False
    if (order == unsorted).all():
        return True
    # A column that falls evenly sorts each episode backwards, which joins up the rows as well.
    backwards = (np.diff(np.argsort(unsorted)[order]) == -1).mean() > 0.5
    if backwards:
        return bool(whole and steps.min() in (0, 1))
    return _roughness(columns["observations"], order) <= _roughness(
        columns["observations"], unsorted
    )


def _roughness(observations: np.ndarray, order: np.ndarray) -> float:
    rows = np.nan_to_num(observations[order[:10_000]])
    return float((np.abs(np.diff(rows, axis=0)) / (rows.std(0) + 1e-9)).mean())
