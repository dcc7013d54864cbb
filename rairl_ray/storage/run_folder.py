"""The folder of one run: its description, its rows of results and its checkpoints."""

import json
import platform
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from rairl_ray.errors import InputError
from rairl_ray.files import (
    PathLike,
    atomically,
    discard,
    discard_partial,
    plain,
    read_json,
    reading,
    strict_json,
    write_json,
)
from rairl_ray.redaction import redacted_text
from rairl_ray.storage.upgrades import read_upgraded

# The experiment's file, beside its runs.
MANIFEST = "manifest.json"
_RUN, _ROWS, _CHECKPOINT = "run.json", "results.jsonl", "checkpoint_"
_PACKAGES = ("rairl-ray", "ray", "torch", "gymnasium", "mujoco", "numpy")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def exists(self) -> bool:
        return (self.path / _RUN).exists()

    def info(self) -> dict[str, Any]:
        return read_upgraded(self.path / _RUN)

    def update_info(self, **changes: Any) -> None:
        write_json(self.path / _RUN, (self.info() if self.exists() else {}) | changes)

    def rows(self) -> list[dict[str, Any]]:
        path = self.path / _ROWS
        if not path.exists():
            return []
        with reading(path):
            # A last line without its line break is still being written.
            lines = path.read_bytes().split(b"\n")[:-1]
            return list(json.loads(b"[" + b",".join(lines) + b"]"))

    def append_row(self, row: dict[str, Any]) -> None:
        with (self.path / _ROWS).open("a", encoding="utf-8") as file:
            file.write(_line(row))

    def rewind(self, env_steps: int) -> None:
        """Forget what came after `env_steps`, which training is about to repeat."""
        discard_partial(self.path)
        for steps, path in self.checkpoints().items():
            if steps > env_steps:
                discard(path)
        self.write_rows([row for row in self.rows() if row["env_steps"] <= env_steps])

    def write_rows(self, rows: Sequence[dict[str, Any]]) -> None:
        with atomically(self.path / _ROWS) as temporary:
            temporary.write_text("".join(map(_line, rows)), encoding="utf-8")

    def checkpoint_path(self, env_steps: int) -> Path:
        return self.path / f"{_CHECKPOINT}{env_steps:09d}"

    def checkpoints(self) -> dict[int, Path]:
        """By step count, oldest first."""
        found = self.path.glob(f"{_CHECKPOINT}{'[0-9]' * 9}")
        return {int(path.name.removeprefix(_CHECKPOINT)): path for path in sorted(found)}

    def prune(self, keep: int) -> None:
        for path in list(self.checkpoints().values())[:-keep]:
            discard(path)


def describe_run(algo: str, env: str, env_config: Any, config: dict[str, Any]) -> dict[str, Any]:
    """The part of `run.json` that is the same however the run was started."""
    return {
        "algo": algo,
        "env": env,
        "env_config": plain(env_config),
        "config": plain(_described(config)),
        "command": [redacted_text(word) for word in sys.argv],
        "versions": _versions(),
    }


def shared_checkpoints(pack: Sequence[RunFolder]) -> tuple[int, list[Path]]:
    """The last step that every living member saved, or -1. A failed member borrows another's."""
    saved = [run.checkpoints() for run in pack]
    for steps in sorted({steps for own in saved for steps in own}, reverse=True):
        some = next(own[steps] for own in saved if steps in own)
        learner = read_json(some / "state.json")["learner"]
        failed = learner["failures"] if learner["members"] == len(pack) else {}
        if all(steps in own or str(member) in failed for member, own in enumerate(saved)):
            return steps, [own.get(steps, some) for own in saved]
    return -1, []


def find_runs(root: PathLike) -> list[RunFolder]:
    folder = Path(root).expanduser()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a directory.")
    return [RunFolder(path.parent) for path in sorted(folder.rglob(_RUN))]


def find_model_folder(path: PathLike) -> Path:
    """`path` if it is a checkpoint or an export; else the newest checkpoint of the run below it."""
    folder = Path(path).expanduser()
    if any((folder / name).exists() for name in ("policy.json", "reward.json")):
        return folder
    runs = find_runs(folder)
    if len(runs) > 1:
        listed = "".join(f"\n  {run.path}" for run in runs[:10])
        raise InputError(f"{folder} holds {len(runs)} runs. Name one of them, such as:{listed}")
    # Tune's own trial folders hold checkpoints without a run.json.
    found = runs[0].checkpoints().values() if runs else _tune_checkpoints(folder)
    if not found:
        raise InputError(f"There is no checkpoint in {folder}.")
    return list(found)[-1]


def read_task(model_folder: Path) -> dict[str, Any]:
    """A checkpoint's or an export's `env`, `env_config` and `baselines`, if it has them."""
    described = (model_folder / name for name in ("state.json", "task.json"))
    return next((read_json(file) for file in described if file.exists()), {})


def read_reward_info(path: PathLike) -> dict[str, Any]:
    folder = find_model_folder(path)
    if not (folder / "reward.json").exists():
        raise InputError(f"{folder} holds no reward. Only RAIRL, AIRL, GAIL and IQLearn learn one.")
    return read_upgraded(folder / "reward.json")


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in _PACKAGES} | {"python": platform.python_version()}


def _described(config: dict[str, Any]) -> dict[str, Any]:
    """Demonstrations that came from memory are named by their type."""

    def source(demos: Any) -> Any:
        if isinstance(demos, dict):
            return {key: source(part) for key, part in demos.items()}
        paths = demos if isinstance(demos, list) else [demos]
        return (
            demos if all(isinstance(path, str | Path) for path in paths) else type(demos).__name__
        )

    return config | ({"demos": source(config["demos"])} if "demos" in config else {})


def _tune_checkpoints(folder: Path) -> list[Path]:
    found = sorted(path.parent for path in folder.rglob(f"{_CHECKPOINT}*/policy.json"))
    if len({path.parent for path in found}) > 1:
        raise InputError(f"{folder} holds several trials. Name one, such as {found[0].parent}.")
    return found


def _line(row: dict[str, Any]) -> str:
    return strict_json(row) + "\n"
