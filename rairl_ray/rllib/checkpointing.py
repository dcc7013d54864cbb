"""RLlib's checkpoint methods, on plain data."""

import copy
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from rairl_ray.demos.reading import Reading
from rairl_ray.envs.make import env_name, trusted_env
from rairl_ray.errors import InputError
from rairl_ray.learning.pack import Pack
from rairl_ray.learning.reusable_reward import ReusableReward
from rairl_ray.rllib.pack_algorithm import PackAlgorithm
from rairl_ray.rllib.runner import OpenEpisodes
from rairl_ray.storage.checkpoint import Checkpoint
from rairl_ray.storage.models import write_policy, write_reward
from rairl_ray.storage.run_folder import find_model_folder
from rairl_ray.storage.upgrades import read_upgraded

_DEMOS_FILE = "demos.safetensors"


class CheckpointedAlgorithm(PackAlgorithm):
    def checkpoint(self, member: int) -> Checkpoint:
        arrays = {f"learner.{name}": array for name, array in self.pack.arrays(member).items()}
        for runner, episodes in self.open_episodes.items():
            arrays |= {f"runner{runner}.{k}": v for k, v in episodes.members[member].items()}
        config = self.config.method.config_of(self.pack.members[member])
        info = {
            "algo": self.config.method.name,
            "env": env_name(self.config.env),
            "env_config": self.config.env_config,
            # The demonstrations are saved as they were understood, and not by their source.
            "config": {
                k: v for k, v in config.items() if k not in ("demos", *Reading.model_fields)
            },
            "env_steps": self.env_steps,
            "iteration": self.iteration,
            "seconds": self.seconds,
            "cpu_seconds": self.cpu_seconds,
            "learner": self.pack.counters(),
            "runners": list(self.open_episodes),
            "baselines": self.baselines[member] if self.baselines else None,
            "latest": self.latest[member] if self.latest else None,
        }
        return Checkpoint(info, arrays)

    def reusable_rewards(self) -> Sequence[ReusableReward | None]:
        """For each member. Only RAIRL has one beside its discriminator's."""
        return [None] * len(self.pack.members)

    def write_checkpoint(
        self, member: int, folder: Path, inputs: dict[str, Path], reusable: ReusableReward | None
    ) -> None:
        """`inputs` are the stored files behind settings such as `demos`, which move with it."""
        checkpoint = self.checkpoint(member)
        checkpoint.info["inputs"] = {k: os.path.relpath(v, folder) for k, v in inputs.items()}
        checkpoint.write(folder)
        write_policy(folder, self.pack.average_policy().member(member))
        if reward := self.pack.reward(member):
            task = {key: checkpoint.info[key] for key in ("env", "env_config", "baselines")}
            write_reward(folder, reward, reusable, task)

    def load_checkpoints(self, checkpoints: list[Checkpoint]) -> None:
        info = checkpoints[0].info
        if info["algo"] != self.config.method.name:
            raise InputError(f"The checkpoint is of {info['algo']}, not {self.config.method.name}.")
        self._resize(self.config.method.networks_of(info["config"]))
        self.pack.restore([one.section("learner") for one in checkpoints], info["learner"])
        # Episodes only carry over to the same arrangement of environments.
        layout = ("num_env_runners", "num_envs_per_env_runner")
        same = all(info["config"].get(key) == getattr(self.settings, key) for key in layout)
        self.open_episodes = {
            runner: OpenEpisodes([one.section(f"runner{runner}") for one in checkpoints])
            for runner in (info["runners"] if same else ())
        }
        self.count_steps(info["env_steps"] - self.env_steps)
        self._iteration, self.seconds = info["iteration"], info["seconds"]
        self.cpu_seconds = info["cpu_seconds"]
        self.baselines = [one.info["baselines"] for one in checkpoints if one.info["baselines"]]
        self.latest = [one.info["latest"] for one in checkpoints if one.info["latest"]]

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        members = range(len(self.pack.members))
        return copy.deepcopy({"members": [vars(self.checkpoint(member)) for member in members]})

    def set_state(self, state: dict[str, Any]) -> None:
        self.load_checkpoints([Checkpoint(**member) for member in state["members"]])

    def get_checkpointable_components(self) -> list[Any]:
        return []

    def save_to_path(self, path: Any = None, **kwargs: Any) -> str:
        if "://" in str(path):
            raise InputError(f"Checkpoints go to a local or mounted folder, not to {path}.")
        root = Path(path or tempfile.mkdtemp(prefix="checkpoint_")).absolute()
        inputs = {}
        if self.demos:
            inputs["demos"] = root / _DEMOS_FILE
            self.demos.write(inputs["demos"])
        reusable = self.reusable_rewards()
        for member, folder in enumerate(self._member_folders(root)):
            self.write_checkpoint(member, folder, inputs, reusable[member])
        # These pickles and this marker serve only RLlib's generic `Algorithm.from_checkpoint`.
        super().save_to_path(root, state={"see": "state.json"})
        marker = {"type": "Algorithm", "checkpoint_version": "2.1"}
        (root / "rllib_checkpoint.json").write_text(json.dumps(marker))
        return str(root)

    def restore_from_path(self, path: Any, *args: Any, **kwargs: Any) -> None:
        self.load_checkpoints([Checkpoint.read(one) for one in self._member_folders(Path(path))])

    @classmethod
    def from_checkpoint(cls, path: Any, *args: Any, env: Any = None, **kwargs: Any) -> Self:
        """Rebuild one run without unpickling anything. Give `env` if it came from a factory."""
        folder = find_model_folder(getattr(path, "path", path))
        info = read_upgraded(folder / "state.json")
        config = cls.get_default_config()
        if info["algo"] != config.method.name:
            raise InputError(
                f"{folder} is a checkpoint of {info['algo']}, not {config.method.name}."
            )
        config.environment(env or trusted_env(info["env"]), env_config=info["env_config"])
        inputs = {key: folder / name for key, name in info["inputs"].items()}
        algorithm = cls(config.training(**info["config"] | inputs))
        algorithm.restore_from_path(folder)
        return algorithm

    def _resize(self, saved: dict[str, tuple[int, ...]]) -> None:
        """Networks whose size was left to the default take the checkpoint's."""
        sizes = {key: value for key, value in saved.items() if key not in self.config.given()}
        if any(getattr(self.settings, key) != value for key, value in sizes.items()):
            members = [member.model_copy(update=sizes) for member in self.pack.members]
            pack = Pack(members, self.pack.spaces, self.demos)
            pack.standardizer = self.pack.standardizer
            self.settings, self.pack, self._learner.pack = members[0], pack, pack

    def _member_folders(self, root: Path) -> list[Path]:
        members = range(len(self.pack.members))
        return [root / f"member_{member}" for member in members] if members[1:] else [root]
