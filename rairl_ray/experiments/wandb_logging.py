"""One W&B run for each member, fed from its rows of results by a thread of the driver.

The rows on disk are the truth. An online run goes on from the last step that the server has; an
offline run is written afresh, so no crash leaves a gap or a step twice.
"""

import logging
import netrc
import os
import queue
import shutil
import threading
from typing import Any
from urllib.parse import urlparse

from rairl_ray.errors import describe
from rairl_ray.experiments.experiment import Wandb
from rairl_ray.experiments.folder import ExperimentFolder
from rairl_ray.storage.run_folder import RunFolder

logger = logging.getLogger(__name__)

_INIT_SECONDS, _FINISH_SECONDS = 15, 60
_ENDED = ("finished", "stopped", "failed")


class WandbLogger:
    def __init__(self, folder: ExperimentFolder, options: Wandb) -> None:
        self._folder, self._options = folder, options
        self.mode = os.environ.get("WANDB_MODE") or "online"
        if self.mode == "online" and not has_api_key():
            self.mode = "offline"
        self._open: dict[str, tuple[Any, int]] = {}
        self._closed: set[str] = set()
        self._closing = False
        self._queue: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def update(self, run_id: str) -> None:
        """Log the run's new rows soon. This never blocks."""
        self._queue.put(run_id)

    def close(self) -> None:
        self._closing = True
        self._queue.put(None)
        # Give up only when nothing moves.
        closed = -1
        while self._thread.is_alive() and closed < len(self._closed):
            closed = len(self._closed)
            self._thread.join(_FINISH_SECONDS)
        if self._thread.is_alive():
            logger.warning("W&B does not answer. Upload the rest later with 'wandb sync'.")

    def _serve(self) -> None:
        while (run_id := self._queue.get()) and not self._closing:
            self._guarded(run_id, last=False)
        for run_id in [*self._open, *(run.path.name for run in self._folder.runs())]:
            self._guarded(run_id, last=True)
        if self._closed and self.mode != "disabled":
            import wandb

            wandb.teardown()

    def _guarded(self, run_id: str, last: bool) -> None:
        if self.mode == "disabled" or run_id in self._closed:
            return
        try:
            self._log(run_id, last)
        except Exception as error:
            self._closed.add(run_id)
            logger.warning("Cannot log %s to W&B. %s", run_id, describe(error))

    def _log(self, run_id: str, last: bool) -> None:
        folder = self._folder.run(run_id)
        # The status is read first: once it has ended, the rows are complete.
        info, rows = folder.info(), folder.rows()
        ending = last or info["status"] in ("finished", "failed")
        marker = folder.path / "wandb" / f"complete-{rows[-1]['env_steps'] if rows else ''}"
        if run_id not in self._open and (not rows or marker.exists()):
            return
        opened = self._open.get(run_id) or self._start(folder, info)
        if opened is None:
            return
        run, next_step = opened
        for row in rows:
            if row["env_steps"] >= next_step:
                known = {key: value for key, value in row.items() if value is not None}
                run.log(known, step=row["env_steps"], commit=True)
                next_step = row["env_steps"] + 1
        self._open[run_id] = run, next_step
        if ending:
            run.summary.update({"status": info["status"], "cause": info.get("cause")})
            if info["status"] in _ENDED:
                _log_models(run, folder)
            run.finish(exit_code=int(info["status"] == "failed"))
            if info["status"] in _ENDED:
                marker.touch()
            del self._open[run_id]
            self._closed.add(run_id)

    def _start(self, folder: RunFolder, info: dict[str, Any]) -> tuple[Any, int] | None:
        """None while W&B is out and other runs are still online: the rows can wait on disk."""
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        for stale in folder.path.glob("wandb/offline-run-*"):
            shutil.rmtree(stale)
        try:
            run = self._init(wandb, folder, info)
        except wandb.Error as error:
            if self.mode == "offline":
                raise
            if self._open:
                return None
            logger.warning("W&B is not reachable, so logging goes on offline. %s", describe(error))
            self.mode = "offline"
            # W&B's service still holds the run's id from the failed start.
            wandb.teardown()
            run = self._init(wandb, folder, info)
        run.define_metric("env_steps")
        run.define_metric("*", step_metric="env_steps")
        return run, run.step

    def _init(self, wandb: Any, folder: RunFolder, info: dict[str, Any]) -> Any:
        manifest = self._folder.manifest()
        prefix = f"{self._options.name}_" if self._options.name else ""
        alone = prefix and sum(map(len, manifest["packs"])) == 1
        return wandb.init(
            project=self._options.project,
            entity=self._options.entity,
            id=manifest["id"] + info["run_id"].rsplit("_", 1)[1],
            name=self._options.name if alone else prefix + info["run_id"],
            group=self._folder.path.name,
            job_type=info["algo"],
            config={key: info[key] for key in ("algo", "env", "env_config")} | info["config"],
            dir=folder.path,
            mode=self.mode,
            resume="allow" if self.mode == "online" else None,
            reinit="create_new",
            # The driver's console, machine and packages say nothing about a member.
            settings=wandb.Settings(
                silent=True,
                console="off",
                init_timeout=_INIT_SECONDS,
                disable_git=True,
                save_code=False,
                symlink=False,
                x_disable_stats=True,
                x_disable_meta=True,
                x_save_requirements=False,
            ),
        )


def has_api_key() -> bool:
    host = urlparse(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    try:
        stored = netrc.netrc(os.environ.get("NETRC")).hosts.get(host)
    except (OSError, netrc.NetrcParseError):
        stored = None
    return bool(os.environ.get("WANDB_API_KEY") or stored)


def _log_models(run: Any, folder: RunFolder) -> None:
    import wandb

    for checkpoint in list(folder.checkpoints().values())[-1:]:
        for kind in ("policy", "reward"):
            if files := sorted(checkpoint.glob(f"{kind}.*")):
                artifact = wandb.Artifact(f"{kind}-{run.id}", type=kind)
                for file in files:
                    artifact.add_file(str(file), policy="immutable", skip_cache=True)
                run.log_artifact(artifact)
