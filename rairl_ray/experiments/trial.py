"""One pack as a Tune trial. It writes its members' rows and checkpoints, and resumes from them."""

import gc
import math
import time
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray
from ray import tune

from rairl_ray.demos.reading import Reading
from rairl_ray.envs.make import PreparedEnv
from rairl_ray.errors import InputError, RairlError, RunnerLostError, describe
from rairl_ray.experiments.experiment import Checkpoints
from rairl_ray.experiments.folder import ExperimentFolder
from rairl_ray.experiments.nodes import call_on_trials_other_nodes
from rairl_ray.experiments.workplace import Workplace
from rairl_ray.files import atomically
from rairl_ray.imports import collector_paused
from rairl_ray.methods import MEMBER_KEYS
from rairl_ray.redaction import redacted_text
from rairl_ray.stopping import Stop, planned_steps, reached, unmeasured
from rairl_ray.storage.run_folder import MANIFEST, shared_checkpoints

if TYPE_CHECKING:
    from rairl_ray.rllib.checkpointing import CheckpointedAlgorithm

_USUAL_FREQUENCY, _MAX_SAVING_SHARE = 10, 0.05


@dataclass(frozen=True)
class Job:
    folder: Path
    run_ids: list[str]
    workplace: Workplace
    # The env, its env_config and RLlib's settings. They can hold code and secrets, so they come
    # from the config file through Ray's memory: Tune writes a job itself to disk.
    given: "ray.ObjectRef[tuple[Any, dict[str, Any], dict[str, Any]]]"
    stop: Stop
    ranked_by: str | None
    checkpoints: Checkpoints
    restore: Path | None
    bundles: list[dict[str, float]]

    def __repr__(self) -> str:
        return self.run_ids[0]


class PackTrial(tune.Trainable):
    """Imports RLlib and torch only once it runs, which keeps the driver small."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory(config["job"].bundles)

    def setup(self, config: dict[str, Any]) -> None:
        self._job: Job = config["job"]
        self._runs = [ExperimentFolder(self._job.folder).run(name) for name in self._job.run_ids]
        self._algorithm: CheckpointedAlgorithm | None = None
        self._saved_at = self._logged_at = -1
        self._rested_at = 0.0
        self._broken = False

    def step(self) -> dict[str, Any]:
        # Until the step is through, the state may be half updated and must not be saved.
        self._broken = True
        try:
            result = self._advance()
        except (RunnerLostError, ray.exceptions.RayError):
            raise
        except Exception as error:
            trace = None if isinstance(error, RairlError | OSError) else traceback.format_exc()
            known = self._failures() if self._algorithm else {}
            failures = dict.fromkeys(self._job.run_ids, redacted_text(describe(error))) | known
            return {"done": True, "failures": failures, "traceback": trace and redacted_text(trace)}
        self._broken = False
        return result

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        """A scheduler pauses this trial. Its state goes where it always goes."""
        self._save()

    def load_checkpoint(self, checkpoint: Any) -> None:
        """The first step finds the newest checkpoint."""

    def cleanup(self) -> None:
        if self._algorithm:
            self._save()
            self._algorithm.stop()

    def _advance(self) -> dict[str, Any]:
        train_return = None
        if self._algorithm is None:
            algorithm = self._algorithm = self._start()
            algorithm.loop.prepare()
        else:
            algorithm = self._algorithm
            train_return = algorithm.train()["env_runners"]["episode_return_mean"]
        loop = algorithm.loop
        measures = loop.latest[0] | {
            "env_steps": loop.env_steps,
            "training_iteration": loop.iteration,
            "time_total_s": loop.seconds,
            "cpu_seconds": loop.cpu_seconds,
            "train_return": train_return,
        }
        done = reached(self._job.stop, measures) or not loop.method.iterates
        if done:
            algorithm.evaluate()
        stuck = None if done else unmeasured(self._job.stop, self._job.ranked_by, measures)
        if loop.latest[0]["env_steps"] > self._logged_at:
            self._logged_at = loop.latest[0]["env_steps"]
            for member in self._living():
                self._runs[member].append_row(loop.latest[member])
        self._broken = False
        if done or stuck or not loop.iteration or self._is_checkpoint_due(loop.iteration):
            self._save()
        failures = dict.fromkeys(self._job.run_ids if stuck else (), stuck)
        # Only at the end: imitation trains the same whatever the environment's reward is.
        failures |= self._without_a_return() if done or stuck else {}
        rows = {self._job.run_ids[m]: loop.latest[m] for m in self._living()}
        return {key: value for key, value in measures.items() if value is not None} | {
            "done": done or bool(stuck),
            # Tune also sets "done" when a scheduler ends the trial early.
            "reached_stop": done,
            "rows": {run_id: row for run_id, row in rows.items() if run_id not in failures},
            "failures": failures | self._failures(),
            "notice": loop.pack.notice,
        }

    def _start(self) -> "CheckpointedAlgorithm":
        job = self._job
        if not (job.folder / MANIFEST).exists():
            node = ray.util.get_node_ip_address()
            raise InputError(f"Node {node} does not see {job.folder}. Use storage that all share.")
        job.workplace.enter()
        if job.workplace.files:
            # RLlib would hide why a rollout worker cannot make its environment.
            call_on_trials_other_nodes(job.workplace.enter)
        with collector_paused():
            from rairl_ray.rllib.algorithms import ALGORITHMS
            from rairl_ray.storage.checkpoint import Checkpoint

            gc.freeze()

        env, env_config, overrides = ray.get(job.given)
        infos = [run.info() for run in self._runs]
        self._inputs = {key: job.folder / name for key, name in infos[0]["inputs"].items()}
        settings = {k: v for k, v in infos[0]["config"].items() if k not in Reading.model_fields}
        if "total_steps" in settings:
            iteration = settings["min_sample_timesteps_per_iteration"]
            settings["total_steps"] = settings["total_steps"] or planned_steps(job.stop, iteration)
        config = ALGORITHMS[infos[0]["algo"]].get_default_config()
        config.update_from_dict(settings | self._inputs | overrides)
        config.environment(env and PreparedEnv(env, job.workplace.enter), env_config=env_config)
        config.members = [{k: v for k, v in i["config"].items() if k in MEMBER_KEYS} for i in infos]
        config.import_paths = job.workplace.import_paths
        algorithm: CheckpointedAlgorithm = config.build_algo()

        self._saved_at, paths = shared_checkpoints(self._runs)
        if not paths and any(any(run.checkpoints()) for run in self._runs):
            raise InputError("A member of its pack has lost its checkpoints. Resume to go on.")
        if sources := paths or ([job.restore] if job.restore else []):
            algorithm.load_checkpoints(list(map(Checkpoint.read, sources)), as_new_run=not paths)
        for member in set(range(len(self._runs))) - set(algorithm.loop.pack.failures):
            self._runs[member].rewind(self._saved_at)
        self._logged_at = algorithm.loop.latest[0]["env_steps"] if paths else -1
        return algorithm

    def _is_checkpoint_due(self, iteration: int) -> bool:
        frequency = self._job.checkpoints.checkpoint_frequency
        if frequency is None:
            # Each checkpoint holds the whole replay, so a fixed interval costs more and more.
            return iteration % _USUAL_FREQUENCY == 0 and time.monotonic() >= self._rested_at
        return frequency > 0 and iteration % frequency == 0

    def _save(self) -> None:
        algorithm = self._algorithm
        if algorithm is None or self._broken or algorithm.loop.env_steps == self._saved_at:
            return
        started = time.monotonic()
        write = algorithm.checkpoint_writer(self._inputs)
        for member in self._living():
            with atomically(self._runs[member].checkpoint_path(algorithm.loop.env_steps)) as folder:
                write(member, folder)
        self._saved_at = algorithm.loop.env_steps
        self._rested_at = started + (time.monotonic() - started) / _MAX_SAVING_SHARE
        # Only now has every member a newer checkpoint to go back to.
        for member in self._living():
            self._runs[member].prune(self._job.checkpoints.num_to_keep)

    def _living(self) -> list[int]:
        return [m for m, name in enumerate(self._job.run_ids) if name not in self._failures()]

    def _without_a_return(self) -> dict[str, str]:
        assert self._algorithm
        returns = (row.get("eval_return") for row in self._algorithm.loop.latest)
        return {
            run_id: f"Its return is {value}: the environment gives rewards that are not finite."
            for run_id, value in zip(self._job.run_ids, returns, strict=True)
            if value is not None and not math.isfinite(value)
        }

    def _failures(self) -> dict[str, str]:
        assert self._algorithm
        failures = self._algorithm.loop.pack.failures
        return {self._job.run_ids[m]: f"Training diverged: {why}." for m, why in failures.items()}
