"""The training loop as an RLlib Algorithm, with rollout workers that sample in parallel."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.core import ALL_MODULES, DEFAULT_MODULE_ID
from ray.rllib.utils import metrics as keys

from rairl_ray.envs.make import env_name
from rairl_ray.errors import InputError
from rairl_ray.imports import add_import_paths
from rairl_ray.networks.policy import PackPolicy, Policy
from rairl_ray.rllib.config import PackConfig
from rairl_ray.rllib.env_factory import resolve_env
from rairl_ray.rllib.local_ray import local_cpus, start_ray
from rairl_ray.rllib.module import PolicyModule
from rairl_ray.rllib.resources import bundles
from rairl_ray.rllib.runner import sample_in_parallel
from rairl_ray.rollout.sampler import OpenEpisodes, Rollout, Sampled
from rairl_ray.settings import EngineOptions, EvaluationOptions, RunOptions
from rairl_ray.training.loop import Loop

_HEADLINES = ("eval_return", "score", "clone_score")
_WHERE_REPORTED = ("success_rate", "clone_success_rate", "held_out_error")


class PackAlgorithm(Algorithm):
    """RLlib's result keys describe the first member; `loop.latest` has a row for each."""

    config_class: ClassVar[type[PackConfig]]
    config: Any

    @classmethod
    def get_default_config(cls) -> PackConfig:
        return cls.config_class(cls)

    @classmethod
    def default_resource_request(cls, config: Any) -> tune.PlacementGroupFactory:
        own = cls._parse(config)
        wanted = bundles(own.method.check(own.given()), own.rllib_overrides())
        return tune.PlacementGroupFactory(wanted, strategy=own.placement_strategy)

    def __init__(self, config: Any = None, **kwargs: Any) -> None:
        # Inputs are checked first, so that a mistake does not wait for Ray to start.
        own = self._parse(config or {})
        own.validate()
        add_import_paths(own.import_paths)
        self.loop = Loop(own.method, resolve_env(own.env), own.env_config, own.given(), own.members)
        # A name from `tune.register_env` is stored as the user gave it.
        self.loop.env_name = own.env and env_name(own.env)
        if own.env is None:
            spaces = self.loop.pack.spaces
            inferred = {"observation_space": spaces.observation, "action_space": spaces.action}
            own = own.copy(copy_frozen=False).training(**inferred)
            config = config | inferred if isinstance(config, dict) else own
        start_ray(os.environ.get("RAY_ADDRESS"), local_cpus(own.num_env_runners))
        super().__init__(config=config if isinstance(config, dict) else own, **kwargs)

    def setup(self, config: Any) -> None:
        super().setup(config)
        # RLlib turns this on with a seed. It fills every new buffer, and the update is
        # repeatable without it.
        torch.use_deterministic_algorithms(False)
        (found,) = self.learner_group.foreach_learner(lambda learner: learner)
        self._learner = found.get()
        self._learner.loop = self.loop
        self._acting: tuple[Any, Policy] | None = None

    def training_step(self) -> None:
        if self.loop.method.iterates:
            self.learn(self.sample())

    def sample(self) -> Rollout | None:
        """Let every rollout worker take its steps with the newest weights."""
        before = self.loop.env_steps
        rollout = self.loop.sample(self._sample_in_parallel)
        self.count_steps(self.loop.env_steps - before)
        window = self.config.metrics_num_episodes_for_smoothing
        for episode_return, length in rollout.returns_and_lengths if rollout else ():
            ended = {keys.EPISODE_RETURN_MEAN: episode_return, keys.EPISODE_LEN_MEAN: length}
            self.metrics.log_dict(ended, key=keys.ENV_RUNNER_RESULTS, window=window)
        return rollout

    def learn(self, rollout: Rollout | None, steps: Sequence[str] | None = None) -> None:
        """Store `rollout`, and make the updates that are due: of the method's `steps`, or all."""
        self.learner_group.update(batches=[rollout], steps=steps)

    def count_steps(self, steps: int) -> None:
        key = (keys.ENV_RUNNER_RESULTS, keys.NUM_ENV_STEPS_SAMPLED_LIFETIME)
        self.metrics.log_value(key, steps, reduce="lifetime_sum")

    def step(self) -> dict[str, Any]:
        loop = self.loop
        with loop.iterating():
            result = super().step()
        rows = loop.settings[EngineOptions].train_batch_size if loop.method.iterates else 0
        result[keys.LEARNER_RESULTS] = {
            DEFAULT_MODULE_ID: loop.learning_row(0),
            ALL_MODULES: {keys.NUM_ENV_STEPS_TRAINED_LIFETIME: loop.pack.updates * rows},
        }
        result.setdefault(keys.ENV_RUNNER_RESULTS, {}).setdefault(keys.EPISODE_RETURN_MEAN, np.nan)
        # Between evaluations the last one is repeated, as Tune's schedulers need it every time.
        result[keys.EVALUATION_RESULTS] = row = self._evaluation_result()
        return result | {
            keys.NUM_ENV_STEPS_SAMPLED_LIFETIME: loop.env_steps,
            "cpu_seconds": loop.cpu_seconds,
            **{key: np.nan if row.get(key) is None else row[key] for key in _HEADLINES},
            **{key: row[key] for key in _WHERE_REPORTED if key in row},
            **({} if loop.method.iterates else {"done": True}),
        }

    def evaluate(self, parallel_train_future: Any = None) -> dict[str, Any]:
        self._call_back("on_evaluate_start")
        self.loop.evaluate()
        result = self._evaluation_result()
        self._call_back("on_evaluate_end", evaluation_metrics=result)
        return result

    def get_module(self, module_id: str = DEFAULT_MODULE_ID) -> PolicyModule:
        """The policy as it is now."""
        module: PolicyModule = self._learner.module[module_id]
        module.policy = Policy(self._policy(), self.loop.settings[RunOptions].seed)
        return module

    def get_weights(self, policies: Any = None) -> dict[str, Any]:
        return {DEFAULT_MODULE_ID: self.get_module().get_state()}

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        """The actor goes on from another run's `get_weights`, which also stand in for the clone."""
        module, pack = self.get_module(), self.loop.pack
        module.set_state(weights[DEFAULT_MODULE_ID])
        given, own = module.policy.pack, pack.policy()
        if given.hidden != own.hidden or given.standardizer != own.standardizer:
            raise InputError(
                "These weights are for other layers, or for observations that were scaled by "
                "other demonstrations. 'restore_from_path' takes over a whole run."
            )
        # A warm start would replace them.
        self.loop.prepare()
        for name in {"actor.weights", "average_actor", "clone"} & set(pack.state):
            pack.state[name].copy_(pack.features.unfold(given.weights, given.hidden[0]))
        self.loop.latest, self._acting = [], None

    def compute_single_action(self, observation: Any, *, explore: bool = False) -> Any:
        """In the environment's units."""
        moment = (self.loop.pack, self.loop.env_steps, bool(self.loop.latest))
        # One policy keeps one stream for its sampled actions.
        if not self._acting or self._acting[0] != moment:
            self._acting = moment, self.get_module().policy
        return self._acting[1].act(observation, explore)

    def cleanup(self) -> None:
        self.loop.close()
        super().cleanup()

    @classmethod
    def _parse(cls, config: Any) -> PackConfig:
        if isinstance(config, PackConfig):
            return config
        if "class" in config:
            return PackConfig.from_state(config)
        return cls.get_default_config().update_from_dict(config)

    def _policy(self) -> PackPolicy:
        return self.loop.outcome.policy().member(0)

    def _sample_in_parallel(
        self, policy: PackPolicy, steps: int, position: int, episodes: Mapping[int, OpenEpisodes]
    ) -> list[Sampled]:
        results = sample_in_parallel(self.env_runner_group, policy, steps, position, episodes)
        self.loop.count_remote_cpu(sum(seconds for _, seconds in results))
        return [sampled for sampled, _ in results]

    def _call_back(self, name: str, **more: Any) -> None:
        functions = getattr(self.config, f"callbacks_{name}")
        arguments = {"algorithm": self, "metrics_logger": self.metrics, **more}
        make_callback(name, self.callbacks, functions, kwargs=arguments)

    def _evaluation_result(self) -> dict[str, Any]:
        row = self.loop.latest[0]
        if row["eval_return"] is None:
            return dict(row)
        episodes = {
            keys.EPISODE_RETURN_MEAN: row["eval_return"],
            keys.EPISODE_LEN_MEAN: row["eval_length"],
            keys.NUM_EPISODES: self.loop.settings[EvaluationOptions].evaluation_duration,
        }
        return row | {keys.ENV_RUNNER_RESULTS: episodes}

    @staticmethod
    def _get_env_id_and_creator(env_specifier: Any, config: Any) -> tuple[str | None, Any]:
        """RLlib's own refuses a factory function. The runners make their own environments."""
        return env_specifier and env_name(env_specifier), None
