"""What an environment's observation columns are called."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rairl_ray.spaces import choices

_CLASSIC = {
    "PendulumEnv": "cos angle, sin angle, angular velocity",
    "CartPoleEnv": "cart position, cart velocity, pole angle, pole angular velocity",
    "MountainCarEnv": "position, velocity",
    "Continuous_MountainCarEnv": "position, velocity",
    "AcrobotEnv": "cos shoulder angle, sin shoulder angle, cos elbow angle, sin elbow angle, "
    "shoulder angular velocity, elbow angular velocity",
    "LunarLander": "x, height, horizontal velocity, vertical velocity, tilt, angular velocity, "
    "left leg contact, right leg contact",
}
# Gymnasium's planar bodies have a joint for each way that they can move.
_ROOTS = {
    "rootx": ("forward position", "forward velocity"),
    "rootz": ("height", "vertical velocity"),
    "rooty": ("pitch", "pitch velocity"),
}
_FREE, _BALL, _SLIDE = range(3)


def observation_names(env: gym.Env[Any, Any], headers: Sequence[str] = ()) -> list[str]:
    """From the demonstrations' `headers`, the environment's `observation_names`, or its kind."""
    space, inner = env.observation_space, env.unwrapped
    default = _of_space(space, "" if isinstance(space, gym.spaces.Dict) else "observation")
    known = getattr(inner, "observation_names", ())
    classic = _CLASSIC.get(type(inner).__name__, "").split(", ")
    for names in (headers, known, classic):
        if len(names) == len(default) and all(names):
            return list(names)
    if isinstance(space, gym.spaces.Box) and hasattr(getattr(inner, "data", None), "qvel"):
        joints = _of_joints(env)
        return [joints.get(column, name) for column, name in enumerate(default)]
    return default


def _of_space(space: Any, name: str) -> list[str]:
    if isinstance(space, gym.spaces.Dict):
        parts = (_of_space(part, f"{name}.{key}".lstrip(".")) for key, part in space.items())
        return [one for part in parts for one in part]
    if isinstance(space, gym.spaces.Discrete):
        return [f"[{name} = {value}]" for value in choices(space)]
    size = gym.spaces.flatdim(space)
    return [name] if size == 1 else [f"{name}[{index}]" for index in range(size)]


def _of_joints(env: Any) -> dict[int, str]:
    """Tasks and their versions lay out MuJoCo's state differently, so it is matched by value."""
    observation = np.ravel(env.reset(seed=0)[0])
    model, data = env.unwrapped.model, env.unwrapped.data
    joints = [_joint_names(model.joint(index)) for index in range(model.njnt)]
    names = [name for side in zip(*joints, strict=True) for joint in side for name in joint]
    same = observation.astype(np.float32)[:, None] == np.append(data.qpos, data.qvel).astype("f")
    return {
        column: names[row.argmax()]
        for column, row in enumerate(same)
        if row.sum() == 1 and observation[column]
    }


def _joint_names(joint: Any) -> tuple[list[str], list[str]]:
    """Of its entries in `qpos`, and in `qvel`."""
    name, kind = joint.name.removesuffix("_joint") or f"joint {joint.id}", joint.type.item()
    if name in _ROOTS:
        return [_ROOTS[name][0]], [_ROOTS[name][1]]
    if kind not in (_FREE, _BALL):
        return [f"{name} {'position' if kind == _SLIDE else 'angle'}"], [f"{name} velocity"]
    turns = [f"{name} orientation {axis}" for axis in "wxyz"]
    spins = [f"{name} angular velocity {axis}" for axis in "xyz"]
    if kind == _BALL:
        return turns, spins
    owner = "" if name == "root" else f"{name} "
    places = [f"{owner}{axis}" for axis in ("x", "y", "height")]
    speeds = [f"{owner}{way} velocity" for way in ("forward", "sideways", "vertical")]
    return places + turns, speeds + spins
