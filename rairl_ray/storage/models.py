"""Policies and rewards as safetensors plus JSON. A checkpoint and an export hold the same files."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rairl_ray.files import (
    PathLike,
    read_arrays,
    read_json,
    reading,
    write_arrays,
    write_json,
)
from rairl_ray.learning.mlp import Mlp
from rairl_ray.learning.networks import Actor
from rairl_ray.learning.policy import PackPolicy, Policy
from rairl_ray.learning.resemblance import Resemblance
from rairl_ray.learning.reusable_reward import ReusableReward
from rairl_ray.learning.reward import DiscriminatorReward, Reward
from rairl_ray.learning.reward_models import REWARD_MODELS
from rairl_ray.learning.standardizer import Standardizer
from rairl_ray.settings import Settings
from rairl_ray.spaces import Spaces
from rairl_ray.storage.reward_task import read_reward_info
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
_RESEMBLANCE = ("landmarks", "typical_distance", "axis", "full_marks")


def write_policy(folder: Path, policy: PackPolicy) -> None:
    arrays = _named_layers("policy", policy.actor.mlp, policy.weights)
    write_arrays(folder / "policy.safetensors", arrays | _named_scales(policy.standardizer))
    write_json(folder / "policy.json", _describe(policy) | {"spaces": policy.spaces.to_json()})


def load_policy(path: PathLike, seed: int | None = None) -> Policy:
    """From an export, a checkpoint, or a directory with one run below it.

    `seed` fixes the stream that sampled actions come from.
    """
    folder = find_model_folder(path)
    info, arrays = read_json(folder / "policy.json"), read_arrays(folder / "policy.safetensors")
    with reading(folder):
        return Policy(_policy(Spaces.from_json(info["spaces"]), info, arrays), seed)


def write_reward(
    folder: Path,
    discriminator: DiscriminatorReward,
    reusable: ReusableReward | None,
    task: dict[str, Any],
) -> None:
    """`task` has the run's `env`, `env_config` and `baselines`."""
    arrays = _named_scales(discriminator.standardizer)
    parts = discriminator.model.split(discriminator.weights)
    for name, network in discriminator.model.networks.items():
        arrays |= _named_layers(name, network, parts[name])
    info = {
        "settings": discriminator.settings.model_dump(include=_REWARD_SETTINGS),
        "absorbing_reward": discriminator.absorbing_reward,
        "spaces": discriminator.spaces.to_json(),
        "task": task,
    }
    if reusable:
        arrays |= _named_layers("policy", reusable.policy.actor.mlp, reusable.policy.weights)
        numbers = {"absorbing_reward": reusable.absorbing_reward, "step_bonus": reusable.step_bonus}
        info["reusable"] = _describe(reusable.policy) | numbers
        if fitted := reusable.resemblance:
            arrays |= _named_scales(fitted.standardizer, "resemblance")
            arrays |= {f"resemblance.{key}": getattr(fitted, key).numpy() for key in _RESEMBLANCE}
    write_arrays(folder / "reward.safetensors", arrays)
    write_json(folder / "reward.json", info)


def load_reward(path: PathLike, discriminator: bool = False) -> Reward:
    """From an export, a checkpoint, or a directory with one run below it.

    RAIRL's is the one made for new agents, or with `discriminator` what its own agent learned from.
    """
    folder = find_model_folder(path)
    info, arrays = read_reward_info(folder), read_arrays(folder / "reward.safetensors")
    with reading(folder):
        spaces, settings = Spaces.from_json(info["spaces"]), Settings(**info["settings"])
        common = (spaces, settings, _standardizer(arrays))
        if not discriminator and (own := info.get("reusable")):
            policy = _policy(spaces, own, arrays)
            fitted = None if spaces.discrete else _resemblance(arrays)
            return ReusableReward(
                *common, own["absorbing_reward"], policy, own["step_bonus"], fitted
            )
        model = REWARD_MODELS[str(settings.reward_model)](spaces, settings, torch.float32)
        parts = [_flat_layers(name, network, arrays) for name, network in model.networks.items()]
        # The absorbing state's trainable score is replaced by `absorbing_reward`.
        weights = torch.cat([*parts, torch.zeros(1, 1)], -1)
        return DiscriminatorReward(*common, info["absorbing_reward"], weights)


def _describe(policy: PackPolicy) -> dict[str, Any]:
    return {"hidden": policy.hidden, "sparse": bool(policy.sparse.item())}


def _policy(spaces: Spaces, info: dict[str, Any], arrays: Arrays) -> PackPolicy:
    hidden, sparse = tuple(info["hidden"]), torch.tensor(info["sparse"]).reshape(1, 1, 1)
    weights = _flat_layers("policy", Actor(spaces, hidden).mlp, arrays)
    return PackPolicy(spaces, hidden, _standardizer(arrays), weights, sparse)


def _resemblance(arrays: Arrays) -> Resemblance:
    parts = (torch.from_numpy(arrays[f"resemblance.{key}"]) for key in _RESEMBLANCE)
    return Resemblance(_standardizer(arrays, "resemblance"), *parts)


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


def _named_scales(standardizer: Standardizer, prefix: str = "observation") -> Arrays:
    return {f"{prefix}.{name}": array for name, array in vars(standardizer).items()}


def _standardizer(arrays: Arrays, prefix: str = "observation") -> Standardizer:
    return Standardizer(*(arrays[f"{prefix}.{name}"] for name in ("mean", "scale", "clip")))
