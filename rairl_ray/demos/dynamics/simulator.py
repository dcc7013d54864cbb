"""What an environment would do in a file's states."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np

from rairl_ray.demos.dynamics.play import Play, compact, leaves, random_steps
from rairl_ray.demos.dynamics.state import State
from rairl_ray.spaces import Spaces, choices

_EPISODE_STEPS, _WATCHED_STEPS, _FITTED_STEPS, _FEWEST_STEPS = 50, 300, 2000, 100
_PLAY_SECONDS, _SLOWEST_REPLAY, _DRAWS = 3.0, 0.005, 8


class Simulator:
    """Predicts a step by replaying it, where play shows that this works, or by a linear model.

    Errors have a column for each number in the observation. They are judged against `tolerance`,
    which is what the same prediction misses by on the environment's own steps.
    """

    def __init__(self, env: gym.Env[Any, Any], spaces: Spaces) -> None:
        self._env, self.spaces, self._state = env, spaces, State(env)
        env.unwrapped.render_mode = None
        self._survived = 0
        watching = True
        steps = random_steps(
            env, spaces, _EPISODE_STEPS, lambda: self._state.watch() if watching else None
        )
        played = _take(steps, _WATCHED_STEPS)
        if len(played) < _FEWEST_STEPS:
            raise TimeoutError(f"it takes over {_PLAY_SECONDS:g} s for {_FEWEST_STEPS} steps")
        self._look_at(Play.of(played))
        self._limits = set(self.play.step[self.play.truncated])
        self._state.learn(self.numbers(self.play.observations))
        watching = False
        seconds, first = self.play.seconds, self.play.step == 1
        self.replays = bool(seconds[first].min() < _SLOWEST_REPLAY)
        # Every third step, and the steps that ended an episode.
        rows = np.flatnonzero(~maybe_clipped(self.play.observations))
        rows = rows if len(rows) > _FEWEST_STEPS / 2 else np.arange(len(played))
        rows = np.union1d(rows[::3], rows[self.play.terminated[rows]][:20])
        replayed = self._measure(rows) if self.replays else np.inf
        self.exact = self.replays and self.usual_misses < 0.2 and self._noise.max() < 0.01
        if self.exact:
            return
        steps = random_steps(env, spaces, 2 * _EPISODE_STEPS, lambda: None)
        played = max(played, _take(steps, _FITTED_STEPS), key=len)
        replay_play, replays = self.play, self.replays
        self._look_at(Play.of(played))
        held_out = np.arange(len(played)) // (len(played) // 20) % 4 == 0
        self._fit(~held_out)
        self.replays = False
        # A replay draws the environment's noise a second time, but it never extrapolates.
        if self._measure(np.flatnonzero(held_out)) * 2 > replayed and replays:
            self._look_at(replay_play)
            self.replays = True
            self._measure(rows)

    def numbers(self, observations: np.ndarray) -> np.ndarray:
        return compact(self.spaces.observation, observations)

    def residuals(self, observations: np.ndarray, actions: np.ndarray, then: np.ndarray) -> Any:
        """What `then` has more than the prediction. Huge where there is none."""
        if self.replays:
            predicted = self._replay(observations, actions)[0]
        else:
            change = (self._inputs(observations, actions) - self._center) @ self._weights
            predicted = self.numbers(observations) + change + self._drift
        return np.nan_to_num(self.numbers(then) - predicted, nan=1e30).clip(-1e30, 1e30)

    def terminates(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray | None:
        """Whether the task ends at each of these steps, if replay can tell."""
        if not (self.exact and self._knows_ends):
            return None
        steps = np.column_stack([observations, actions.reshape(len(actions), -1)])
        _, distinct, which = np.unique(steps, axis=0, return_index=True, return_inverse=True)
        return self._replay(observations[distinct], actions[distinct])[1][which]

    def can_terminate(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Whether the task ends at each of these steps under some draw of its noise."""
        draws = (np.repeat(values, _DRAWS, axis=0) for values in (observations, actions))
        return np.asarray(self._replay(*draws)[1].reshape(-1, _DRAWS).any(1))

    def truncates_after(self, steps: int) -> bool:
        """Whether the task has this time limit of its own, outside any TimeLimit wrapper."""
        if self._survived < steps <= _FITTED_STEPS and not self._limits:
            # Twice as far, so that many files of rising length cost no more than the longest.
            far = min(2 * steps, _FITTED_STEPS)
            play = random_steps(self._env, self.spaces, far, lambda: None)
            with quietly():
                self._limits = {one.step for one in _take(play, far) if one.truncated}
            self._survived = far
        return steps in self._limits

    def outside(self, observations: np.ndarray) -> np.ndarray:
        """Which values break bounds that the environment keeps to."""
        return (observations < self._low) | (observations > self._high)

    def _look_at(self, play: Play) -> None:
        self.play = play
        seen = np.concatenate([play.observations, play.next_observations])
        if not np.isfinite(seen).all():
            raise ValueError("an observation is not finite")
        low, high = bounds(self.spaces)
        kept = ((seen >= low) & (seen <= high)).all(0)
        self._low, self._high = np.where(kept, low, -np.inf), np.where(kept, high, np.inf)
        change = self.numbers(play.next_observations) - self.numbers(play.observations)
        self.change = np.abs(change).mean(0)
        self._rounding = 1e-5 * np.abs(self.numbers(seen)).max(0) + 1e-9

    def _measure(self, rows: np.ndarray) -> float:
        """Learn the prediction's own errors. Returns the share of a step that it misses."""
        play = self.play
        steps = play.observations[rows], play.actions[rows]
        residuals = np.abs(self.residuals(*steps, play.next_observations[rows]))
        noise = np.quantile(residuals, 0.8, axis=0)
        scale = self.change + 100 * self._rounding
        self._noise, missed = noise / scale, np.minimum(residuals / scale, 2).mean(0)
        self.tolerance = 3 * noise + 0.01 * self.change + self._rounding
        # A column that is still in play says nothing about the size of an error.
        self.moving = self.change > self._rounding
        self.predictable = self.moving & (missed < 0.5)
        self.usual_errors = residuals / self.tolerance
        self.usual_misses = float((self.usual_errors > 1).any(1).mean())
        self._knows_ends = self.replays and (self._ended == play.terminated[rows]).mean() == 1
        return float(missed[self.moving].mean()) if self.moving.any() else 0.0

    def _replay(self, observations: np.ndarray, actions: np.ndarray) -> tuple[Any, np.ndarray]:
        following = np.full(observations.shape, np.nan)
        self._ended = np.zeros(len(observations), bool)
        numbers = self.numbers(observations)
        if not self.spaces.discrete:
            actions = actions.astype(self.spaces.action.dtype)
        with quietly():
            # A state outside the bounds can hang a simulator.
            for row in np.flatnonzero(~self.outside(observations).any(1)):
                try:
                    self._env.reset(seed=int(row))
                    self._state.put(numbers[row])
                    result, _, self._ended[row], _, _ = self._env.step(actions[row].copy())
                    following[row] = self.spaces.flatten(result)
                except Exception:
                    # It is a state that the environment cannot be in.
                    continue
        return self.numbers(following), self._ended

    def _inputs(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        if self.spaces.discrete:
            actions = actions[:, None] == choices(self.spaces.action)
        return np.hstack([observations, actions.reshape(len(actions), -1)], dtype=np.float64)

    def _fit(self, rows: np.ndarray) -> None:
        observations, actions, following = (column[rows] for column in self.play[:3])
        inputs = self._inputs(observations, actions)
        change = self.numbers(following) - self.numbers(observations)
        self._center = inputs.mean(0)
        spread = np.where(inputs.std(0) > 1e-6, inputs.std(0), np.inf)
        inputs = np.column_stack([(inputs - self._center) / spread, np.ones(len(inputs))])
        trusted = np.ones((len(inputs), 1))
        # Impacts would bend the model away from the ordinary steps.
        for _ in range(4):
            ridge = inputs.T @ (trusted * inputs) + 1e-4 * len(inputs) * np.eye(inputs.shape[1])
            weights = np.linalg.solve(ridge, inputs.T @ (trusted * change))
            errors = np.abs(change - inputs @ weights)
            size = errors / (np.quantile(errors, 0.8, axis=0) + 0.01 * self.change + 1e-9)
            trusted = 1 / np.maximum(size.mean(1, keepdims=True), 1) ** 2
        self._weights, self._drift = weights[:-1] / spread[:, None], weights[-1]


def maybe_clipped(observations: np.ndarray) -> np.ndarray:
    """Rows with a value at a limit that its column often reaches, which may hide the state."""
    at_limits = [observations == limit for limit in (observations.min(0), observations.max(0))]
    low, high = (at & (at.sum(0) > 1) & (at.mean(0) < 0.5) for at in at_limits)
    continuous = (observations != observations.round()).any(0)
    return np.asarray(((low | high) & continuous & (observations != 0)).any(1))


def bounds(spaces: Spaces) -> tuple[np.ndarray, np.ndarray]:
    """Of flat observations, with room for rounding."""
    boxes: list[Any] = [gym.spaces.flatten_space(leaf) for leaf in leaves(spaces.observation)]
    low = np.concatenate([box.low for box in boxes], dtype=np.float64)
    high = np.concatenate([box.high for box in boxes], dtype=np.float64)
    return low - 0.01 * np.abs(low) - 1e-6, high + 0.01 * np.abs(high) + 1e-6


@contextmanager
def quietly() -> Iterator[None]:
    """Simulators warn about the states that a wrong reading puts them in."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)


def _take(steps: Iterator[Play], count: int) -> list[Play]:
    """Fewer from a slow simulator, timed by its quickest step, which a busy machine spares."""
    taken: list[Play] = []
    quickest, started = np.inf, time.perf_counter()
    for step in islice(steps, count):
        taken.append(step)
        quickest = min(quickest, step.seconds) if step.step > 1 else quickest
        hopeless = len(taken) > 4 and _PLAY_SECONDS < quickest * _FEWEST_STEPS < np.inf
        spent = len(taken) > 4 and _PLAY_SECONDS < quickest * len(taken) < np.inf
        if hopeless or spent or time.perf_counter() - started > 4 * _PLAY_SECONDS:
            break
    return taken
