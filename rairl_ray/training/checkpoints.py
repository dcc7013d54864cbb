"""Between a running loop and its members' checkpoints."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from rairl_ray.demos.reading import Reading
from rairl_ray.envs.make import trusted_env
from rairl_ray.errors import InputError
from rairl_ray.merging import merged
from rairl_ray.networks.features import Features
from rairl_ray.rewards.task.features import StoredName
from rairl_ray.rollout.sampler import OpenEpisodes
from rairl_ray.storage.checkpoint import Checkpoint
from rairl_ray.storage.models import write_policy, write_reward
from rairl_ray.storage.upgrades import read_upgraded
from rairl_ray.training.loop import Loop

_LAYOUT = ("num_env_runners", "num_envs_per_env_runner")


def capture(loop: Loop, member: int) -> Checkpoint:
    arrays = {f"learner.{name}": array for name, array in loop.pack.arrays(member).items()}
    for runner, episodes in loop.open_episodes.items():
        arrays |= {f"runner{runner}.{k}": v for k, v in episodes.members[member].items()}
    config = loop.pack.members[member].flat()
    info = {
        "algo": loop.method.name,
        "env": loop.env_name,
        "env_config": loop.env_config,
        # The demonstrations are saved as they were understood, and not by their source.
        "config": {k: v for k, v in config.items() if k not in ("demos", *Reading.model_fields)},
        "demos_digest": loop.demos_digest,
        "env_steps": loop.env_steps,
        "iteration": loop.iteration,
        "seconds": loop.seconds,
        "cpu_seconds": loop.cpu_seconds,
        "learner": loop.pack.counters(),
        "runners": list(loop.open_episodes),
        "baselines": loop.baselines[member] if loop.baselines else None,
        "latest": loop.latest[member] if loop.latest else None,
    }
    return Checkpoint(info, arrays | loop.pack.features.to_arrays())


def writer(loop: Loop, inputs: Mapping[str, Path]) -> Callable[[int, Path], None]:
    """Gives `write(member, folder)`. `inputs` are the stored files behind settings like `demos`."""
    trained = loop.trained()
    own, reusable = loop.method.own_rewards(trained), loop.method.reusable_rewards(trained)

    def write(member: int, folder: Path) -> None:
        checkpoint = capture(loop, member)
        checkpoint.info["inputs"] = {k: os.path.relpath(v, folder) for k, v in inputs.items()}
        checkpoint.write(folder)
        write_policy(folder, trained.policy.member(member))
        if own:
            task = {key: checkpoint.info[key] for key in ("env", "env_config", "baselines")}
            write_reward(folder, own[member], reusable[member] if reusable else None, task)

    return write


def restore(loop: Loop, checkpoints: Sequence[Checkpoint], as_new_run: bool = False) -> None:
    """A new run, or one on another task, keeps baselines of its own."""
    info = checkpoints[0].info
    if info["algo"] != loop.method.name:
        raise InputError(f"The checkpoint is of {info['algo']}, not {loop.method.name}.")
    features = Features.from_arrays(checkpoints[0].arrays)
    if features.gains.shape != loop.pack.features.gains.shape:
        raise InputError("The checkpoint's observations do not fit this environment's.")
    same_demos = info["demos_digest"] == loop.demos_digest
    same_task = same_demos and loop.is_task(info) and not as_new_run
    if not same_task:
        loop.prepare()

    # Networks whose size was left to the default take the checkpoint's.
    saved, own = loop.method.networks_of(info["config"]), loop.settings.flat()
    sizes = {k: size for k, size in saved.items() if k not in loop.given and size != own[k]}
    if sizes or features != loop.pack.features:
        loop.build([member.replace(**sizes) for member in loop.pack.members], features)
    loop.pack.restore([one.section("learner") for one in checkpoints], info["learner"])
    if loop.demos and not same_demos:
        loop.pack.clone_demos(adopt=False)

    # Episodes only carry over to the same arrangement of environments.
    same_layout = all(info["config"].get(key) == own.get(key) for key in _LAYOUT)
    loop.open_episodes = {
        runner: OpenEpisodes([one.section(f"runner{runner}") for one in checkpoints])
        for runner in (info["runners"] if same_layout else ())
    }
    loop.env_steps, loop.iteration = info["env_steps"], info["iteration"]
    loop.seconds, loop.cpu_seconds = info["seconds"], info["cpu_seconds"]
    loop.latest = [one.info["latest"] for one in checkpoints if same_task and one.info["latest"]]
    if same_task:
        loop.baselines = [one.info["baselines"] for one in checkpoints if one.info["baselines"]]


def stored_config(
    folder: Path, env: Any, env_config: Mapping[str, Any] | None
) -> tuple[str, Any, dict[str, Any], dict[str, Any]]:
    """The method, `env`, `env_config` and settings that rebuild a checkpoint's run here."""
    if not (folder / "state.json").exists():
        raise InputError(f"{folder} has no training state. An export holds only the models.")
    info = read_upgraded(folder / "state.json")
    if env is None and info["env"]:
        env = trusted_env(info["env"], remedy="env=YOUR_CLASS_OR_FACTORY")
    settings = info["config"] | {key: folder / name for key, name in info["inputs"].items()}
    if settings.get("reward_features"):
        settings["reward_features"] = StoredName(settings["reward_features"])
    if not torch.cuda.is_available():
        settings["num_gpus"] = 0
    return info["algo"], env, merged(info["env_config"], dict(env_config or {})), settings
