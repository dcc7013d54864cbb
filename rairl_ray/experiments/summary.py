"""What a command says before and after training."""

import shlex
from collections.abc import Sequence
from typing import Any

from rairl_ray.experiments.folder import ExperimentFolder
from rairl_ray.experiments.planning import Run
from rairl_ray.redaction import redacted
from rairl_ray.settings import CloningOptions
from rairl_ray.storage.run_folder import RunFolder

_MAX_LISTED = 40
_REPORTED = ("score", "success_rate", "held_out_error")
_SOLVED = 0.95


def describe_demos(runs: Sequence[Run]) -> list[str]:
    lines = []
    for run in {run.identity["demos"]: run for run in runs if run.demos}.values():
        assert run.demos
        given = run.settings[CloningOptions].demos
        source = given if isinstance(given, str) else "your files"
        mean = "" if run.demos.mean_return is None else f", mean return {run.demos.mean_return:.1f}"
        lines.append(
            f"Demonstrations ({redacted(source)}): {run.demos.episodes:,} episodes, "
            f"{run.demos.transitions:,} transitions{mean}."
        )
        lines += [f"  {note}" for note in run.demos.notes[:_MAX_LISTED]]
    return lines


def describe_packs(packs: Sequence[Sequence[Run]]) -> list[str]:
    runs = [run for pack in packs for run in pack]
    keys = sorted({key for run in runs for key in run.identity} - {"demos"})
    varied = [key for key in keys if len({repr(run.identity.get(key)) for run in runs}) > 1]
    return [
        f"pack {number}  {run.run_id}  "
        + " ".join(f"{key}={redacted(run.identity[key])}" for key in varied if key in run.identity)
        for number, pack in enumerate(packs, 1)
        for run in pack
    ]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 5400:
        return f"{max(1, round(seconds / 60))} min"
    return f"{seconds / 3600:.1f} h"


def describe_outcome(folder: ExperimentFolder, wandb_mode: str) -> list[str]:
    runs, path = folder.runs(), shlex.quote(str(folder.path))
    lines = [_describe_run(run) for run in runs[:_MAX_LISTED]]
    if runs[_MAX_LISTED:]:
        lines.append(f"... and {len(runs) - _MAX_LISTED} more runs.")
    if stalled := sum(map(_has_not_gained, runs)):
        who = f"{counted(stalled, 'run')} did" if runs[1:] else "It did"
        lines.append(f"{who} not gain on cloning. See 'It does not learn': docs/not-learning.md.")
    lines.append(f"Files: {folder.path}")
    if wandb_mode == "offline":
        lines.append(f"W&B logged offline. To upload: wandb sync {path}/*/wandb/offline-run-*")
    if any(run.checkpoints() for run in runs):
        lines.append(f"Next: rairl report {path}" if runs[1:] else f"Next: rllib evaluate {path}")
    return lines


def _describe_run(run: RunFolder) -> str:
    status, rows = run.info()["status"], run.rows()
    if not rows:
        return f"{run.path.name}: {status}."
    row = rows[-1]
    reached = _result(row, "eval_return", "")
    if row.get("divergence_q1") is not None:
        reached.append(f"KL to the expert {row['divergence_q1']:.3g}")
    steps = f"at {row['env_steps']:,} steps"
    line = f"{run.path.name}: {status}; {', '.join([steps, *reached])}."
    if clone := _result(row, "clone_return", "clone_"):
        line += f" Cloning alone: {', '.join(clone)}."
    return line


def _result(row: dict[str, Any], return_key: str, prefix: str) -> list[str]:
    score, success, error = (row.get(prefix + key) for key in _REPORTED)
    parts = []
    if row.get(return_key) is not None:
        text = f"return {row[return_key]:.1f}"
        parts.append(text if score is None else f"score {score:.2f} ({text})")
    if success is not None:
        parts.append(f"success {success:.0%}")
    return parts if error is None else [*parts, f"held-out error {error:.3g}"]


def _has_not_gained(run: RunFolder) -> bool:
    """Whether an imitation run falls short of the expert, and is no better than its clone."""
    for row in run.rows()[-1:] if run.info()["config"].get("warm_start") is not None else ():
        for key in ("success_rate", "score"):
            if row.get(key) is not None and row.get(f"clone_{key}") is not None:
                return bool(row[key] <= row[f"clone_{key}"] and row[key] < _SOLVED)
    return False
