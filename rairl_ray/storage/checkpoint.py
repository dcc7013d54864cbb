"""All that one run needs to go on exactly where it stopped."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rairl_ray.files import PathLike, read_arrays, reading, write_arrays, write_json
from rairl_ray.storage.run_folder import find_model_folder
from rairl_ray.storage.upgrades import read_upgraded, upgrade_checkpoint


@dataclass(frozen=True)
class Checkpoint:
    """`info` has the config and counters; `arrays` has the learner, replay and open episodes."""

    info: dict[str, Any]
    arrays: dict[str, np.ndarray]

    @classmethod
    def read(cls, path: PathLike) -> "Checkpoint":
        folder = find_model_folder(path)
        info = read_upgraded(folder / "state.json")
        arrays = read_arrays(folder / "state.safetensors")
        with reading(folder):
            upgrade_checkpoint(folder, info, arrays)
        return cls(info, arrays)

    def write(self, folder: Path) -> None:
        write_arrays(folder / "state.safetensors", self.arrays)
        write_json(folder / "state.json", self.info)

    def section(self, name: str) -> dict[str, np.ndarray]:
        prefix = f"{name}."
        return {k.removeprefix(prefix): v for k, v in self.arrays.items() if k.startswith(prefix)}
