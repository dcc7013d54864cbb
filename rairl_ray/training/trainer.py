"""Training in this process, without Ray."""

import uuid
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
from tqdm.auto import tqdm

from rairl_ray.analysis.results import join_results, tabulate
from rairl_ray.engine.processor import threads
from rairl_ray.envs.make import EnvLike
from rairl_ray.errors import InputError
from rairl_ray.files import PathLike, atomically
from rairl_ray.methods import find_method
from rairl_ray.networks.policy import PackPolicy, Policy
from rairl_ray.options import Options, Size, parse
from rairl_ray.rewards import Reward
from rairl_ray.rollout.evaluation import Row
from rairl_ray.rollout.sampler import OpenEpisodes, Sampled, Sampler
from rairl_ray.settings import EvaluationOptions, LoopOptions, RunOptions
from rairl_ray.storage.checkpoint import Checkpoint
from rairl_ray.storage.run_folder import RunFolder, describe_run, find_model_folder
from rairl_ray.training import checkpoints
from rairl_ray.training.loop import Loop

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DEFAULT_STEPS = 100_000
_SHOWN = ("score", "clone_score", "success_rate", "held_out_error")


class _Length(Options):
    env_steps: Size


class Trainer:
    """One run of `method`. `config` takes every setting in `docs/settings.md`.

    With the same settings, it ends with the same weights as `rllib train`.
    """

    def __init__(
        self,
        method: str = "RAIRL",
        env: EnvLike | None = None,
        *,
        env_config: Mapping[str, Any] | None = None,
        **config: Any,
    ) -> None:
        self.loop = Loop(find_method(method), env, env_config or {}, config)
        self._rows: list[Row] = []
        self._run_id = f"{method}_{uuid.uuid4().hex[:8]}"
        self._reward: tuple[int, Reward] | None = None

    @classmethod
    def load(
        cls,
        path: PathLike,
        env: EnvLike | None = None,
        *,
        env_config: Mapping[str, Any] | None = None,
        **changes: Any,
    ) -> Self:
        """Go on from a checkpoint, or the run below `path`. Give `env` if it is a factory."""
        folder = find_model_folder(path)
        method, env, env_config, settings = checkpoints.stored_config(folder, env, env_config)
        trainer = cls(method, env, env_config=env_config, **settings | changes)
        with trainer._threads():
            checkpoints.restore(trainer.loop, [Checkpoint.read(folder)])
        run = RunFolder(folder.parent)
        if run.exists() and trainer.loop.latest:
            trainer._rows = [r for r in run.rows() if r["env_steps"] <= trainer.loop.env_steps]
            # A sweep's run stays the sweep's.
            if run.info()["experiment"] is None:
                trainer._run_id = run.info()["run_id"]
        return trainer

    def train(self, env_steps: int | None = None, progress: bool = True) -> pd.DataFrame:
        """Take `env_steps` more steps, in whole iterations, and return the evaluations so far.

        By default, the run goes on to `total_steps`, or else for 100,000 steps.
        """
        loop = self.loop
        last = self._last_step(env_steps)
        bar = tqdm(
            desc=loop.method.name,
            initial=loop.env_steps,
            total=last,
            unit=" steps",
            disable=not progress,
        )
        with bar, self._threads():
            self._evaluate(bar)
            while loop.env_steps < last:
                self._iterate(bar)
                interval = loop.settings[EvaluationOptions].evaluation_interval
                if loop.env_steps >= last or (interval and loop.iteration % interval == 0):
                    self._evaluate(bar)
        return self.results

    @property
    def results(self) -> pd.DataFrame:
        """The evaluations so far, as `load_results` would give them."""
        return join_results(*self._tables())

    @property
    def policy(self) -> Policy:
        """As it is now. Later training leaves it unchanged."""
        self._prepare()
        return Policy(self.loop.outcome.policy(), self.loop.settings[RunOptions].seed)

    @property
    def reward(self) -> Reward:
        """What `load_reward` would give after `save`."""
        self._prepare()
        loop, method = self.loop, self.loop.method
        if not self._reward or self._reward[0] != loop.env_steps:
            with self._threads():
                trained = loop.trained()
                found = method.reusable_rewards(trained) or method.own_rewards(trained)
            if not found:
                raise InputError(f"{method.name} learns no reward.")
            self._reward = loop.env_steps, found[0]
        return self._reward[1]

    def plot(self) -> "Figure":
        """The learning curve, beside the expert's and cloning's levels."""
        from rairl_ray.analysis.figures import learning_curves
        from rairl_ray.analysis.tables import final_results

        runs, rows = self._tables()
        return learning_curves(final_results(runs, rows), rows)

    def save(self, path: PathLike) -> Path:
        """Write a run folder, which every command and loader opens. Only its own is added to."""
        self._prepare()
        loop, run = self.loop, RunFolder(Path(path).expanduser().absolute())
        if run.path.exists() and not self._may_write(run):
            raise InputError(f"{run.path} holds other files, or later ones. Name a new folder.")
        run.update_info(**self._info())
        inputs = {"demos": run.path / "demos.safetensors"} if loop.problem.demos else {}
        if loop.problem.demos and not inputs["demos"].exists():
            loop.problem.demos.write(inputs["demos"])
        if loop.env_steps not in run.checkpoints():
            with self._threads(), atomically(run.checkpoint_path(loop.env_steps)) as folder:
                checkpoints.writer(loop, inputs)(0, folder)
        run.write_rows(self._rows)
        return run.path

    def close(self) -> None:
        self.loop.close()
        for sampler in vars(self).pop("_samplers", ()):
            sampler.close()

    def _last_step(self, env_steps: int | None) -> int:
        loop = self.loop
        if not loop.method.iterates:
            return 0
        if env_steps is None:
            return loop.settings[LoopOptions].total_steps or loop.env_steps + _DEFAULT_STEPS
        return loop.env_steps + parse(_Length, {"env_steps": env_steps}).env_steps

    def _iterate(self, bar: Any) -> None:
        loop = self.loop
        last = loop.env_steps + loop.settings[LoopOptions].min_sample_timesteps_per_iteration
        with loop.iterating():
            while loop.env_steps < last:
                loop.learn(loop.sample(self._sample))
                bar.update(min(loop.env_steps, bar.total) - bar.n)

    def _sample(
        self, policy: PackPolicy, steps: int, position: int, episodes: Mapping[int, OpenEpisodes]
    ) -> Sequence[Sampled]:
        return [sampler.serve(policy, steps, position, episodes) for sampler in self._samplers]

    @cached_property
    def _samplers(self) -> list[Sampler]:
        """Rollout workers take turns here, with the streams that they would have on Ray."""
        options, make_env = self.loop.settings[LoopOptions], self.loop.problem.facts.make
        assert make_env
        seeds = [self.loop.settings[RunOptions].seed]
        runners = range(1, options.num_env_runners + 1) or [0]
        return [Sampler(make_env, seeds, options.num_envs_per_env_runner, n) for n in runners]

    def _prepare(self) -> None:
        with self._threads():
            self.loop.prepare()
        if not self._rows:
            self._rows.append(self.loop.latest[0])

    def _evaluate(self, bar: Any) -> None:
        (row,) = self.loop.evaluate()
        if not self._rows or self._rows[-1]["env_steps"] < row["env_steps"]:
            self._rows.append(row)
        shown = {key: row[key] for key in _SHOWN if row.get(key) is not None}
        bar.set_postfix(shown or {"return": row["eval_return"]})

    def _threads(self) -> Any:
        return threads(self.loop.settings[RunOptions].num_cpus_for_main_process)

    def _info(self) -> dict[str, Any]:
        loop, config = self.loop, self.loop.settings.flat()
        info = describe_run(loop.method.name, loop.problem.facts.name, loop.env_config, config)
        identity = {key: info["config"][key] for key in loop.given}
        return info | {
            "run_id": self._run_id,
            "experiment": None,
            "identity": identity,
            "status": "finished",
        }

    def _tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        self._prepare()
        return tabulate([self._info()], [self._rows])

    def _may_write(self, run: RunFolder) -> bool:
        if not run.exists():
            return run.path.is_dir() and not any(run.path.iterdir())
        ours = run.info()["run_id"] == self._run_id
        return ours and max(run.checkpoints(), default=0) <= self.loop.env_steps
