"""Sample, learn and evaluate: what `Trainer` and the RLlib classes both run."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from rairl_ray.bundled import bundled_expert
from rairl_ray.demos.without_simulator import hold_out
from rairl_ray.envs.facts import EnvFacts
from rairl_ray.envs.make import EnvLike
from rairl_ray.errors import DivergedError, InputError
from rairl_ray.files import plain
from rairl_ray.methods import Method
from rairl_ray.networks.features import Features
from rairl_ray.networks.policy import PackPolicy
from rairl_ray.networks.standardizer import Standardizer
from rairl_ray.redaction import redacted
from rairl_ray.rewards import Trained
from rairl_ray.rollout.evaluation import Evaluator, HeldOutEvaluator, Row, score
from rairl_ray.rollout.player import Player, random_observations
from rairl_ray.rollout.sampler import OpenEpisodes, Rollout, Sampled
from rairl_ray.settings import (
    CloningOptions,
    EvaluationOptions,
    ImitationOptions,
    LoopOptions,
    RunOptions,
    Settings,
)
from rairl_ray.storage.models import load_policy, load_reward
from rairl_ray.storage.run_folder import read_reward_info
from rairl_ray.training.outcome import Outcome
from rairl_ray.training.pack import Pack
from rairl_ray.training.problem import Problem

# Has every rollout worker run `Sampler.serve` with these arguments.
Workers = Callable[[PackPolicy, int, int, Mapping[int, OpenEpisodes]], Sequence[Sampled]]
# What is reported of the clone, and under which name.
_OF_CLONE = {
    "eval_return": "clone_return",
    "score": "clone_score",
    "success_rate": "clone_success_rate",
    "held_out_error": "clone_held_out_error",
}


class Loop:
    """A pack of runs. `members` has each one's own settings; an ordinary run is a pack of one."""

    def __init__(
        self,
        method: Method,
        env: EnvLike | None,
        env_config: Mapping[str, Any],
        given: Mapping[str, Any],
        members: Sequence[Mapping[str, Any]] = ({},),
    ) -> None:
        self._cpu_offset = -_cpu_seconds()
        method.check(given)
        if odd := {key for member in members for key in member} - set(method.member_keys):
            raise InputError(f"The members of a pack cannot differ in {', '.join(sorted(odd))}.")
        facts = None if env is None else EnvFacts.of(env, env_config)
        self.method, self.given, self.env_config = method, dict(given), dict(env_config)
        self.env_name = facts and facts.name
        self.problem = Problem.read(method, env, facts, given)
        resolved = [self.problem.resolve(method, {**given, **member}) for member in members]
        self.demos = self.problem.demos
        self.player: Player | None = None
        self.evaluator = self._make_evaluator(resolved)

        path = method.teacher(resolved[0])
        self.teacher = load_reward(path, **method.teacher_options(resolved[0])) if path else None
        if self.teacher:
            self.teacher.spaces.check_same(self.problem.facts.spaces, "reward")
        self.build(resolved, self._features(resolved[0]))

        self.env_steps = self.iteration = 0
        self.seconds = 0.0
        self.baselines: list[Row] = []
        self.latest: list[Row] = []
        self.open_episodes: dict[int, OpenEpisodes] = {}
        self._metrics: list[dict[str, np.ndarray]] = []
        self._iteration_start = (time.monotonic(), 0)
        self._steps_per_second: float | None = None

    def build(self, members: Sequence[Settings], features: Features) -> None:
        """Start with new networks."""
        self.settings, problem = members[0], self.problem
        spaces = problem.facts.spaces
        self.pack = Pack(self.method, members, spaces, features, self.demos, problem.has_simulator)
        self.outcome = Outcome(self.pack, self.evaluator)

    def prepare(self) -> None:
        """Measure the baselines and warm-start, unless a checkpoint has done so."""
        if not self.baselines:
            self._measure_baselines()
        if not self.latest:
            self._record(self.outcome.rows())

    @contextmanager
    def iterating(self) -> Iterator[None]:
        """Around the rounds of `sample` and `learn` that make one iteration."""
        self.prepare()
        self._metrics, self._iteration_start = [], (time.monotonic(), self.env_steps)
        yield
        self.seconds += time.monotonic() - self._iteration_start[0]
        self.iteration += 1

    def sample(self, workers: Workers) -> Rollout | None:
        """One fragment with the newest weights. Without a simulator, its steps are only counted."""
        options = self.settings[LoopOptions]
        rollout = None
        if self.problem.has_simulator:
            policy = self.pack.explorer()
            results = workers(policy, options.steps_per_env, self.env_steps, self.open_episodes)
            self.open_episodes = {result.runner: result.episodes for result in results}
            rollout = Rollout.side_by_side([result.rollout for result in results])
        self.env_steps += options.steps_per_env * options.num_envs
        return rollout

    def learn(self, rollout: Rollout | None, steps: Sequence[str] | None = None) -> None:
        """Store `rollout`, and make the updates that are due: of the method's `steps`, or all."""
        if rollout:
            self.pack.observe(rollout._replace(rewards=self._rewards(rollout)))
        due = self.settings[LoopOptions].updates_due(self.env_steps) - self.pack.updates
        if metrics := self.pack.learn(max(due, 0), steps):
            self._metrics.append(metrics)
            since, first_step = self._iteration_start
            self._steps_per_second = (self.env_steps - first_step) / (time.monotonic() - since)
        if len(self.pack.failures) == len(self.pack.members):
            raise DivergedError(f"Training diverged: {self.pack.failures[0]}.")

    def evaluate(self) -> list[Row]:
        """A row for each member."""
        self.prepare()
        if self.latest[0]["env_steps"] != self.env_steps:
            self._record(self.outcome.rows())
        return self.latest

    def learning_row(self, member: int) -> Row:
        """Means over the last iteration."""
        names = dict.fromkeys(name for round_ in self._metrics for name in round_)
        return {
            name: float(np.mean([one[name][member] for one in self._metrics if name in one]))
            for name in names
        }

    def trained(self) -> Trained:
        pack = self.pack
        return Trained(
            pack.members,
            pack.state,
            pack.features,
            self.outcome.policy(),
            self.demos,
            self.player,
            self.env_steps,
        )

    def is_task(self, stored: Mapping[str, Any]) -> bool:
        """Whether a stored `env` and `env_config` are this run's."""
        theirs = [stored.get("env"), stored.get("env_config")]
        return bool(redacted(plain(theirs)) == redacted(plain([self.env_name, self.env_config])))

    def close(self) -> None:
        if self.player:
            self.player.close()

    @cached_property
    def demos_digest(self) -> str | None:
        return self.problem.demos.digest() if self.problem.demos else None

    @property
    def cpu_seconds(self) -> float:
        """Each member's share, with the compiler's and the remote workers' time."""
        return round((_cpu_seconds() + self._cpu_offset) / len(self.pack.members), 3)

    @cpu_seconds.setter
    def cpu_seconds(self, seconds: float) -> None:
        self._cpu_offset = seconds * len(self.pack.members) - _cpu_seconds()

    def count_remote_cpu(self, seconds: float) -> None:
        self._cpu_offset += seconds

    def _make_evaluator(self, members: Sequence[Settings]) -> Evaluator | HeldOutEvaluator:
        facts, options = self.problem.facts, members[0][EvaluationOptions]
        if facts.make is None:
            assert self.demos
            self.demos, held_out = hold_out(self.demos)
            return HeldOutEvaluator(held_out)
        path = bundled_expert(options.expert) or options.expert
        expert = load_policy(path).pack if path else None
        if expert:
            expert.spaces.check_same(facts.spaces, "expert")
        self.player = Player(facts.make, [member[RunOptions].seed for member in members])
        return Evaluator(self.player, options.evaluation_duration, expert, facts.time_limit)

    def _features(self, settings: Settings) -> Features:
        facts = self.problem.facts
        if settings.flat().get("standardize_observations"):
            if self.demos:
                shown = self.demos.observations
                random = random_observations(facts.make) if facts.make else shown[:1]
                return Features.fit(shown, random, settings[CloningOptions].difference_features)
            if self.teacher:
                return Features.plain(self.teacher.standardizer)
        return Features.plain(Standardizer.identity(facts.spaces.observation_size))

    def _rewards(self, rollout: Rollout) -> np.ndarray:
        if self.teacher:
            return self.teacher.of_codes(*rollout[:3], rollout.terminated)
        return rollout.rewards if self.method.takes_env_reward else np.zeros_like(rollout.rewards)

    def _measure_baselines(self) -> None:
        if not self.demos:
            # On the task that its reward is from, an agent is scored as that reward's run was.
            path = self.method.teacher(self.settings)
            task = read_reward_info(path).get("task", {}) if path else {}
            known = task.get("baselines") if task and self.is_task(task) else None
            unknown = {"demo_return": None, "random_return": None}
            self.baselines = [known or unknown] * len(self.pack.members)
            return
        warm = ImitationOptions not in self.settings or self.settings[ImitationOptions].warm_start
        self.pack.clone_demos(adopt=warm)
        rows = self.outcome.of_clone().rows
        scale = self.evaluator.scale(self.demos)
        self.baselines = [
            scale | {_OF_CLONE[k]: v for k, v in _scored(row, scale).items() if k in _OF_CLONE}
            for row in rows
        ]

    def _record(self, rows: list[Row]) -> None:
        progress: Row = {"env_steps": self.env_steps, "updates": self.pack.updates}
        if self._metrics:
            progress["steps_per_second"] = self._steps_per_second
        progress["cpu_seconds"] = self.cpu_seconds
        self.latest = [
            progress | _scored(row, base) | base | self.learning_row(member)
            for member, (row, base) in enumerate(zip(rows, self.baselines, strict=True))
        ]


def _scored(row: Row, scale: Row) -> Row:
    return row | {"score": score(row["eval_return"], scale["random_return"], scale["demo_return"])}


def _cpu_seconds() -> float:
    return sum(os.times()[:4])
