"""One W&B run for each member, fed from its rows of results by a thread of the driver.

The rows on disk are the truth. An online run goes on from the last step that the server has; an
offline run is written afresh, so no crash leaves a gap or a step twice.
"""

import json
import logging
import os
import queue
import shutil
import threading
from typing import Any

from rairl_ray.errors import RairlError, describe
from rairl_ray.experiments.experiment import Wandb
from rairl_ray.experiments.folder import ExperimentFolder
from rairl_ray.redaction import redacted
from rairl_ray.storage.run_folder import RunFolder

logger = logging.getLogger(__name__)

_INIT_SECONDS, _FINISH_SECONDS, _PAUSE_SECONDS = 15, 60, 30
_ENDED = ("finished", "stopped", "failed")


def connect() -> str:
    """Start W&B's client. It is "online" if it has a key, and was not turned offline or off."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    # Otherwise `login` asks the server for the user's name, only to print it.
    mode = wandb.setup(wandb.Settings(show_info=False, x_disable_viewer=True)).settings.mode
    if mode == "disabled":
        return mode
    online = mode not in ("offline", "dryrun") and wandb.login(prompt=False, verify=False)
    return "online" if online else "offline"


class WandbLogger:
    def __init__(self, folder: ExperimentFolder, options: Wandb) -> None:
        self._folder, self._options = folder, options
        # Unknown until there is something to log.
        self.mode = ""
        self._connected = self._gave_up = False
        self._open: dict[str, tuple[Any, int]] = {}
        self._done: set[str] = set()
        # After a failure W&B's service holds on to the run's id, until it is started again.
        self._held: set[str] = set()
        self._closing = threading.Event()
        self._queue: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def update(self, run_id: str) -> None:
        """Log the run's new rows soon. This never blocks."""
        self._queue.put(run_id)

    def close(self) -> None:
        self._closing.set()
        self._queue.put(None)
        # Give up only when nothing moves.
        done = -1
        while self._thread.is_alive() and done < len(self._done):
            done = len(self._done)
            self._thread.join(3 * _FINISH_SECONDS)
        if self._thread.is_alive():
            logger.warning("W&B does not answer. Run the command again to log the rest.")

    def _serve(self) -> None:
        self._follow()
        # Open runs go first, since only then can the service start again.
        for run_id in [*self._open, *(run.path.name for run in self._folder.runs())]:
            try:
                self._finish(run_id)
            except Exception as error:
                logger.warning("Cannot log %s to W&B. %s", run_id, describe(error))
            self._open.pop(run_id, None)
            self._done.add(run_id)
        if self.mode:
            self._disconnect()

    def _follow(self) -> None:
        """While training goes on, a failure costs nothing: the rows wait on disk."""
        warned = False
        while (run_id := self._queue.get()) and not self._closing.is_set():
            try:
                self._log(run_id, last=False)
            except Exception as error:
                if not warned:
                    logger.warning("Logging to W&B failed, and is tried again. %s", describe(error))
                warned = True
                self._open.pop(run_id, None)
                self._held.add(run_id)
                self._closing.wait(_PAUSE_SECONDS)

    def _finish(self, run_id: str) -> None:
        try:
            self._log(run_id, last=True)
        except Exception as error:
            if self.mode == "offline" or isinstance(error, RairlError):
                raise
            logger.warning("Logging to W&B failed, so the rest goes offline. %s", describe(error))
            self.mode, self._gave_up = "offline", True
            self._disconnect()
            self._log(run_id, last=True)

    def _disconnect(self) -> None:
        import wandb

        self._connected = False
        self._open.clear()
        self._held.clear()
        wandb.teardown()

    def _log(self, run_id: str, last: bool) -> None:
        if self._held and not self._open:
            self._disconnect()
        if self.mode == "disabled" or run_id in self._done or run_id in self._held:
            return
        folder = self._folder.run(run_id)
        # The status is read first: once it has ended, the rows are complete.
        info, rows = folder.info(), folder.rows()
        marker = folder.path / "wandb" / f"complete-{rows[-1]['env_steps'] if rows else ''}"
        if run_id not in self._open:
            if not rows or marker.exists():
                return
            if not (self._connected or self._gave_up):
                self.mode, self._connected = connect(), True
            if self.mode == "disabled":
                return
            self._open[run_id] = self._start(folder, info)
        run, next_step = self._open[run_id]
        for row in rows:
            if row["env_steps"] >= next_step:
                known = {key: value for key, value in row.items() if value is not None}
                run.log(known, step=row["env_steps"], commit=True)
                next_step = row["env_steps"] + 1
        self._open[run_id] = run, next_step
        if last or info["status"] in ("finished", "failed"):
            # Not the cause of a failure: an error's text can quote anything.
            run.summary["status"] = info["status"]
            if info["status"] in _ENDED:
                _log_models(run, folder)
                _log_explanation(run, folder)
            run.finish(exit_code=int(info["status"] == "failed"))
            # What was meant to go online does so when the command runs again.
            if info["status"] in _ENDED and not self._gave_up:
                marker.touch()
            del self._open[run_id]
            self._done.add(run_id)

    def _start(self, folder: RunFolder, info: dict[str, Any]) -> tuple[Any, int]:
        """The W&B run, and the first step that it lacks."""
        import wandb

        stale = list(folder.path.glob("wandb/offline-run-*"))
        manifest = self._folder.manifest()
        prefix = f"{self._options.name}_" if self._options.name else ""
        alone = prefix and sum(map(len, manifest["packs"])) == 1
        config = {key: info[key] for key in ("algo", "env", "env_config")} | info["config"]
        run = wandb.init(
            project=self._options.project,
            entity=self._options.entity,
            id=manifest["id"] + info["run_id"].rsplit("_", 1)[1],
            name=self._options.name if alone else prefix + info["run_id"],
            group=self._folder.path.name,
            job_type=info["algo"],
            config=redacted(config),
            dir=folder.path,
            mode="online" if self.mode == "online" else "offline",
            resume="allow" if self.mode == "online" else None,
            reinit="create_new",
            # The driver's console, machine and packages say nothing about a member.
            settings=wandb.Settings(
                silent=True,
                console="off",
                init_timeout=_INIT_SECONDS,
                finish_timeout=_FINISH_SECONDS,
                finish_timeout_raises=True,
                host="",
                program="rairl",
                disable_git=True,
                save_code=False,
                symlink=False,
                x_disable_stats=True,
                x_disable_meta=True,
                x_save_requirements=False,
            ),
        )
        for path in stale:
            shutil.rmtree(path)
        run.define_metric("env_steps")
        run.define_metric("*", step_metric="env_steps")
        # Not `run.step`, which for a resumed run is 0 until its first `log`.
        return run, run.summary.get("_step", -1) + 1


def _log_models(run: Any, folder: RunFolder) -> None:
    import wandb

    for checkpoint in list(folder.checkpoints().values())[-1:]:
        for kind in ("policy", "reward"):
            if files := sorted(checkpoint.glob(f"{kind}.*")):
                artifact = wandb.Artifact(f"{kind}-{run.id}", type=kind)
                for file in files:
                    if file.suffix == ".json":
                        # It names the task, which older releases stored with its secrets.
                        described = redacted(json.loads(file.read_bytes()))
                        file = folder.path / "wandb" / file.name
                        file.write_text(json.dumps(described), encoding="utf-8")
                    artifact.add_file(str(file), policy="immutable", skip_cache=True)
                run.log_artifact(artifact)


def _log_explanation(run: Any, folder: RunFolder) -> None:
    import wandb

    from rairl_ray.analysis import explanation

    if model := explanation.latest_model(folder):
        run.summary["reward_explanation"] = " ".join(explanation.sentences(model))
        if model.terms:
            explanation.write_figure(model, picture := folder.path / "wandb" / "reward_terms.png")
            run.summary["reward_terms"] = wandb.Image(str(picture))
