"""Following the trials: each run's status, the progress bar, and W&B."""

import sys
from contextlib import suppress
from typing import Any

from ray import tune
from tqdm import tqdm

from rairl_ray.errors import describe
from rairl_ray.experiments.folder import ExperimentFolder
from rairl_ray.experiments.wandb_logging import WandbLogger
from rairl_ray.redaction import redacted_text

_BAR = "{desc} {percentage:3.0f}%|{bar}| {n:,}/{total:,} steps{postfix}, {remaining} left"
_LABELS = {
    "score": "score {:.2f}",
    "eval_return": "return {:.1f}",
    "success_rate": "success {:.0%}",
    "held_out_error": "held-out error {:.3g}",
}


class Progress(tune.Callback):
    def __init__(
        self, folder: ExperimentFolder, total_steps: int | None, wandb: WandbLogger
    ) -> None:
        self._folder, self._wandb = folder, wandb
        self._steps: dict[str, int] = {}
        self._latest: dict[str, dict[str, Any]] = {}
        self._status: dict[str, str] = {}
        self._unwritten: dict[str, dict[str, Any]] = {}
        self._notices: set[str] = set()
        self.interrupted = False
        self._bar = tqdm(
            desc=folder.path.name,
            total=total_steps or None,
            bar_format=_BAR if total_steps else "{desc}: {n:,} steps{postfix}",
            mininterval=0.2 if sys.stderr.isatty() else 10,
            smoothing=0.1,
            postfix="starting",
        )

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Any, **_: Any
    ) -> None:
        for run_id, cause in result["failures"].items():
            self._set_status(run_id, "failed", cause=cause, traceback=result.get("traceback"))
        for run_id, row in result.get("rows", {}).items():
            status = "finished" if result["reached_stop"] else "running"
            self._set_status(run_id, status, node=result["node_ip"])
            self._steps[run_id], self._latest[run_id] = result["env_steps"], row
            self._wandb.update(run_id)
        if (notice := result.get("notice")) and notice not in self._notices:
            self._notices.add(notice)
            self._bar.write(notice, file=sys.stderr)
        self._show()

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        for run_id in trial.config["job"].run_ids:
            if self._status.get(run_id) in (None, "running") and not self.interrupted:
                self._set_status(run_id, "stopped")

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        error = trial.get_pickled_error() or trial.get_error()
        cause = describe(getattr(error, "cause", None) or error).strip().splitlines()[0]
        for run_id in trial.config["job"].run_ids:
            self._set_status(
                run_id,
                "failed",
                cause=f"Its process failed on every attempt. {redacted_text(cause)}",
            )

    def close(self, cause: str | None = None) -> None:
        """Runs that are under way were interrupted, or else failed with `cause`."""
        self._bar.close()
        for run_id, status in list(self._status.items()):
            if status == "running":
                self._set_status(run_id, "failed" if cause else "interrupted", cause=cause)
        for run_id in list(self._unwritten):
            self._write(run_id)

    def _set_status(self, run_id: str, status: str, **facts: Any) -> None:
        if self._status.get(run_id) != status:
            self._status[run_id] = status
            self._unwritten[run_id] = {"status": status, "cause": None} | facts
            # On a full disk this waits for `close`, which has the room that was kept for it.
            with suppress(OSError):
                self._write(run_id)

    def _write(self, run_id: str) -> None:
        self._folder.run(run_id).update_info(**self._unwritten[run_id])
        del self._unwritten[run_id]

    def _show(self) -> None:
        shown = {}
        for key, label in _LABELS.items():
            if values := [row[key] for row in self._latest.values() if row.get(key) is not None]:
                shown[key] = label.format(sum(values) / len(values))
        if "score" in shown:
            shown.pop("eval_return", None)
        self._bar.set_postfix_str(", ".join(shown.values()), refresh=False)
        steps = sum(self._steps.values())
        self._bar.update(min(steps, self._bar.total or steps) - self._bar.n)

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks; this one has nothing to restore."""
        return {}
