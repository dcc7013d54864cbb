"""Demonstrations that have to stand in for an environment."""

from typing import Any

import gymnasium as gym
import numpy as np

from rairl_ray.demos.demonstrations import Demonstrations
from rairl_ray.demos.load import read_demos
from rairl_ray.demos.reading import Reading
from rairl_ray.envs.facts import EnvFacts
from rairl_ray.errors import InputError
from rairl_ray.spaces import Spaces, space_from_json

NO_SIMULATOR = "offline"
_HELD_OUT_SHARE = 0.1
_MAX_INFERRED_ACTIONS = 1000


def infer_facts(source: Any, reading: Reading, observations: Any, actions: Any) -> EnvFacts:
    """The spaces, in their stored form, come from the demonstrations where they are None."""
    if source is None:
        raise InputError("Set 'env', or without a simulator 'demos'.")
    observation, action = (space and space_from_json(space) for space in (observations, actions))
    if observation is None or action is None:
        demos = read_demos(source, None, reading)
        if observation is None:
            observation = gym.spaces.Box(-np.inf, np.inf, demos.observations.shape[1:])
        if action is None:
            action = _action_space(demos.actions)
    return EnvFacts(NO_SIMULATOR, Spaces(observation, action), None)


def hold_out(demos: Demonstrations) -> tuple[Demonstrations, Demonstrations]:
    """Those to train on, and the last tenth of the episodes, or of the only episode's rows."""
    episodes = np.unique(demos.episode).tolist()
    if len(episodes) > 1:
        first = -max(1, round(_HELD_OUT_SHARE * len(episodes)))
        return demos.choose(episodes[:first]), demos.choose(episodes[first:])
    rows = len(demos.actions)
    if rows < 2:
        raise InputError("Without a simulator, it takes two transitions: one is held out.")
    first = -max(1, round(_HELD_OUT_SHARE * rows))
    return demos.take(slice(first)), demos.take(slice(first, None))


def _action_space(actions: np.ndarray) -> gym.Space[Any]:
    low, high = actions.min(0), actions.max(0)
    whole = actions.size == len(actions) and (actions == actions.round()).all()
    if whole and (actions.dtype.kind in "iu" or low >= 0):
        start = min(int(low.item()), 0)
        if (count := int(high.item()) + 1 - start) > _MAX_INFERRED_ACTIONS:
            raise InputError(
                f"The actions are whole numbers up to {int(high.item())}. Set 'action_space', "
                "as {n: COUNT} or {low: LOW, high: HIGH}."
            )
        return gym.spaces.Discrete(count, start=start)
    return gym.spaces.Box(low.astype(np.float32), high.astype(np.float32))
