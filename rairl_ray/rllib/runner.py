"""Rollout workers, and the calls that keep them sampling."""

import time
from functools import partial
from typing import Any

from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from rairl_ray.envs.make import make_env
from rairl_ray.errors import RairlError, RunnerLostError
from rairl_ray.imports import add_import_paths
from rairl_ray.rllib.env_factory import resolve_env
from rairl_ray.rollout.sampler import Sampled, Sampler
from rairl_ray.spaces import Spaces

_SECONDS_TO_RESTART = 60


class PackRunner(EnvRunner):
    """Holds nothing that a restart could lose: each call brings the weights and the episodes."""

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        add_import_paths(config.import_paths)
        self._sampler: Sampler | None = None
        if (env := resolve_env(config.env)) is None:
            self._spaces = Spaces(config.observation_space, config.action_space)
            return
        seeds = [int(member.get("seed", config.seed or 0)) for member in config.members]
        # RLlib also builds runners that will never sample; one environment gives their spaces.
        idle = config.in_evaluation or (self.worker_index == 0 and config.num_env_runners > 0)
        self._sampler = Sampler(
            partial(make_env, env, config.env_config),
            seeds[: 1 if idle else None],
            1 if idle else int(config.num_envs_per_env_runner),
            runner=self.worker_index,
        )
        self._spaces = self._sampler.spaces

    def sample(self, *request: Any) -> tuple[Sampled, float] | RairlError:
        """`Sampler.serve`, and the CPU-seconds that it took in another process."""
        assert self._sampler
        started = time.process_time()
        try:
            sampled = self._sampler.serve(*request)
        except RairlError as error:
            # If it were raised, RLlib would restart this runner and hide the cause.
            return error
        return sampled, time.process_time() - started if self.worker_index else 0.0

    def get_spaces(self) -> dict[str, Any]:
        spaces = (self._spaces.observation, self._spaces.action)
        return {INPUT_ENV_SPACES: spaces, DEFAULT_MODULE_ID: spaces}

    def assert_healthy(self) -> None:
        assert self._spaces is not None

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {}

    def set_state(self, state: Any) -> None:
        """What RLlib pushes here is not needed."""

    def stop(self) -> None:
        if self._sampler:
            self._sampler.close()


def sample_in_parallel(group: EnvRunnerGroup, *request: Any) -> list[tuple[Sampled, float]]:
    """One rollout from every runner. A runner that dies is restarted, and repeats its part."""

    def sample(runner: PackRunner) -> Any:
        return runner.sample(*request)

    remote = set(range(1, group.num_remote_env_runners() + 1))
    done: dict[int, tuple[Sampled, float]] = {}
    deadline = None
    while True:
        results = group.foreach_env_runner(
            sample, local_env_runner=not remote, remote_worker_ids=sorted(remote - set(done))
        )
        for result in results:
            if isinstance(result, RairlError):
                raise result
            done[result[0].runner] = result
        if not (missing := remote - set(done)):
            return [done[runner] for runner in sorted(done)]
        deadline = deadline or time.monotonic() + _SECONDS_TO_RESTART
        if time.monotonic() > deadline:
            raise RunnerLostError(f"Environment runner {min(missing)} died and did not come back.")
        time.sleep(0.2)
        group.probe_unhealthy_env_runners()
