"""Between an environment's own units and the flat arrays that networks see."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rairl_ray.errors import InputError

_SUPPORTED = (
    "Observations can be Box, Discrete, or a Dict of these. Actions can be Discrete or a Box of "
    "floats with finite bounds."
)
# Keeps atanh of a demonstrated action finite and within a policy's reach.
MAX_SQUASHED = 0.98


@dataclass(frozen=True)
class Spaces:
    """An environment's spaces.

    Networks know an action by its code: a one-hot vector if it is discrete, and otherwise the u
    for which tanh(u), scaled to the box, is the action.
    """

    observation: gym.Space[Any]
    action: Any

    def __post_init__(self) -> None:
        if not _flattens(self.observation):
            raise InputError(f"Cannot use the observation space {self.observation}. {_SUPPORTED}")
        bounded = (
            isinstance(self.action, spaces.Box)
            and self.action.is_bounded()
            and np.issubdtype(self.action.dtype, np.floating)
        )
        if not (self.discrete or bounded):
            raise InputError(f"Cannot use the action space {self.action}. {_SUPPORTED}")

    @cached_property
    def discrete(self) -> bool:
        return isinstance(self.action, spaces.Discrete)

    @cached_property
    def observation_size(self) -> int:
        return spaces.flatdim(self.observation)

    @cached_property
    def action_size(self) -> int:
        return spaces.flatdim(self.action)

    @cached_property
    def _action_box(self) -> tuple[np.ndarray, ...]:
        """Its flat center, radius, low and high."""
        low, high = self.action.low.ravel(), self.action.high.ravel()
        return (high + low) / 2, (high - low) / 2, low, high

    def flatten(self, observations: Any) -> np.ndarray:
        """Float32 rows from one observation, or from a batch with any leading axes."""
        return _flatten(self.observation, observations)

    def as_flat(self, observations: Any) -> np.ndarray:
        """`flatten`, for observations that may be flat already, as demonstrations hold them."""
        if isinstance(observations, Mapping):
            return self.flatten(observations)
        array, space = np.asarray(observations), self.observation
        flat = array.shape[-1:] == (self.observation_size,)
        if isinstance(space, spaces.Discrete):
            flat = flat and array.dtype.kind == "f" and bool((array.sum(-1) == 1).all())
        elif isinstance(space, spaces.Box):
            flat = flat and array.shape[array.ndim - len(space.shape) :] != space.shape
        elif isinstance(space, spaces.Dict) and not flat:
            raise InputError(
                f"Expected a dict of {list(space)}, or rows of {self.observation_size} numbers, "
                f"but got an array of shape {array.shape}."
            )
        return array.astype(np.float32) if flat else self.flatten(array)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Actions in the environment's units."""
        if self.discrete:
            return codes.argmax(-1) + self.action.start
        center, radius, low, high = self._action_box
        # A lone row is three times as quick without broadcasting.
        actions = np.minimum(np.maximum(center + radius * np.tanh(codes.squeeze()), low), high)
        return actions.reshape(codes.shape[:-1] + self.action.shape)

    def encode(self, actions: Any, limit: float = MAX_SQUASHED) -> np.ndarray:
        """The codes of actions, which are first clipped to the share `limit` of the box."""
        flat = _flatten(self.action, actions)
        if self.discrete:
            return flat
        center, radius, _, _ = self._action_box
        squashed = (flat - center) / np.where(radius > 0, radius, 1)
        return np.arctanh(squashed.clip(-limit, limit)).astype(np.float32)

    def check_same(self, other: "Spaces", what: str) -> None:
        """Refuse to use `what`, which was made for these spaces, in `other`."""
        if self._summary() != other._summary():
            raise InputError(
                f"The {what} is for {self._summary()}, but the environment has {other._summary()}."
            )

    def _summary(self) -> str:
        kind = "discrete actions" if self.discrete else "action dimensions"
        return f"{self.observation_size} observation columns and {self.action_size} {kind}"

    def to_json(self) -> dict[str, Any]:
        return {"observation": _to_json(self.observation), "action": _to_json(self.action)}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Spaces":
        return cls(space_from_json(data["observation"]), space_from_json(data["action"]))


def describe_space(given: Any) -> dict[str, Any] | None:
    """The stored form of a Gymnasium space, of `{n: 3}`, or of `{low: -1, high: 1, shape: [2]}`."""
    if given is None:
        return None
    try:
        if isinstance(given, Mapping) and "type" in given:
            given = space_from_json(given)
        elif isinstance(given, Mapping) and "n" in given:
            given = spaces.Discrete(**given)
        elif isinstance(given, Mapping):
            shape = given.get("shape")
            low, high = (np.array(given[side], np.float32, ndmin=1) for side in ("low", "high"))
            low, high = (np.broadcast_to(bound, shape or low.shape) for bound in (low, high))
            given = spaces.Box(low, high)
        return _to_json(given)
    except (AssertionError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError("Input should be a space, such as {n: 3} or {low: -1, high: 1}") from error


def choices(space: Any) -> np.ndarray:
    """The values of a Discrete space."""
    return np.arange(space.start, space.start + space.n)


def _flattens(space: gym.Space[Any]) -> bool:
    if isinstance(space, spaces.Dict):
        return all(map(_flattens, space.values()))
    return isinstance(space, spaces.Box | spaces.Discrete)


def _flatten(space: Any, values: Any) -> np.ndarray:
    if isinstance(space, spaces.Box):
        array = np.asarray(values, dtype=np.float32)
        if array.ndim == 1 and array.shape == space.shape:
            return array
        leading = array.ndim - len(space.shape)
        if array.shape[leading:] != space.shape:
            raise InputError(f"Expected values of shape {space.shape}, but got {array.shape}.")
        return array.reshape(*array.shape[:leading], math.prod(space.shape))
    if isinstance(space, spaces.Discrete):
        one_hot = np.asarray(values)[..., None] == choices(space)
        if not one_hot.any(-1).all():
            raise InputError(f"Got a value that is not in {space}.")
        return one_hot.astype(np.float32)
    return np.concatenate([_flatten(part, values[key]) for key, part in space.items()], axis=-1)


def _to_json(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "parts": [[key, _to_json(part)] for key, part in space.items()]}
    # JSON has no infinity, so bounds are text.
    low, high = (bound.astype(np.float64).astype(str).tolist() for bound in (space.low, space.high))
    return {"type": "Box", "dtype": space.dtype.name, "low": low, "high": high}


def space_from_json(data: Mapping[str, Any]) -> gym.Space[Any]:
    if data["type"] == "Discrete":
        return spaces.Discrete(data["n"], start=data["start"])
    if data["type"] == "Dict":
        return spaces.Dict([(key, space_from_json(part)) for key, part in data["parts"]])
    low, high = (np.array(data[key], np.float64).astype(data["dtype"]) for key in ("low", "high"))
    return spaces.Box(low, high, dtype=data["dtype"])
