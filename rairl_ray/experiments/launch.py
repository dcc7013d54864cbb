"""Running an experiment from its checks to its closing words."""

import errno
import logging
import os
import shutil
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal
from unittest.mock import patch

import ray
from ray import tune
from ray._private import services

from rairl_ray.errors import RairlError, describe
from rairl_ray.experiments import nodes, summary
from rairl_ray.experiments.experiment import Experiment
from rairl_ray.experiments.folder import ExperimentFolder
from rairl_ray.experiments.progress import Progress
from rairl_ray.experiments.sweep import Resources, Sweep
from rairl_ray.experiments.trial import PackTrial
from rairl_ray.experiments.wandb_logging import WandbLogger
from rairl_ray.redaction import redacted_text
from rairl_ray.rllib.local_ray import local_cpus, start_ray

_ATTEMPTS_AFTER_A_CRASH = 3
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_TUNE_ENVIRONMENT = {
    # The newer reporter prints even at verbosity 0.
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # A failed run's last result has no metrics.
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
}


@dataclass(frozen=True)
class Launch:
    """`resume` continues the same "runs" up to any stop, or the very same "sweep"."""

    resume: Literal["runs", "sweep"] | None = None
    dry_run: bool = False
    address: str | None = None
    num_cpus: int | None = None
    num_gpus: int | None = None
    workers: int = 0
    # What an autoscaler may grow the cluster to.
    most_resources: Resources | None = None
    wait_seconds: float = 900
    verbosity: int = 0


def launch(experiments: list[Experiment], how: Launch) -> list[ExperimentFolder]:
    """Check every experiment, then train them in turn. Raises if any run fails."""
    sweeps = [Sweep(experiment, how.resume) for experiment in experiments]
    for sweep in sweeps:
        for line in summary.describe_demos(sweep.runs):
            print(line, flush=True)
    cpus = how.num_cpus or local_cpus()
    if how.dry_run and not how.address:
        for sweep in sweeps:
            print(*sweep.describe({"CPU": cpus, "GPU": how.num_gpus or 0}, True), sep="\n")
        return []
    needed = max(sum(bundle["CPU"] for bundle in b) for sweep in sweeps for b in sweep.bundles())
    with _ray(how, how.num_cpus or local_cpus(needed)):
        nodes.wait_for_workers(how.workers, how.wait_seconds)
        asked = {"CPU": how.num_cpus or 0, "GPU": how.num_gpus or 0} if how.address else {}
        folders = []
        for sweep in sweeps:
            resources = nodes.capacity(how.most_resources or asked)
            for bundles in sweep.bundles():
                nodes.check_fits(bundles, resources)
            nodes.check_shared(sweep.experiment.storage)
            print(*sweep.describe(resources, how.dry_run), sep="\n", flush=True)
            if not how.dry_run:
                folders.append(_train(sweep, how, resources))
    _raise_failures(folders)
    return folders


def _train(sweep: Sweep, how: Launch, resources: Resources) -> ExperimentFolder:
    folder = sweep.open_folder()
    with folder.locked():
        queue, trials, steps = sweep.queue(folder, resources)
        wandb = WandbLogger(folder, sweep.experiment.wandb)
        progress, cause = Progress(folder, steps, wandb), None
        try:
            with _interruptible(progress):
                if trials:
                    with folder.room_kept():
                        _run_tune(sweep, folder, queue, trials, progress, how, resources)
        except Exception as error:
            cause = redacted_text(describe(_write_error(error) or error))
            if _write_error(error):
                raise RairlError(f"Cannot write to {folder.path}. {cause}") from error
            raise
        finally:
            shutil.rmtree(folder.path / ".tune", ignore_errors=True)
            progress.close(cause)
            wandb.close()
    print(*summary.describe_outcome(folder, wandb.mode), sep="\n", flush=True)
    if progress.interrupted:
        again = "Run the same command again" if how.resume == "sweep" else "Add --resume"
        print(f"Interrupted, with a checkpoint saved. {again} to continue.")
        raise KeyboardInterrupt
    return folder


def _run_tune(
    sweep: Sweep,
    folder: ExperimentFolder,
    queue: Any,
    trials: int,
    progress: Progress,
    how: Launch,
    resources: Resources,
) -> None:
    class OnInterrupt(tune.Stopper):
        def __call__(self, trial_id: str, result: Any) -> bool:
            return False

        def stop_all(self) -> bool:
            return progress.interrupted

    os.environ.update(_TUNE_ENVIRONMENT)
    at_once, verbosity = sweep.slots(resources), how.verbosity
    # With a searcher, Tune would start one trial at a time, and the autoscaler see no demand.
    os.environ.setdefault("TUNE_MAX_PENDING_TRIALS_PG", str(max(16, at_once)))
    logging.getLogger("ray.tune").setLevel(logging.INFO if verbosity else logging.CRITICAL)
    with warnings.catch_warnings(action="default" if verbosity else "ignore"):
        tune.run(
            PackTrial,
            name=".tune",
            storage_path=str(folder.path),
            search_alg=queue,
            num_samples=trials,
            max_concurrent_trials=at_once if sweep.adaptive else None,
            scheduler=sweep.scheduler,
            stop=OnInterrupt(),
            callbacks=[progress],
            max_failures=_ATTEMPTS_AFTER_A_CRASH,
            raise_on_failed_trial=False,
            trial_dirname_creator=lambda trial: str(trial.trial_id),
            verbose=min(verbosity, 2),
        )


def _write_error(error: BaseException | None) -> BaseException | None:
    """The disk's own error, which Tune wraps in others."""
    while error and not (isinstance(error, OSError) and error.errno in _NO_ROOM):
        error = error.__cause__ or error.__context__
    return error


@contextmanager
def _ray(how: Launch, num_cpus: int) -> Iterator[None]:
    already_running = ray.is_initialized()
    # A signal to the command's process group must leave Ray alive, for the trials to save.
    # Ray's processes still end with this one, through the kernel's parent-death signal.
    apart = partial(services.ConsolePopen, start_new_session=True)
    with patch.object(services, "ConsolePopen", apart):
        start_ray(how.address, num_cpus, how.num_gpus, verbose=how.verbosity > 0)
    try:
        yield
    finally:
        if not already_running:
            ray.shutdown()


@contextmanager
def _interruptible(progress: Progress) -> Iterator[None]:
    """The first Ctrl-C lets each trial finish its iteration and save. A second does not wait."""

    def handle(number: int, frame: Any) -> None:
        if progress.interrupted:
            raise KeyboardInterrupt
        progress.interrupted = True
        os.write(2, b"\nSaving a checkpoint. Press Ctrl-C again to quit without it.\n")

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _raise_failures(folders: list[ExperimentFolder]) -> None:
    lines = []
    for run in (run for folder in folders for run in folder.runs()):
        info = run.info()
        if info["status"] in ("finished", "stopped"):
            continue
        lines.append(f"{run.path.name} failed. {info.get('cause') or 'It did not finish.'}")
        if info.get("traceback"):
            lines.append(f"  The traceback is in {run.path / 'run.json'}.")
        if kept := run.checkpoints():
            lines.append(f"  Its last good checkpoint is {kept[max(kept)]}.")
    if lines:
        raise RairlError("\n".join(lines))
