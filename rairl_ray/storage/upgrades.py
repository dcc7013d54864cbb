"""Bringing files of an earlier format version up to date as they are read."""

from pathlib import Path
from typing import Any

import numpy as np

from rairl_ray.demos import Demonstrations
from rairl_ray.files import read_arrays, read_versioned, reading
from rairl_ray.settings import RETIRED

_ADVERSARIAL = ("RAIRL", "AIRL", "GAIL")
# What each version, and all before it, did without having a setting for it.
_IMPLIED: list[tuple[int, tuple[str, ...], dict[str, Any]]] = [
    (1, ("RAC", *_ADVERSARIAL), {"n_step": 1, "policy_average": 0}),
    (1, ("RAC",), {"standardize_observations": False}),
    (1, _ADVERSARIAL, {"t_clip": 1e30}),
    (3, ("BC", *_ADVERSARIAL), {"squashed_cloning": False}),
    (3, _ADVERSARIAL, {"clone_anchor": 0}),
    (4, _ADVERSARIAL, {"reward_sharpness": 0}),
    (4, ("BC", *_ADVERSARIAL), {"difference_features": False, "cloning_sparsity": 0}),
    (
        4,
        _ADVERSARIAL,
        {"exploration_std": 0, "exploration_correlation": 0, "clone_fallback": False},
    ),
]
# Up to version 4, models had no kind, and their constants were in the code.
_POLICY = {"kind": "mlp", "kind_version": 1, "std_range": [0.05, 1.0]}
_DISCRIMINATOR = {"kind": "discriminator", "kind_version": 1}
_FORMULA = _POLICY | {
    "kind": "policy_formula",
    "best": 4.0,
    "mismatch_weight": 2.0,
    "distance_weight": 0.8,
    "shortfall_weight": 0.7,
    "neighbor_share": 0.1,
}
_UNCLIPPED = {"density_action_limit": 1 - 1e-6}


def read_upgraded(path: Path) -> dict[str, Any]:
    """A `run.json`, `state.json`, `policy.json` or `reward.json`."""
    data, version = read_versioned(path)
    with reading(path):
        for last_version, algorithms, settings in _IMPLIED:
            if version <= last_version and data.get("algo") in algorithms:
                data["config"] = settings | data["config"]
        if version <= 4 and "config" in data:
            data["config"] = {k: v for k, v in data["config"].items() if k not in RETIRED}
        if version <= 4 and path.name == "policy.json":
            data |= _POLICY
        if version <= 4 and path.name == "reward.json":
            data |= _DISCRIMINATOR | {"settings": data["settings"] | _UNCLIPPED}
            if "reusable" in data:
                data["reusable"] |= _FORMULA
    return data


def upgrade_checkpoint(folder: Path, info: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """In place."""
    version = read_versioned(folder / "state.json")[1]
    if version <= 1:
        arrays["learner.average_actor"] = arrays["learner.actor.weights"]
    if version <= 3:
        arrays["learner.clone"] = arrays["learner.actor.weights"]
    if version <= 4:
        policy = read_arrays(folder / "policy.safetensors")
        arrays |= {key: value for key, value in policy.items() if key.startswith("observation.")}
        _add_what_version_5_has(info, arrays)
        stride = info["config"].get("num_envs_per_env_runner", 1)
        size = len(policy["observation.mean"])
        arrays["learner.replay_following"] = _following(arrays["learner.replay"], size, stride)
        demos = folder / info["inputs"].get("demos", "")
        info["demos_digest"] = Demonstrations.read(demos).digest() if demos.is_file() else None


def _add_what_version_5_has(info: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    arrays["features.gains"] = np.ones_like(arrays["observation.mean"])
    arrays["features.pairs"] = np.zeros((0, 2), np.int64)
    arrays["features.pair_weights"] = np.zeros((0, 2), np.float32)
    if info["algo"] in _ADVERSARIAL:
        arrays["learner.absorbing_floor"] = arrays["learner.absorbing_reward"]
    # A row of the replay holds two observations, an action, a reward and a flag.
    size = arrays["learner.replay"].shape[-1] - 2 * len(arrays["observation.mean"]) - 2
    shape = (info["config"].get("num_envs_per_env_runner", 1), size)
    arrays |= {f"runner{runner}.noise": np.zeros(shape, np.float32) for runner in info["runners"]}


def _following(rows: np.ndarray, size: int, stride: int) -> np.ndarray:
    """Up to version 4, a row led to the one `stride` later if that began where it ended."""
    slots = np.arange(len(rows))
    later = np.roll(slots, -stride)
    continues = (rows[:, size : 2 * size] == rows[later, :size]).all(-1) & (rows[:, -1] == 0)
    return np.where(continues, later, slots)
