"""One pack as a Tune trial. It writes its members' rows and checkpoints, and resumes from them."""

import gc
import time
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray
from ray import tune

from rairl_ray.demos.reading import Reading
from rairl_ray.errors import InputError, RairlError, RunnerLostError, describe
from rairl_ray.experiments.experiment import Checkpoints
from rairl_ray.experiments.folder import MANIFEST, ExperimentFolder
from rairl_ray.experiments.stopping import Stop, planned_steps, reached
from rairl_ray.files import atomically, read_json
from rairl_ray.imports import collector_paused
from rairl_ray.settings import MEMBER_KEYS

if TYPE_CHECKING:
    from rairl_ray.rllib.checkpointing import CheckpointedAlgorithm

_USUAL_FREQUENCY, _MAX_SAVING_SHARE = 10, 0.05


@dataclass(frozen=True)
class Job:
    folder: Path
    run_ids: list[str]
    # These three can hold code, so they come from the config file and never from stored data.
    env: Any
    env_config: dict[str, Any]
    overrides: dict[str, Any]
    stop: Stop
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
            failures = dict.fromkeys(self._job.run_ids, describe(error)) | known
            return {"done": True, "failures": failures, "traceback": trace}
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
            algorithm.prepare()
        else:
            algorithm = self._algorithm
            train_return = algorithm.train()["env_runners"]["episode_return_mean"]
        measures = algorithm.latest[0] | {
            "env_steps": algorithm.env_steps,
            "training_iteration": algorithm.iteration,
            "time_total_s": algorithm.seconds,
            "cpu_seconds": algorithm.cpu_seconds,
            "train_return": train_return,
        }
        done = reached(self._job.stop, measures) or not algorithm.config.method.interacts
        if done:
            algorithm.evaluate()
        if algorithm.latest[0]["env_steps"] > self._logged_at:
            self._logged_at = algorithm.latest[0]["env_steps"]
            for member in self._living():
                self._runs[member].append_row(algorithm.latest[member])
        self._broken = False
        if done or not algorithm.iteration or self._is_checkpoint_due(algorithm.iteration):
            self._save()
        return {key: value for key, value in measures.items() if value is not None} | {
            "done": done,
            # Tune also sets "done" when a scheduler ends the trial early.
            "reached_stop": done,
            "rows": {self._job.run_ids[m]: algorithm.latest[m] for m in self._living()},
            "failures": self._failures(),
            "notice": algorithm.pack.notice,
        }

    def _start(self) -> "CheckpointedAlgorithm":
        job = self._job
        if not (job.folder / MANIFEST).exists():
            node = ray.util.get_node_ip_address()
            raise InputError(f"Node {node} does not see {job.folder}. Use storage that all share.")
        with collector_paused():
            from rairl_ray.rllib.algorithms import ALGORITHMS
            from rairl_ray.storage.checkpoint import Checkpoint

            gc.freeze()

        infos = [run.info() for run in self._runs]
        self._inputs = {key: job.folder / name for key, name in infos[0]["inputs"].items()}
        settings = {k: v for k, v in infos[0]["config"].items() if k not in Reading.model_fields}
        if "total_steps" in settings:
            iteration = settings["min_sample_timesteps_per_iteration"]
            settings["total_steps"] = settings["total_steps"] or planned_steps(job.stop, iteration)
        config = ALGORITHMS[infos[0]["algo"]].get_default_config()
        config.update_from_dict(settings | self._inputs | job.overrides)
        config.environment(job.env, env_config=job.env_config)
        config.members = [{k: v for k, v in i["config"].items() if k in MEMBER_KEYS} for i in infos]
        config.import_paths = [str(job.folder / "inputs" / "code")]
        algorithm: CheckpointedAlgorithm = config.build_algo()

        self._saved_at, paths = self._newest_checkpoints()
        if paths or job.restore:
            algorithm.load_checkpoints([Checkpoint.read(path) for path in paths or [job.restore]])
        for member in set(range(len(self._runs))) - set(algorithm.pack.failures):
            self._runs[member].rewind(self._saved_at)
        self._logged_at = algorithm.latest[0]["env_steps"] if paths else -1
        return algorithm

    def _newest_checkpoints(self) -> tuple[int, list[Any]]:
        """The last step that every living member saved. A failed member borrows another's."""
        saved = [run.checkpoints() for run in self._runs]
        for steps in sorted({steps for own in saved for steps in own}, reverse=True):
            some = next(own[steps] for own in saved if steps in own)
            failed = read_json(some / "state.json")["learner"]["failures"]
            if all(steps in own or str(member) in failed for member, own in enumerate(saved)):
                return steps, [own.get(steps, some) for own in saved]
        return -1, []

    def _is_checkpoint_due(self, iteration: int) -> bool:
        frequency = self._job.checkpoints.checkpoint_frequency
        if frequency is None:
            # Each checkpoint holds the whole replay, so a fixed interval costs more and more.
            return iteration % _USUAL_FREQUENCY == 0 and time.monotonic() >= self._rested_at
        return frequency > 0 and iteration % frequency == 0

    def _save(self) -> None:
        algorithm = self._algorithm
        if algorithm is None or self._broken or algorithm.env_steps == self._saved_at:
            return
        started = time.monotonic()
        reusable = algorithm.reusable_rewards()
        for member in self._living():
            with atomically(self._runs[member].checkpoint_path(algorithm.env_steps)) as folder:
                algorithm.write_checkpoint(member, folder, self._inputs, reusable[member])
        self._saved_at = algorithm.env_steps
        self._rested_at = started + (time.monotonic() - started) / _MAX_SAVING_SHARE
        # Only now has every member a newer checkpoint to go back to.
        for member in self._living():
            self._runs[member].prune(self._job.checkpoints.num_to_keep)

    def _living(self) -> list[int]:
        return [m for m, name in enumerate(self._job.run_ids) if name not in self._failures()]

    def _failures(self) -> dict[str, str]:
        assert self._algorithm
        failures = self._algorithm.pack.failures
        return {self._job.run_ids[m]: f"Training diverged: {why}." for m, why in failures.items()}
