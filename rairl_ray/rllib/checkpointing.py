"""RLlib's checkpoint methods, on plain data."""

import copy
import json
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from ray.rllib.core import (
    COMPONENT_LEARNER,
    COMPONENT_LEARNER_GROUP,
    COMPONENT_RL_MODULE,
    DEFAULT_MODULE_ID,
)

from rairl_ray.errors import InputError
from rairl_ray.redaction import redacted
from rairl_ray.rllib.pack_algorithm import PackAlgorithm
from rairl_ray.storage.checkpoint import Checkpoint
from rairl_ray.storage.run_folder import find_model_folder
from rairl_ray.training import checkpoints

_DEMOS_FILE = "demos.safetensors"
# Where RLlib's users look for it.
_MODULE = Path(COMPONENT_LEARNER_GROUP, COMPONENT_LEARNER, COMPONENT_RL_MODULE, DEFAULT_MODULE_ID)


class CheckpointedAlgorithm(PackAlgorithm):
    def load_checkpoints(self, members: Sequence[Checkpoint], as_new_run: bool = False) -> None:
        before = self.loop.env_steps
        checkpoints.restore(self.loop, members, as_new_run)
        self.count_steps(self.loop.env_steps - before)
        self._iteration = self.loop.iteration

    def checkpoint_writer(self, inputs: Mapping[str, Path]) -> Callable[[int, Path], None]:
        return checkpoints.writer(self.loop, inputs)

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        members = range(len(self.loop.pack.members))
        return copy.deepcopy(
            {"members": [vars(checkpoints.capture(self.loop, m)) for m in members]}
        )

    def set_state(self, state: dict[str, Any]) -> None:
        self.load_checkpoints([Checkpoint(**member) for member in state["members"]])

    def get_checkpointable_components(self) -> list[Any]:
        return []

    def get_ctor_args_and_kwargs(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """These are pickled into a checkpoint."""
        return (self.config.get_state() | {"env_config": redacted(self.config.env_config)},), {}

    def save_to_path(self, path: Any = None, **kwargs: Any) -> str:
        if "://" in str(path):
            raise InputError(f"Checkpoints go to a local or mounted folder, not to {path}.")
        root = Path(path or tempfile.mkdtemp(prefix="checkpoint_")).absolute()
        inputs = {}
        if demos := self.loop.problem.demos:
            inputs["demos"] = root / _DEMOS_FILE
            demos.write(inputs["demos"])
        write = self.checkpoint_writer(inputs)
        for member, folder in enumerate(self._member_folders(root)):
            write(member, folder)
        # These pickles and this marker serve only RLlib's own `from_checkpoint` methods.
        self.get_module().save_to_path(root / _MODULE)
        super().save_to_path(root, state={"see": "state.json"})
        marker = {"type": "Algorithm", "checkpoint_version": "2.1"}
        (root / "rllib_checkpoint.json").write_text(json.dumps(marker))
        return str(root)

    def restore_from_path(self, path: Any, *args: Any, **kwargs: Any) -> None:
        self.load_checkpoints([Checkpoint.read(one) for one in self._member_folders(Path(path))])

    @classmethod
    def from_checkpoint(
        cls, path: Any, *, env: Any = None, env_config: Any = None, **changes: Any
    ) -> Self:
        """Rebuild one run without unpickling anything. Give `env` if it came from a factory."""
        folder = find_model_folder(getattr(path, "path", path))
        name, env, env_config, settings = checkpoints.stored_config(folder, env, env_config)
        config = cls.get_default_config()
        if name != config.method.name:
            raise InputError(f"{folder} is a checkpoint of {name}, not {config.method.name}.")
        config.environment(env, env_config=env_config)
        algorithm = cls(config.training(**settings | changes))
        algorithm.restore_from_path(folder)
        return algorithm

    def _member_folders(self, root: Path) -> list[Path]:
        members = range(len(self.loop.pack.members))
        return [root / f"member_{member}" for member in members] if members[1:] else [root]
