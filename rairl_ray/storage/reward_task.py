"""What a saved reward tells a new agent about its task. This needs no torch."""

from collections.abc import Mapping
from typing import Any

from rairl_ray.errors import InputError
from rairl_ray.files import PathLike, read_json, reading
from rairl_ray.settings import REWARD_TASK_KEYS
from rairl_ray.storage.run_folder import find_model_folder


def read_reward_info(path: PathLike) -> dict[str, Any]:
    folder = find_model_folder(path)
    if not (folder / "reward.json").exists():
        raise InputError(f"{folder} holds no reward. Only RAIRL, AIRL and GAIL learn one.")
    return read_json(folder / "reward.json")


def with_reward_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """A reward means what it does only under its own run's discount and regularizer."""
    if not given.get("reward"):
        return dict(given)
    with reading(given["reward"]):
        saved = read_reward_info(given["reward"])["settings"]
        own_choice = {"regularizer", "q"} if {"regularizer", "q"} & set(given) else set()
        return {key: saved[key] for key in REWARD_TASK_KEYS if key not in own_choice} | dict(given)
