"""Rollout workers, and the calls that keep them sampling."""

import time
import uuid
from typing import Any, NamedTuple

import numpy as np
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from rairl_ray.errors import RairlError, RunnerLostError
from rairl_ray.imports import add_import_paths
from rairl_ray.learning.policy import PackPolicy
from rairl_ray.learning.sampler import Rollout, Sampler
from rairl_ray.rllib.env_factory import env_factory

_SECONDS_TO_RESTART = 60


class OpenEpisodes(NamedTuple):
    """For each member, what replays a runner's unfinished episodes."""

    members: list[dict[str, np.ndarray]]
    token: str = "restored"


class Sampled(NamedTuple):
    runner: int
    rollout: Rollout
    episodes: OpenEpisodes
    cpu_seconds: float


class PackRunner(EnvRunner):
    """Holds nothing that a restart could lose: each call brings the weights and the episodes."""

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        add_import_paths(config.import_paths)
        members = config.member_settings(discrete=True)
        self._steps = members[0].steps_per_env
        self._token = ""
        # RLlib also builds runners that will never sample; one environment gives their spaces.
        idle = config.in_evaluation or (self.worker_index == 0 and config.num_env_runners > 0)
        self.sampler = Sampler(
            env_factory(config.env, config.env_config),
            [member.seed for member in members][: 1 if idle else None],
            1 if idle else config.num_envs_per_env_runner,
            runner=self.worker_index,
        )

    def sample(
        self, *, policy: PackPolicy, position: int, episodes: OpenEpisodes | None
    ) -> Sampled | RairlError:
        started = time.process_time()
        try:
            if episodes and episodes.token != self._token:
                self.sampler.set_state(episodes.members)
            rollout = self.sampler.sample(policy, self._steps, position)
        except RairlError as error:
            # If it were raised, RLlib would restart this runner and hide the cause.
            return error
        self._token = uuid.uuid4().hex
        episodes = OpenEpisodes(self.sampler.get_state(), self._token)
        spent = time.process_time() - started if self.worker_index else 0.0
        return Sampled(self.worker_index, rollout, episodes, spent)

    def get_spaces(self) -> dict[str, Any]:
        spaces = (self.sampler.spaces.observation, self.sampler.spaces.action)
        return {INPUT_ENV_SPACES: spaces, DEFAULT_MODULE_ID: spaces}

    def assert_healthy(self) -> None:
        assert self.sampler.spaces is not None

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {}

    def set_state(self, state: Any) -> None:
        """What RLlib pushes here is not needed."""

    def stop(self) -> None:
        self.sampler.close()


def sample_in_parallel(
    group: EnvRunnerGroup, policy: PackPolicy, position: int, episodes: dict[int, OpenEpisodes]
) -> list[Sampled]:
    """One rollout from every runner. A runner that dies is restarted, and repeats its part."""

    def sample(runner: Any) -> Sampled | RairlError:
        own = episodes.get(runner.worker_index)
        return runner.sample(policy=policy, position=position, episodes=own)

    remote = set(range(1, group.num_remote_env_runners() + 1))
    done: dict[int, Sampled] = {}
    deadline = None
    while True:
        results = group.foreach_env_runner(
            sample, local_env_runner=not remote, remote_worker_ids=sorted(remote - set(done))
        )
        for result in results:
            if isinstance(result, RairlError):
                raise result
            done[result.runner] = result
        if not (missing := remote - set(done)):
            return [done[runner] for runner in sorted(done)]
        deadline = deadline or time.monotonic() + _SECONDS_TO_RESTART
        if time.monotonic() > deadline:
            raise RunnerLostError(f"Environment runner {min(missing)} died and did not come back.")
        time.sleep(0.2)
        group.probe_unhealthy_env_runners()
