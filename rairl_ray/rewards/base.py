"""A learned reward as a function of raw transitions."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from rairl_ray.demos import Demonstrations
from rairl_ray.hyperparameters import Hyperparameters, stack_numbers
from rairl_ray.losses.critic import with_termination
from rairl_ray.networks.features import Features
from rairl_ray.networks.policy import PackPolicy
from rairl_ray.networks.standardizer import Standardizer
from rairl_ray.rollout.player import Player
from rairl_ray.settings import Settings
from rairl_ray.spaces import Spaces
from rairl_ray.transitions import Transitions

Arrays = dict[str, np.ndarray]
_NUMBERS = ("gamma", "q", "k", "reg_weight", "reference_std", "value_clip")
# As near to the edge of the action box as float32 keeps atanh finite.
_EDGE = 1 - 1e-6
_ROWS_AT_ONCE = 4096


class Common(NamedTuple):
    """What every kind of reward begins with."""

    spaces: Spaces
    settings: dict[str, Any]
    standardizer: Standardizer


@dataclass(frozen=True)
class Trained:
    """A pack as it is now, which rewards are made from."""

    members: Sequence[Settings]
    state: Mapping[str, Tensor]
    features: Features
    policy: PackPolicy
    demos: Demonstrations | None
    player: Player | None
    env_steps: int

    def common(self, member: int, **more_settings: Any) -> Common:
        values = self.members[member].flat()
        settings = {key: values[key] for key in ("regularizer", *_NUMBERS)} | more_settings
        return Common(self.policy.spaces, settings, self.policy.standardizer)


@dataclass(frozen=True, eq=False)
class Reward(ABC):
    """One run's reward. It takes and gives NumPy values in the environment's own units.

    A kind's `version` rises whenever the same file would give other values.
    """

    spaces: Spaces
    settings: dict[str, Any]
    standardizer: Standardizer
    absorbing_reward: float

    kind: ClassVar[str]
    version: ClassVar[int]

    @abstractmethod
    def of_step(self, raw: Transitions) -> Tensor:
        """Without the absorbing state's value, for [1, row, width] with raw observations."""

    @abstractmethod
    def to_stored(self) -> tuple[dict[str, Any], Arrays]:
        """What this kind needs beside the four fields above."""

    @classmethod
    @abstractmethod
    def from_stored(cls, common: Common, info: Mapping[str, Any], arrays: Arrays) -> Self:
        """`info` also has `absorbing_reward`."""

    def __call__(self, obs: Any, action: Any, next_obs: Any, terminated: Any) -> Any:
        """The reward of one transition, or the rewards of a batch.

        `terminated` adds the value of the absorbing state; a time limit must not set it.
        """
        observations, successors = self.spaces.as_flat(obs), self.spaces.as_flat(next_obs)
        ended = np.broadcast_to(terminated, observations.shape[:-1])[..., None].astype(np.float32)
        rewards = self.of_codes(observations, successors, self.encode(action), ended)
        return rewards[..., 0][()]

    def encode(self, actions: Any) -> np.ndarray:
        return self.spaces.encode(actions, _EDGE)

    def of_codes(
        self,
        observations: np.ndarray,
        next_observations: np.ndarray,
        codes: np.ndarray,
        terminated: np.ndarray,
    ) -> np.ndarray:
        """For flat arrays [..., width]."""
        columns = (observations, next_observations, codes, np.zeros_like(terminated), terminated)
        raw = Transitions._make(
            torch.from_numpy(column.copy()).reshape(1, -1, column.shape[-1]) for column in columns
        )
        parts = raw.chunk(1 + terminated.size // _ROWS_AT_ONCE)
        rewards = torch.cat([self.of_step(part) for part in parts], 1)
        absorbing = torch.tensor(self.absorbing_reward)
        rewards = with_termination(rewards, raw.terminated, absorbing, self.hp.gamma)
        return rewards.numpy().reshape(terminated.shape)

    @cached_property
    def hp(self) -> Hyperparameters:
        return Hyperparameters(**stack_numbers([{key: self.settings[key] for key in _NUMBERS}]))

    @cached_property
    def omega(self) -> Any:
        return self.hp.omega(self.settings["regularizer"], self.spaces.discrete)
