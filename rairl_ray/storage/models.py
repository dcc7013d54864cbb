"""Policies and rewards as safetensors plus JSON. A checkpoint and an export hold the same files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rairl_ray.errors import InputError
from rairl_ray.files import PathLike, read_arrays, reading, write_arrays, write_json
from rairl_ray.networks.policy import PackPolicy, Policy
from rairl_ray.networks.standardizer import Standardizer
from rairl_ray.rewards import DiscriminatorReward, ImplicitReward, PolicyFormula, Reward, TaskReward
from rairl_ray.rewards.base import Common
from rairl_ray.rewards.task.features import Features
from rairl_ray.spaces import Spaces
from rairl_ray.storage.run_folder import find_model_folder, read_reward_info
from rairl_ray.storage.upgrades import read_upgraded

_REWARDS = (DiscriminatorReward, ImplicitReward, PolicyFormula, TaskReward)


def write_policy(folder: Path, policy: PackPolicy) -> None:
    info, arrays = policy.to_stored()
    write_arrays(folder / "policy.safetensors", arrays)
    write_json(folder / "policy.json", _kind(policy) | info | {"spaces": policy.spaces.to_json()})


def load_policy(path: PathLike, seed: int | None = None) -> Policy:
    """From an export, a checkpoint, or a directory with one run below it.

    `seed` fixes the stream that sampled actions come from.
    """
    folder = find_model_folder(path)
    info, arrays = read_upgraded(folder / "policy.json"), read_arrays(folder / "policy.safetensors")
    with reading(folder):
        kind = _find_kind(info, (PackPolicy,), folder)
        return Policy(kind.from_stored(Spaces.from_json(info["spaces"]), info, arrays), seed)


def write_reward(folder: Path, own: Reward, reusable: Reward | None, task: dict[str, Any]) -> None:
    """`task` has the run's `env`, `env_config` and `baselines`."""
    info, arrays = _stored(own)
    info |= {"settings": own.settings, "spaces": own.spaces.to_json(), "task": task}
    if reusable:
        info["reusable"], more = _stored(reusable)
        arrays |= more
    write_arrays(folder / "reward.safetensors", arrays | own.standardizer.to_arrays())
    write_json(folder / "reward.json", info)


def load_reward(
    path: PathLike,
    discriminator: bool = False,
    *,
    exact: bool = False,
    features: Features | str | None = None,
) -> Reward:
    """From an export, a checkpoint, or a directory with one run below it.

    RAIRL's is the task reward, which may need the run's `reward_features` again as `features`.
    `discriminator` gives what its own agent learned from, and `exact` gives t(s, a; its policy).
    """
    folder = find_model_folder(path)
    info, arrays = read_reward_info(folder), read_arrays(folder / "reward.safetensors")
    with reading(folder):
        spaces, standardizer = Spaces.from_json(info["spaces"]), Standardizer.from_arrays(arrays)
        common = Common(spaces, info["settings"], standardizer)
        if exact:
            if discriminator or not spaces.discrete:
                raise InputError("The exact t is for discrete actions, and is no discriminator.")
            return PolicyFormula(*common, 0.0, load_policy(folder).pack)
        own = info if discriminator else info.get("reusable", info)
        reward: Reward = _find_kind(own, _REWARDS, folder).from_stored(common, own, arrays)
    return reward.with_features(features) if isinstance(reward, TaskReward) else reward


def _stored(reward: Reward) -> tuple[dict[str, Any], dict[str, Any]]:
    info, arrays = reward.to_stored()
    return _kind(reward) | {"absorbing_reward": reward.absorbing_reward} | info, arrays


def _kind(model: PackPolicy | Reward) -> dict[str, Any]:
    return {"kind": model.kind, "kind_version": model.version}


def _find_kind(info: Mapping[str, Any], known: tuple[Any, ...], folder: Path) -> Any:
    for kind in known:
        if kind.kind == info["kind"] and info["kind_version"] <= kind.version:
            return kind
    raise InputError(
        f"{folder} holds a model of kind '{info['kind']}', version {info['kind_version']}, which "
        "this release does not know. Upgrade rairl-ray."
    )
