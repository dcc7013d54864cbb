"""What a command says before and after training."""

import shlex
from collections.abc import Sequence
from typing import Any

from rairl_ray.experiments.folder import ExperimentFolder
from rairl_ray.experiments.planning import Run
from rairl_ray.storage.run_folder import RunFolder

_MAX_LISTED = 40


def describe_demos(runs: Sequence[Run]) -> list[str]:
    lines = []
    for run in {run.identity["demos"]: run for run in runs if run.demos}.values():
        assert run.demos
        source = run.settings.demos if isinstance(run.settings.demos, str) else "your files"
        mean = "" if run.demos.mean_return is None else f", mean return {run.demos.mean_return:.1f}"
        lines.append(
            f"Demonstrations ({source}): {run.demos.episodes:,} episodes, "
            f"{run.demos.transitions:,} transitions{mean}."
        )
        lines += [f"  {note}" for note in run.demos.notes[:10]]
    return lines


def describe_packs(packs: Sequence[Sequence[Run]]) -> list[str]:
    runs = [run for pack in packs for run in pack]
    keys = sorted({key for run in runs for key in run.identity} - {"demos"})
    varied = [key for key in keys if len({repr(run.identity.get(key)) for run in runs}) > 1]
    return [
        f"pack {number}  {run.run_id}  "
        + " ".join(f"{key}={run.identity[key]}" for key in varied if key in run.identity)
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
    reached = _result(row["eval_return"], row["score"])
    if "divergence_q1" in row:
        reached += f", KL to the expert {row['divergence_q1']:.3g}"
    line = f"{run.path.name}: {status}; at {row['env_steps']:,} steps, {reached}."
    if "clone_return" in row:
        line += f" Cloning alone: {_result(row['clone_return'], row['clone_score'])}."
    return line


def _result(episode_return: float | None, score: Any) -> str:
    text = f"return {float('nan') if episode_return is None else episode_return:.1f}"
    return text if score is None else f"score {score:.2f} ({text})"
