"""A sample of a file's steps, tried in the simulator under one meaning after another."""

from typing import NamedTuple

import numpy as np

from rairl_ray.demos.dynamics.meanings import Meaning
from rairl_ray.demos.dynamics.simulator import Simulator, maybe_clipped
from rairl_ray.demos.steps import Steps

# Steps tried where the prediction is exact, where it is noisy, and where it costs nothing.
_EXACT_ROWS, _NOISY_ROWS, _MODEL_ROWS = 48, 128, 512
_SEARCHED_ROWS = 200_000
# With more of a step unexplained than this, hardly anything in it is as in the environment.
UNRELATED = 0.7


class Fit(NamedTuple):
    residuals: np.ndarray
    # For each step: its mean error in tolerances, and whether any number is off by more than one.
    losses: np.ndarray
    misses: np.ndarray
    # The share of a typical column's change that the prediction does not explain.
    unexplained: float
    # Whether it is about as good as on the environment's own steps.
    agrees: bool


class Trial:
    def __init__(self, steps: Steps, simulator: Simulator) -> None:
        self.steps, self.simulator = steps, simulator
        self.rows = _sample(steps, simulator)
        self._rounding = _rounding(steps.observations[self.rows], simulator.play.observations)
        self._usual_loss = float(_losses(simulator.usual_errors, simulator).mean())

    def fit(self, meaning: Meaning, most: int | None = None, scale: np.ndarray | int = 1) -> Fit:
        """`scale` multiplies the observations."""
        simulator = self.simulator
        here, actions, there = meaning.transitions(self.steps, self.rows[:most], simulator.spaces)
        here, there = here * scale, there * scale
        signed = simulator.residuals(here, actions, there)
        residuals = np.abs(signed)
        errors = residuals / (simulator.tolerance + 2 * self._rounding)
        losses, misses = _losses(errors, simulator), (errors > 1).any(1)
        change = np.abs(simulator.numbers(there) - simulator.numbers(here)).mean(0)
        columns = simulator.predictable & (change > 0)
        shares = np.minimum(residuals[:, columns] / change[columns], 3).mean(0)
        unexplained = float(np.median(shares)) if columns.any() else 0.0
        if simulator.exact:
            agrees = misses.mean() <= 0.1 + simulator.usual_misses
        else:
            agrees = losses.mean() <= self._usual_loss * (1.5 + 3 / np.sqrt(len(losses))) + 0.1
        return Fit(signed, losses, misses, unexplained, bool(agrees))

    def clearly_better(self, fit: Fit, other: Fit) -> bool:
        """On the steps that tell them apart: too often for chance, and by a wide margin."""
        differ = ~np.isclose(fit.losses, other.losses)
        count, wins = differ.sum(), (fit.losses < other.losses)[differ].sum()
        if self.simulator.exact and not fit.misses.any() and other.misses.sum() >= 2:
            return True
        if wins - count / 2 < 2 * np.sqrt(max(count, 1)):
            return False
        loss, other_loss = fit.losses[differ].mean(), other.losses[differ].mean()
        excess, other_excess = loss - self._usual_loss, other_loss - self._usual_loss
        beyond_noise = other_loss > 1.2 * self._usual_loss and excess < 0.4 * other_excess
        return bool(loss < 0.5 * other_loss or beyond_noise)

    def retimed(self, fit: Fit, other: Fit) -> bool:
        """Whether the actions of `fit` cause the steps, though not exactly as predicted.

        Where rows are missing, later actions get the credit for several steps: far more than 1.
        """
        least, most = (0.3, 2.5) if self.simulator.exact else (0.6, 1.5)
        closer = fit.losses.mean() < 0.9 * other.losses.mean() and fit.unexplained < UNRELATED
        return bool(closer and least < self.leaning(fit, other) < most)

    def leaning(self, fit: Fit, other: Fit) -> float:
        """Where the file lies between two predictions: 1 at `fit`'s, -1 at `other`'s.

        It sees through noise, and through other dynamics, which only scale it. It is 0 unless it
        is five standard errors from there.
        """
        rows = (np.abs(fit.residuals) < 1e30).all(1) & (np.abs(other.residuals) < 1e30).all(1)
        rows &= (fit.residuals != other.residuals).any(1)
        if rows.sum() < 20:
            return 0.0
        ours, theirs = fit.residuals[rows], other.residuals[rows]
        from_middle = ours + theirs - np.median(ours + theirs, axis=0)
        spread = np.quantile(np.abs(from_middle), 0.8, axis=0) + self.simulator.tolerance / 3
        apart = (theirs - ours) / spread
        sizes = np.square(apart).sum(1)
        slopes = (((ours + theirs) / spread * apart).sum(1) / sizes).clip(-5, 5)
        weights = np.minimum(sizes, np.quantile(sizes, 0.8))
        slope = weights @ slopes / weights.sum()
        error = np.linalg.norm(weights * (slopes - slope)) / weights.sum()
        return float(slope) if abs(slope) > 5 * error else 0.0


def _losses(errors: np.ndarray, simulator: Simulator) -> np.ndarray:
    """Capped, so that one contact or one column at rest cannot decide."""
    columns = simulator.predictable if simulator.predictable.any() else slice(None)
    return np.minimum(errors[:, columns], 300 if simulator.exact else 10).mean(1)


def _sample(steps: Steps, simulator: Simulator) -> np.ndarray:
    """Steps at random, then those after which the action changes most, then the most extreme."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(steps.known))[:_SEARCHED_ROWS]
    if not len(rows):
        return rows
    count = _EXACT_ROWS if simulator.exact else _NOISY_ROWS if simulator.replays else _MODEL_ROWS
    here = steps.observations[rows]
    outside, hidden = simulator.outside(here).any(1), maybe_clipped(here)
    for usable in (~outside & ~hidden, ~outside):
        if usable.sum() >= min(count, len(rows)) / 4:
            rows = rows[usable]
            break
    picked = [rows[:count]]
    if steps.chained:
        change = np.abs(steps.actions[rows + 1] - steps.actions[rows]).reshape(len(rows), -1).sum(1)
        picked.append(rows[np.argsort(-change, kind="stable")[: count // 2]])
    if simulator.exact:
        there = steps.next_observations[rows, : count // 4]
        picked += [rows[there.argmin(0)], rows[there.argmax(0)]]
    return np.array(list(dict.fromkeys(np.concatenate(picked))))


def _rounding(values: np.ndarray, played: np.ndarray) -> float:
    """The last decimal place of values that were written with few."""
    for place in 10.0 ** -np.arange(1, 6):
        fits = [
            np.abs(v / place - (v / place).round()).max(initial=0) < 0.05 for v in (values, played)
        ]
        if fits[0]:
            return 0.0 if fits[1] else float(place)
    return 0.0
