"""Decides what a file's numbers mean, by the environment's dynamics."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rairl_ray.demos.checks import Range, share_outside
from rairl_ray.demos.dynamics.meanings import Meaning, action_ranges, orders
from rairl_ray.demos.dynamics.play import own_randomness
from rairl_ray.demos.dynamics.simulator import Simulator, quietly
from rairl_ray.demos.dynamics.trial import UNRELATED, Fit, Trial
from rairl_ray.demos.dynamics.units import fault_by_bounds, fault_in_observations
from rairl_ray.demos.reading import Reading
from rairl_ray.demos.steps import Steps
from rairl_ray.envs.facts import EnvFacts
from rairl_ray.errors import InputError, describe

# Beyond this an observation is an image, which neither replay nor a linear model predicts.
_MOST_COLUMNS = 1000
_FILES_TRIED, _SCREENED_ROWS, _MOST_ORDERS = 8, 6, 24
_OFF = "'demo_check_dynamics: false' takes the file as it is."


class Verdict(NamedTuple):
    meaning: Meaning
    notes: tuple[str, ...] = ()
    # Whether the simulator gives the file's steps exactly, and whether it gives anything like them.
    same: bool = False
    related: bool = True


class Referee(ExitStack):
    """Makes the environment when the first file needs it, and closes it on leaving."""

    def __init__(self, env: EnvFacts | None, reading: Reading) -> None:
        super().__init__()
        self._env, self._reading = env, reading
        self._excuse: tuple[str, ...] = ()
        self._verdicts: dict[Any, list[Verdict]] = defaultdict(list)

    @cached_property
    def simulator(self) -> Simulator | None:
        env = self._env
        if not (env and env.make and self._reading.demo_check_dynamics):
            return None
        if env.spaces.observation_size > _MOST_COLUMNS:
            return None
        self.enter_context(own_randomness())
        try:
            with quietly():
                return Simulator(self.enter_context(env.make()), env.spaces)
        except Exception as error:
            self._excuse = (f"The steps were not tried in the environment ({describe(error)}).",)
            return None

    def moves(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Whether each step is sure to change the observation."""
        if not (self.simulator and self.simulator.exact):
            return np.zeros(len(actions), bool)
        change = np.abs(self.simulator.residuals(observations, actions, observations))
        return np.asarray(((change > 10 * self.simulator.tolerance) & (change < 1e30)).any(1))

    def decide(self, steps: Steps, assumed: Range, parts: Sequence[int]) -> Verdict:
        """`assumed` is the format's range of actions; `parts` are the widths of named columns."""
        reading, env = self._reading, self._env
        if reading.demo_observed == "after" and not steps.chained:
            raise InputError("'demo_observed' is 'after', but the file has next observations.")
        given = Meaning(reading.demo_action_range or assumed, reading.demo_observed == "after")
        if not (env and reading.demo_check_dynamics):
            return Verdict(given)
        if not self.simulator:
            if fault := fault_by_bounds(steps.observations, env.spaces):
                raise InputError(f"{fault}. Record them as {env.name} gives them. {_OFF}")
            return Verdict(given, self._excuse)
        # A folder with a file for each episode would take too long.
        earlier = self._verdicts[given, steps.chained, tuple(parts)]
        if len(earlier) >= _FILES_TRIED and len({one.meaning for one in earlier}) == 1:
            return earlier[-1]._replace(notes=())
        trial = Trial(steps, self.simulator)
        if not len(trial.rows):
            return Verdict(given)
        earlier.append(self._judge(trial, given, parts, env))
        return earlier[-1]

    def _judge(self, trial: Trial, given: Meaning, parts: Sequence[int], env: EnvFacts) -> Verdict:
        exact, meaning, notes = trial.simulator.exact, given, []
        fit = trial.fit(given)
        if fit.misses.any() or not exact:
            meaning, fit = self._best(trial, given, fit, parts)
        if changes := meaning.changes_from(given):
            notes.append(f"Read {' and '.join(changes)}: only so are the steps {env.name}'s.")
        settled = fit.agrees and (exact or meaning.order)
        if not settled and (fault := fault_in_observations(trial, meaning, fit)):
            raise InputError(
                f"Its steps are not those of {env.name}. {fault}. Record them as the environment "
                f"gives them, or wrap the environment in the same way. {_OFF}"
            )
        related = fit.agrees or fit.unexplained <= UNRELATED
        if not related and exact:
            notes.append(
                f"The steps are far from those of {env.name}. Rows may be missing or out of "
                "order, or the time step, the units or the dynamics may differ."
            )
        elif trial.simulator.replays and (
            not fit.agrees or (exact and fit.misses.any() and not trial.simulator.usual_misses)
        ):
            notes.append(
                f"{fit.misses.sum()} of {len(fit.misses)} steps that were tried go otherwise in "
                f"{env.name}. The file comes from other dynamics, unless chance or hidden state "
                "explains it."
            )
        return Verdict(meaning, tuple(notes), exact and fit.agrees, related)

    def _best(
        self, trial: Trial, given: Meaning, fit: Fit, parts: Sequence[int]
    ) -> tuple[Meaning, Fit]:
        steps, spaces, reading = trial.steps, trial.simulator.spaces, self._reading
        timings = [given]
        if steps.chained and reading.demo_observed is None:
            timings.append(replace(given, observed_after=True))
        ranges = (
            []
            if reading.demo_action_range
            else action_ranges(steps.actions, spaces, given.action_range)
        )
        rescaled = [replace(one, action_range=other) for one in timings for other in ranges]
        best = given, fit
        # Unclipped policies overshoot the box often, but not while they keep within [-1, 1].
        usual_outside = 0.5 if np.abs(steps.actions).max() > 1 else 0.1
        for meaning in [*timings[1:], *rescaled]:
            other = trial.fit(meaning)
            # Weaker motors look like smaller actions, so other units have to fit in full.
            fits = other.agrees and trial.clearly_better(other, best[1])
            if meaning in timings:
                fits = (fits and trial.simulator.exact) or trial.retimed(other, best[1])
            if fits:
                best = meaning, other
            elif (
                meaning.observed_after == best[0].observed_after
                and share_outside(steps.actions, spaces, best[0].action_range) > usual_outside
                and trial.leaning(other, best[1]) > 0.5
            ):
                raise InputError(
                    f"Many actions are outside {spaces.action}, and the steps fit better if they "
                    "are rescaled than if they are clipped. Set 'demo_action_range' to the "
                    "range in the file that stands for that box."
                )
        return best if best[1].agrees else self._best_order(trial, timings, best, parts)

    def _best_order(
        self, trial: Trial, timings: list[Meaning], best: tuple[Meaning, Fit], parts: Sequence[int]
    ) -> tuple[Meaning, Fit]:
        spaces = trial.simulator.spaces
        space: Any = spaces.observation
        env_parts = [*map(gym.spaces.flatdim, space.values())] if hasattr(space, "values") else []
        column_orders = orders(spaces.observation_size, parts, env_parts)
        action_orders = orders(spaces.action_size) if len(spaces.action.shape) == 1 else []
        if isinstance(space, gym.spaces.Discrete):
            column_orders = []
        # Where there are many, those under which the episodes start most like the environment's.
        play = trial.simulator.play
        starts = trial.steps.observations[trial.steps.first_rows].mean(0)
        usual = play.observations[play.step == 1].mean(0)
        column_orders.sort(key=lambda order: np.abs(starts[list(order)] - usual).sum())
        for timing in timings:
            meanings = [replace(timing, order=order) for order in column_orders[:_MOST_ORDERS]]
            meanings += [replace(timing, action_order=order) for order in action_orders]
            screened = [one for one in meanings if trial.fit(one, _SCREENED_ROWS).agrees]
            fits = sorted(((m, trial.fit(m)) for m in screened), key=lambda f: f[1].losses.mean())
            fits = [f for f in fits if f[1].agrees and trial.clearly_better(f[1], best[1])]
            if fits[1:] and not trial.clearly_better(fits[0][1], fits[1][1]):
                one, other = (" and ".join(m.changes_from(timing)) for m, _ in fits[:2])
                raise InputError(
                    f"Its steps are not the environment's, but they would be with {one}, or with "
                    f"{other}. Name the columns in the right order in 'demo_columns'. {_OFF}"
                )
            if fits:
                return fits[0]
        return best
