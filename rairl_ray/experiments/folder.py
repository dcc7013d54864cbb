"""An experiment's folder: its manifest, the inputs that every node reads, and its runs."""

import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import filelock

from rairl_ray.errors import InputError
from rairl_ray.experiments.experiment import Experiment
from rairl_ray.experiments.own_code import Module, same_code
from rairl_ray.experiments.planning import Run
from rairl_ray.files import atomically, read_json, write_json
from rairl_ray.storage.run_folder import MANIFEST, RunFolder, describe_run, shared_checkpoints

_RESERVED_BYTES = 2**18


class ExperimentFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.code = path, path / "inputs" / "code"

    def manifest(self) -> dict[str, Any]:
        return read_json(self.path / MANIFEST)

    def update_manifest(self, **changes: Any) -> None:
        write_json(self.path / MANIFEST, self.manifest() | changes)

    def run(self, run_id: str) -> RunFolder:
        return RunFolder(self.path / run_id)

    def runs(self) -> list[RunFolder]:
        return [self.run(run_id) for pack in self.manifest()["packs"] for run_id in pack]

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(f"Another command is training in {self.path}.") from None
        try:
            yield
        finally:
            lock.release()

    def add_packs(self, packs: Sequence[Sequence[Run]], **notes: Any) -> None:
        """Describe each run in full, so that a resume never depends on later defaults."""
        for run in (run for pack in packs for run in pack):
            self.run(run.run_id).update_info(
                **describe_run(run.method.name, run.env_name, run.env_config, run.settings.flat()),
                run_id=run.run_id,
                experiment=self.path.name,
                identity=run.identity,
                inputs=self._stage_inputs(run),
                status="pending",
                **notes,
            )
        ids = [[run.run_id for run in pack] for pack in packs]
        self.update_manifest(packs=self.manifest()["packs"] + ids)

    def stage_code(self, modules: Iterable[Module]) -> None:
        """Copy the user's own modules, and nothing that lies beside them, for other nodes."""
        for module in modules:
            if not (self.code / module.name).exists():
                with atomically(self.code / module.name) as copy:
                    shutil.copyfile(module.path, copy)

    def edited_code(self, modules: Iterable[Module], definitions: str | None) -> str | None:
        """The first piece of code that is not what these runs were trained with."""
        for module in modules:
            stored = self.code / module.name
            if stored.exists() and not same_code(module.path, stored):
                return str(module.path)
        same = self.manifest().get("definitions") in (None, definitions) or not definitions
        return None if same else "a class or function in the config file"

    def split_broken_packs(self) -> None:
        """A member that lacks checkpoints goes on alone, so that the others lose nothing."""
        packs = [part for pack in self.manifest()["packs"] for part in self._parts(pack)]
        if packs != self.manifest()["packs"]:
            self.update_manifest(packs=packs)

    @contextmanager
    def room_kept(self) -> Iterator[None]:
        """Hold back some disk space, with which a full disk still lets each status be written."""
        reserve = self.path / ".reserve"
        try:
            reserve.write_bytes(os.urandom(_RESERVED_BYTES))
            yield
        finally:
            reserve.unlink(missing_ok=True)

    def _parts(self, pack: list[str]) -> list[list[str]]:
        runs = [self.run(run_id) for run_id in pack]
        newest = [max(run.checkpoints(), default=-1) for run in runs]
        shared = shared_checkpoints(runs)[0] if len(set(newest)) > 1 else newest[0]
        # A crash between two members' saves loses no more than any crash does.
        crashed = all(run.info()["status"] in ("running", "pending", "failed") for run in runs)
        if shared == max(newest) or (crashed and (shared >= 0 or max(newest) == 0)):
            return [pack]
        return [
            [run_id for run_id, own in zip(pack, newest, strict=True) if own == steps]
            for steps in sorted(set(newest), reverse=True)
        ]

    def _stage_inputs(self, run: Run) -> dict[str, str]:
        """Copies, under their digests, where every node sees them and no edit reaches them."""
        staged = {key: f"inputs/{key}-{run.identity[key]}" for key in run.models}
        for key, source in run.models.items():
            if not (self.path / staged[key]).exists():
                with atomically(self.path / staged[key]) as copy:
                    shutil.copytree(source, copy, ignore=_all_but_models)
        if run.demos:
            staged["demos"] = f"inputs/demos-{run.identity['demos']}.safetensors"
            if not (self.path / staged["demos"]).exists():
                run.demos.write(self.path / staged["demos"])
        return staged


def find_folders(experiment: Experiment, **wanted: Any) -> list[ExperimentFolder]:
    """Those under the experiment's name whose manifest has the `wanted` values, newest first."""
    return [
        folder
        for folder in reversed(existing_folders(experiment))
        if all(folder.manifest()[key] == value for key, value in wanted.items())
    ]


def existing_folders(experiment: Experiment) -> list[ExperimentFolder]:
    pattern = re.compile(re.escape(experiment.name) + r"(?:-(\d+))?")
    numbered = [
        (int(match[1] or 1), path.parent)
        for path in experiment.storage.glob(f"*/{MANIFEST}")
        if (match := pattern.fullmatch(path.parent.name))
    ]
    folders = (ExperimentFolder(path) for _, path in sorted(numbered))
    return [folder for folder in folders if folder.manifest()["name"] == experiment.name]


def create_folder(experiment: Experiment, **manifest: Any) -> ExperimentFolder:
    """NAME, or NAME-2 and so on: nothing is ever written over."""
    for number in count(1):
        path = experiment.storage / (experiment.name + (f"-{number}" if number > 1 else ""))
        try:
            path.mkdir(parents=True)
            break
        except FileExistsError:
            continue
    start = {"name": experiment.name, "id": uuid.uuid4().hex[:8], "packs": []}
    write_json(path / MANIFEST, start | manifest)
    return ExperimentFolder(path)


def _all_but_models(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if not name.startswith(("policy.", "reward."))]
