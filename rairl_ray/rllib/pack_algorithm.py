"""What the five algorithms share: set-up, one round of training, evaluation and results."""

import os
import time
from typing import Any, ClassVar

import numpy as np
import torch
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core import ALL_MODULES, DEFAULT_MODULE_ID
from ray.rllib.utils import metrics as keys

from rairl_ray.demos.load import demos_for
from rairl_ray.envs.facts import EnvFacts
from rairl_ray.envs.make import env_name
from rairl_ray.errors import DivergedError
from rairl_ray.imports import add_import_paths
from rairl_ray.learning.evaluation import Evaluator, Row
from rairl_ray.learning.pack import Pack
from rairl_ray.learning.player import Player
from rairl_ray.learning.policy import Policy
from rairl_ray.learning.sampler import Rollout
from rairl_ray.rllib.config import PackConfig
from rairl_ray.rllib.env_factory import env_factory
from rairl_ray.rllib.local_ray import local_cpus, start_ray
from rairl_ray.rllib.module import PolicyModule
from rairl_ray.rllib.resources import bundles
from rairl_ray.rllib.runner import OpenEpisodes, sample_in_parallel


class PackAlgorithm(Algorithm):
    """RLlib's result keys describe the first member; `latest` has a row for each."""

    config_class: ClassVar[type[PackConfig]]
    config: Any

    @classmethod
    def get_default_config(cls) -> PackConfig:
        return cls.config_class(cls)

    @classmethod
    def default_resource_request(cls, config: Any) -> tune.PlacementGroupFactory:
        own = cls._parse(config)
        wanted = bundles(own.member_settings(discrete=True)[0], own.rllib_overrides())
        return tune.PlacementGroupFactory(wanted, strategy=own.placement_strategy)

    def __init__(self, config: Any = None, **kwargs: Any) -> None:
        # Inputs are checked first, so that a mistake does not wait for Ray to start.
        self._cpu_offset = -_cpu_seconds()
        own = self._parse(config or {})
        own.validate()
        add_import_paths(own.import_paths)
        make_env = env_factory(own.env, own.env_config)
        player = Player(make_env, [member.seed for member in own.member_settings(discrete=True)])
        discrete, facts = player.spaces.discrete, EnvFacts.of(player.env)
        reading = own.member_settings(discrete)[0]
        self.demos = demos_for(reading.demos, facts, reading) if own.method.imitates else None
        members = own.member_settings(discrete, self.demos.transitions if self.demos else 0)
        self.settings = members[0]
        self.pack = Pack(members, player.spaces, self.demos)
        self.evaluator = Evaluator(player, self.settings)
        self.env_steps = 0
        self.baselines: list[Row] = []
        self.latest: list[Row] = []
        self.open_episodes: dict[int, OpenEpisodes] = {}
        self.seconds = 0.0
        self._learner_metrics: list[dict[str, np.ndarray]] = []
        start_ray(os.environ.get("RAY_ADDRESS"), local_cpus(own.num_env_runners))
        super().__init__(config=config if isinstance(config, dict) else own, **kwargs)

    def setup(self, config: Any) -> None:
        super().setup(config)
        # RLlib turns this on with a seed. It fills every new buffer, and the update is
        # repeatable without it.
        torch.use_deterministic_algorithms(False)
        (found,) = self.learner_group.foreach_learner(lambda learner: learner)
        self._learner = found.get()
        self._learner.pack = self.pack

    def prepare(self) -> None:
        """Measure the baselines and warm-start. `train` does this unless a checkpoint has it."""
        if not self.baselines:
            self.baselines = self.measure_baselines()
            self.evaluate()

    def measure_baselines(self) -> list[Row]:
        members = len(self.pack.members)
        if not self.demos:
            return [{"demo_return": None, "random_return": None}] * members
        random_return = self.evaluator.player.random_return()
        base = {"demo_return": self.demos.mean_return, "random_return": random_return}
        clone = self.pack.clone_demos(adopt=self.settings.warm_start)
        return [
            base | {"clone_return": row["eval_return"], "clone_score": row["score"]}
            for row in self.evaluator.rows(clone, 0, [base] * members)
        ]

    def sample(self) -> list[Rollout]:
        """Let every rollout worker take its steps with the newest weights."""
        policy = self.pack.policy()
        results = sample_in_parallel(
            self.env_runner_group, policy, self.env_steps, self.open_episodes
        )
        self.open_episodes = {result.runner: result.episodes for result in results}
        self._cpu_offset += sum(result.cpu_seconds for result in results)
        rollouts = [result.rollout for result in results]
        self.count_steps(sum(rollout.rewards.shape[1] for rollout in rollouts))
        window = self.config.metrics_num_episodes_for_smoothing
        for rollout in rollouts:
            for episode_return, length in rollout.returns_and_lengths:
                ended = {keys.EPISODE_RETURN_MEAN: episode_return, keys.EPISODE_LEN_MEAN: length}
                self.metrics.log_dict(ended, key=keys.ENV_RUNNER_RESULTS, window=window)
        return rollouts

    def learn(self, rollouts: list[Rollout]) -> None:
        """Store `rollouts`, and make the updates that are due, in one call."""
        updates = self.settings.updates_due(self.env_steps) - self.pack.updates
        (metrics,) = self.learner_group.update(batches=rollouts, updates=max(updates, 0))
        if metrics:
            self._learner_metrics.append(metrics)
        if len(self.pack.failures) == len(self.pack.members):
            raise DivergedError(f"Training diverged: {self.pack.failures[0]}.")

    def count_steps(self, steps: int) -> None:
        self.env_steps += steps
        key = (keys.ENV_RUNNER_RESULTS, keys.NUM_ENV_STEPS_SAMPLED_LIFETIME)
        self.metrics.log_value(key, steps, reduce="lifetime_sum")

    def step(self) -> dict[str, Any]:
        self.prepare()
        self._learner_metrics = []
        self._started = time.monotonic(), self.env_steps
        result = super().step()
        self.seconds += time.monotonic() - self._started[0]
        trained = self.pack.updates * self.settings.train_batch_size
        result[keys.LEARNER_RESULTS] = {
            DEFAULT_MODULE_ID: self._learning_row(0),
            ALL_MODULES: {keys.NUM_ENV_STEPS_TRAINED_LIFETIME: trained},
        }
        result.setdefault(keys.ENV_RUNNER_RESULTS, {}).setdefault(keys.EPISODE_RETURN_MEAN, np.nan)
        # Between evaluations the last one is repeated, as Tune's schedulers need it every time.
        result[keys.EVALUATION_RESULTS] = self._evaluation_result()
        first = {key: self.latest[0].get(key) for key in ("eval_return", "score", "clone_score")}
        return result | {
            keys.NUM_ENV_STEPS_SAMPLED_LIFETIME: self.env_steps,
            "cpu_seconds": self.cpu_seconds,
            **{key: np.nan if value is None else value for key, value in first.items()},
        }

    def evaluate(self, parallel_train_future: Any = None) -> dict[str, Any]:
        self.prepare()
        if not self.latest or self.latest[0]["env_steps"] != self.env_steps:
            progress: Row = {"env_steps": self.env_steps, "updates": self.pack.updates}
            if self._learner_metrics:
                since, steps = self._started
                progress["steps_per_second"] = (self.env_steps - steps) / (time.monotonic() - since)
            rows = self.evaluator.rows(self.pack.average_policy(), self.env_steps, self.baselines)
            progress["cpu_seconds"] = self.cpu_seconds
            self.latest = [
                progress | row | self.baselines[member] | self._learning_row(member)
                for member, row in enumerate(rows)
            ]
        return self._evaluation_result()

    def get_module(self, module_id: str = DEFAULT_MODULE_ID) -> PolicyModule:
        """The policy as it is now."""
        module: PolicyModule = self._learner.module[module_id]
        module.policy = Policy(self.pack.average_policy().member(0), self.settings.seed)
        return module

    def cleanup(self) -> None:
        self.evaluator.player.close()
        super().cleanup()

    @property
    def cpu_seconds(self) -> float:
        """Each member's share, with the compiler's and the remote runners' time."""
        return round((_cpu_seconds() + self._cpu_offset) / len(self.pack.members), 3)

    @cpu_seconds.setter
    def cpu_seconds(self, seconds: float) -> None:
        self._cpu_offset = seconds * len(self.pack.members) - _cpu_seconds()

    @classmethod
    def _parse(cls, config: Any) -> PackConfig:
        if isinstance(config, PackConfig):
            return config
        if "class" in config:
            return PackConfig.from_state(config)
        return cls.get_default_config().update_from_dict(config)

    def _learning_row(self, member: int) -> Row:
        """Means over the last iteration."""
        rounds = self._learner_metrics
        names = rounds[0] if rounds else ()
        return {name: float(np.mean([one[name][member] for one in rounds])) for name in names}

    def _evaluation_result(self) -> dict[str, Any]:
        row = self.latest[0]
        episodes = {
            keys.EPISODE_RETURN_MEAN: row["eval_return"],
            keys.EPISODE_LEN_MEAN: row["eval_length"],
            keys.NUM_EPISODES: self.settings.evaluation_duration,
        }
        return row | {keys.ENV_RUNNER_RESULTS: episodes}

    @staticmethod
    def _get_env_id_and_creator(env_specifier: Any, config: Any) -> tuple[str, Any]:
        """RLlib's own refuses a factory function. The runners make their own environments."""
        return env_name(env_specifier), None


def _cpu_seconds() -> float:
    return sum(os.times()[:4])
