"""Policies and rewards as safetensors plus JSON. A checkpoint and an export hold the same files."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rairl_ray.envs.spaces import Spaces
from rairl_ray.errors import InputError
from rairl_ray.learning.mlp import Mlp
from rairl_ray.learning.networks import Actor
from rairl_ray.learning.policy import PackPolicy, Policy
from rairl_ray.learning.reward import Reward
from rairl_ray.learning.reward_models import REWARD_MODELS
from rairl_ray.learning.standardizer import Standardizer
from rairl_ray.settings import Settings
from rairl_ray.storage.files import (
    PathLike,
    read_arrays,
    read_json,
    reading,
    write_arrays,
    write_json,
)
from rairl_ray.storage.run_folder import find_model_folder

Arrays = dict[str, np.ndarray]
_REWARD_SETTINGS = {
    "reward_model",
    "reward_hidden",
    "actor_hidden",
    "state_only",
    "density_min_std",
    "regularizer",
    "q",
    "k",
    "reg_weight",
    "reference_std",
    "gamma",
    "value_clip",
}


def write_policy(folder: Path, policy: PackPolicy) -> None:
    arrays = _named_layers("policy", policy.actor.mlp, policy.weights)
    write_arrays(folder / "policy.safetensors", arrays | _named_scales(policy.standardizer))
    description = {"hidden": policy.hidden, "sparse": bool(policy.sparse.item())}
    write_json(folder / "policy.json", description | {"spaces": policy.spaces.to_json()})


def load_policy(path: PathLike, seed: int | None = None) -> Policy:
    """From an export, a checkpoint, or a directory with one run below it.

    `seed` fixes the stream that sampled actions come from.
    """
    folder = find_model_folder(path)
    info, arrays = read_json(folder / "policy.json"), read_arrays(folder / "policy.safetensors")
    with reading(folder):
        spaces, hidden = Spaces.from_json(info["spaces"]), tuple(info["hidden"])
        weights = _flat_layers("policy", Actor(spaces, hidden).mlp, arrays)
        sparse = torch.tensor(info["sparse"]).reshape(1, 1, 1)
        return Policy(PackPolicy(spaces, hidden, _standardizer(arrays), weights, sparse), seed)


def write_reward(folder: Path, reward: Reward) -> None:
    arrays, parts = _named_scales(reward.standardizer), reward.model.split(reward.weights)
    for name, network in reward.model.networks.items():
        arrays |= _named_layers(name, network, parts[name])
    write_arrays(folder / "reward.safetensors", arrays)
    write_json(
        folder / "reward.json",
        {
            "settings": reward.settings.model_dump(include=_REWARD_SETTINGS),
            "absorbing_reward": reward.absorbing_reward,
            "spaces": reward.spaces.to_json(),
        },
    )


def load_reward(path: PathLike) -> Reward:
    """From an export, a checkpoint, or a directory with one run below it."""
    folder = find_model_folder(path)
    if not (folder / "reward.json").exists():
        raise InputError(f"{folder} holds no reward. Only RAIRL, AIRL and GAIL learn one.")
    info, arrays = read_json(folder / "reward.json"), read_arrays(folder / "reward.safetensors")
    with reading(folder):
        spaces, settings = Spaces.from_json(info["spaces"]), Settings(**info["settings"])
        model = REWARD_MODELS[str(settings.reward_model)](spaces, settings, torch.float32)
        parts = [_flat_layers(name, network, arrays) for name, network in model.networks.items()]
        # The absorbing state's trainable score is replaced by `absorbing_reward`.
        weights = torch.cat([*parts, torch.zeros(1, 1)], -1)
        return Reward(spaces, settings, _standardizer(arrays), weights, info["absorbing_reward"])


def _named_layers(name: str, mlp: Mlp, weights: Tensor) -> Arrays:
    """In the layout of torch.nn.Linear."""
    arrays = {}
    for index, (matrix, bias) in enumerate(mlp.layers(weights)):
        arrays[f"{name}.{index}.weight"] = matrix[0].T.numpy()
        arrays[f"{name}.{index}.bias"] = bias[0, 0].numpy()
    return arrays


def _flat_layers(name: str, mlp: Mlp, arrays: Arrays) -> Tensor:
    parts = [
        arrays[f"{name}.{index}.{part}"].T.ravel()
        for index in range(len(mlp.sizes) - 1)
        for part in ("weight", "bias")
    ]
    return torch.from_numpy(np.concatenate(parts)).reshape(1, mlp.num_weights)


def _named_scales(standardizer: Standardizer) -> Arrays:
    return {f"observation.{name}": array for name, array in vars(standardizer).items()}


def _standardizer(arrays: Arrays) -> Standardizer:
    return Standardizer(*(arrays[f"observation.{name}"] for name in ("mean", "scale", "clip")))
