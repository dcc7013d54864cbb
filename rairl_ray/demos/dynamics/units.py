"""Why observations do not fit, where that is more than other dynamics can explain."""

import numpy as np

from rairl_ray.demos.dynamics.meanings import Meaning
from rairl_ray.demos.dynamics.simulator import bounds
from rairl_ray.demos.dynamics.trial import UNRELATED, Fit, Trial
from rairl_ray.spaces import Spaces

_UNITS = {"degrees": 180 / np.pi, "hundredths, such as cm": 100, "thousandths, such as mm": 1000}
_NORMALISED = (
    "Every observation column has a mean near 0 and a deviation near 1, so they were probably "
    "normalised, as by VecNormalize"
)


def fault_in_observations(trial: Trial, meaning: Meaning, fit: Fit) -> str | None:
    """Another mass, motor or gravity changes neither the bounds nor where episodes start."""
    simulator, observations = trial.simulator, trial.steps.observations
    played, starts = simulator.play.observations, observations[trial.steps.first_rows]
    off = _off_standard(observations)
    if off < 0.25 and _off_standard(played) > 2 * off + 0.2:
        resets = played[simulator.play.step == 1]
        # An environment can be normalised by the same numbers. Then the starts agree.
        if simulator.outside(starts).any() or _beyond(starts, resets, 0).any(1).mean() > 0.5:
            return _NORMALISED
        if simulator.exact and not fit.agrees:
            return _NORMALISED
    if fit.agrees:
        return None
    if simulator.exact and (unit := _other_unit(trial, meaning, fit)):
        return unit
    unrelated = fit.unexplained > UNRELATED
    outside = simulator.outside(observations).mean(0)
    if outside.max() > 0.01 and (unrelated or simulator.outside(starts).any(1).mean() >= 0.5):
        return _outside(observations, outside, simulator.spaces)
    if unrelated and (column := _odd_start(trial)) is not None:
        resets = played[simulator.play.step == 1, column]
        return (
            f"Observation column {column} starts at {starts[0, column]:.3g}, but the environment's "
            f"starts from {resets.min():.3g} to {resets.max():.3g}. They may be normalised, in "
            "other units or another order, or from another task"
        )
    return None


def fault_by_bounds(observations: np.ndarray, spaces: Spaces) -> str | None:
    """Without a simulator. Many tasks overstep their own bounds, so those alone prove nothing."""
    low, high = bounds(spaces)
    outside = ((observations < low) | (observations > high)).mean(0)
    return _NORMALISED if outside.max() > 0.01 and _off_standard(observations) < 0.05 else None


def _odd_start(trial: Trial) -> int | None:
    """A column in which the episodes start where no episode, and no part of one, would."""
    play, observations = trial.simulator.play, trial.steps.observations
    starts, spread = observations[trial.steps.first_rows], observations.std(0)
    varying = np.ptp(play.observations, axis=0) > 0
    far = _beyond(starts, play.observations, 0).mean(0) * varying > 0.5
    if far.sum() > (0 if trial.simulator.exact else varying.sum() / 4):
        return int(far.argmax())
    # Starts that are all alike are resets, not cuts.
    alike = (starts.std(0) < 0.25 * spread) & (len(starts) > 2)
    moved = alike & _beyond(starts, play.observations[play.step == 1], 0.1 * spread).all(0)
    return (
        int(moved.argmax()) if trial.simulator.exact and moved.sum() > varying.sum() / 3 else None
    )


def _beyond(values: np.ndarray, seen: np.ndarray, margin: np.ndarray | int) -> np.ndarray:
    low, high = seen.min(0), seen.max(0)
    return (values < 2 * low - high - margin) | (values > 2 * high - low + margin)


def _off_standard(observations: np.ndarray) -> float:
    """How far the columns are from a mean of 0 and a deviation of 1."""
    mean, deviation = observations.mean(0, np.float64), observations.std(0)
    off = np.maximum(np.abs(mean), np.abs(deviation - 1))[deviation > 1e-4]
    # One column can be near by chance.
    return float(off.max()) * (1 if len(off) > 1 else 10) if len(off) else np.inf


def _outside(observations: np.ndarray, shares: np.ndarray, spaces: Spaces) -> str:
    column = shares.argmax()
    values = observations[:, column]
    return (
        f"Observation column {column} runs from {values.min():.3g} to {values.max():.3g}, and "
        f"{shares[column]:.0%} of it is outside the observation space. They may be normalised, in "
        "other units or another order, or from another task"
    )


def _other_unit(trial: Trial, meaning: Meaning, fit: Fit) -> str | None:
    """Convert the columns that are largest beside the environment's, and see if that fits."""
    sizes = [np.abs(v).mean(0) for v in (trial.steps.observations, trial.simulator.play[0])]
    ratios = sizes[0] / np.where(sizes[1] > 0, sizes[1], np.inf)
    for unit, factor in _UNITS.items():
        suspects = {tuple(np.flatnonzero(ratios > factor / slack)) for slack in (2, 4, 8, 16, 32)}
        for columns in sorted(filter(None, suspects), key=len):
            scale = np.ones(len(ratios), np.float32)
            scale[list(columns)] = 1 / factor
            if not trial.fit(meaning, 8, scale).agrees:
                continue
            converted = trial.fit(meaning, None, scale)
            # Errors shrink with the values, so they are set against the converted steps.
            steps, rows, at = trial.steps, trial.rows, list(columns)
            change = np.abs(steps.next_observations[rows] - steps.observations[rows]) * scale
            missed = np.median(np.abs(converted.residuals), axis=0)
            explained = len(missed) == len(scale) and (missed <= 0.2 * change.mean(0))[at].all()
            if explained and converted.agrees and trial.clearly_better(converted, fit):
                return f"Observation columns {[int(c) for c in columns]} seem to be in {unit}"
    return None
