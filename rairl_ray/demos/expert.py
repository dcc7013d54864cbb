"""Demonstrations from a policy that another library trained."""

import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rairl_ray.demos.checks import Range, in_env_units
from rairl_ray.demos.demonstrations import Demonstrations
from rairl_ray.demos.load import load_demos
from rairl_ray.demos.reading import Reading
from rairl_ray.demos.write import episode_columns, write_episodes
from rairl_ray.envs.episode import Episode
from rairl_ray.envs.facts import EnvFacts
from rairl_ray.envs.make import env_name, make_env
from rairl_ray.errors import InputError, describe
from rairl_ray.files import PathLike, check_new
from rairl_ray.imports import import_object
from rairl_ray.options import parse
from rairl_ray.spaces import Spaces, choices

_MAX_EPISODE_STEPS = 100_000
_OBJECT_NAME = re.compile(r"[\w.]+:[\w.]+")
_MODEL_SUFFIXES = (".onnx", ".zip", ".pkl", ".pickle", ".pt", ".pth")


class _Take(NamedTuple):
    observations: list[np.ndarray]
    actions: list[Any]
    rewards: list[float]
    terminated: bool


class _Unflattened(gym.ObservationWrapper[Any, Any, Any]):
    """Keeps the last observation as the environment gave it, which is what the expert knows."""

    def observation(self, observation: Any) -> Any:
        self.last = observation
        return observation


def names_outside_expert(name: str) -> bool:
    """As opposed to a run's folder or a bundled expert."""
    path = Path(name)
    return not path.is_dir() and bool(
        _OBJECT_NAME.fullmatch(name) or path.suffix.lower() in _MODEL_SUFFIXES
    )


def record_demos(
    expert: Any,
    env: Any,
    env_config: Mapping[str, Any] | None = None,
    *,
    episodes: int = 10,
    seed: int = 0,
    action_range: Range = None,
    out: PathLike | None = None,
) -> Demonstrations:
    """Play `expert` in `env` (an id, class, factory or instance), and save an npz if `out` is set.

    `expert` is a function from one observation to one action, an object with such a `predict`,
    the `module:name` of either, or an ONNX file. `action_range` is the range of its actions that
    stands for the environment's box.
    """
    path = None if out is None else Path(out)
    check_new(path)
    if episodes < 1:
        raise InputError(f"'episodes' must be at least 1, not {episodes}.")
    action_range = parse(Reading, {"demo_action_range": action_range}).demo_action_range
    given = isinstance(env, gym.Env)
    with nullcontext(env) if given else make_env(env, env_config) as made:
        episode, rng = Episode(_Unflattened(made)), np.random.default_rng(seed)
        predict = _predictor(expert, episode.spaces)
        # Training draws its seeds below 2³¹.
        seeds = rng.integers(2**31, 2**32, episodes).tolist()
        takes = [_play(predict, episode, one, action_range) for one in seeds]
        if path:
            write_episodes(path, takes, EnvFacts.of(env).name if given else env_name(env))
        return load_demos(episode_columns(takes), made, check_dynamics=False)


def _predictor(expert: Any, spaces: Spaces) -> Callable[..., Any]:
    if isinstance(expert, str | Path):
        if Path(expert).suffix.lower() == ".onnx":
            from rairl_ray.demos.onnx_expert import OnnxExpert

            return OnnxExpert(Path(expert), spaces)
        if not _OBJECT_NAME.fullmatch(str(expert)):
            raise InputError(
                f"'{expert}' is neither 'module:name' nor an ONNX file. Saved models can run code, "
                "so they are never loaded: load yours in a module, and name it, as in 'mine:model'."
            )
        expert = import_object(str(expert))
    predict: Callable[..., Any] = getattr(expert, "predict", expert)
    if not callable(predict) or isinstance(expert, type):
        raise InputError(f"The expert must be a function or have predict(), but is {expert!r:.80}.")
    return predict


def _play(predict: Callable[..., Any], episode: Episode, seed: int, action_range: Range) -> _Take:
    env: Any = episode.env
    episode.start(seed)
    observations, rewards, state = [episode.observation.copy()], [], None
    wanted: list[str] = []
    # Compiled functions have no signature.
    with suppress(ValueError):
        wanted = [*inspect.signature(predict).parameters][1:]
    for step in range(_MAX_EPISODE_STEPS):
        # Stable-Baselines3's arguments, for those that name them.
        offered = {"deterministic": True, "state": state, "episode_start": np.array([step == 0])}
        try:
            action = predict(env.last, **{k: offered[k] for k in wanted if k in offered})
            if isinstance(action, tuple) and len(action) == 2 and not np.isscalar(action[1]):
                action, state = action
            action = np.asarray(action, np.float64)
        except Exception as error:
            raise InputError(f"The expert failed: {describe(error)}") from error
        reward, terminated = episode.step(_checked(action, episode.spaces, action_range))
        observations.append(episode.observation.copy())
        rewards.append(reward)
        if episode.over:
            return _Take(observations, episode.actions, rewards, terminated)
    raise InputError(
        f"An episode is still going after {_MAX_EPISODE_STEPS:,} steps. Give the environment a "
        "time limit, such as 'env_config: {max_episode_steps: 1000}' for a Gymnasium id."
    )


def _checked(action: np.ndarray, spaces: Spaces, action_range: Range) -> Any:
    space = spaces.action
    if spaces.discrete and action.size == 1 and action.item() in choices(space):
        return np.int64(action.item())
    if spaces.discrete or action.size != spaces.action_size or not np.isfinite(action).all():
        raise InputError(f"The expert gave {action.tolist()!s:.80}, which is no action in {space}.")
    action = in_env_units(action.reshape(space.shape), space, action_range)
    return action.clip(space.low, space.high).astype(space.dtype)
