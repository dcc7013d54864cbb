"""What a method says about itself, and how its settings are resolved."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from rairl_ray.errors import InputError, did_you_mean
from rairl_ray.options import Options, member_keys
from rairl_ray.settings import (
    RETIRED,
    CloningOptions,
    LoopOptions,
    PolicyOptions,
    Settings,
    SpaceOptions,
)

if TYPE_CHECKING:
    from rairl_ray.demos import Demonstrations
    from rairl_ray.engine.update import Recipe
    from rairl_ray.rewards import Reward, Trained
    from rairl_ray.spaces import Spaces
    from rairl_ray.steps import Setup

METHODS: dict[str, Method] = {}
_REGULARIZERS = ("shannon", "tsallis", "exp", "cos", "sin")
_NETWORK_KEYS = ("actor_hidden", "critic_hidden", "reward_hidden")


@dataclass(frozen=True)
class Task:
    """What defaults may depend on. `chosen` has the user's settings, and the options' defaults."""

    chosen: Settings
    discrete: bool
    has_simulator: bool


# Where the condition holds, these defaults do. A value may be a function of the task.
Rule = tuple[Callable[[Task], bool], dict[str, Any]]


class Method(ABC):
    """A subclass with a `name` can be run under it."""

    name: ClassVar[str]
    groups: ClassVar[tuple[type[Options], ...]]
    # Defaults in place of the options' own. Later ones win.
    rules: ClassVar[Sequence[Rule]] = ()
    # The only way for the environment's reward to reach an update.
    takes_env_reward: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            METHODS[cls.name] = cls()

    @abstractmethod
    def recipe(self, setup: Setup) -> Recipe:
        """The parts and the steps of one update."""

    def own_rewards(self, trained: Trained) -> Sequence[Reward]:
        """For each member, the reward that its agent learns from, if that is learned."""
        return ()

    def reusable_rewards(self, trained: Trained) -> Sequence[Reward]:
        """For each member, a reward for new agents, if its own does not serve them."""
        return ()

    def teacher(self, settings: Settings) -> str | None:
        """The path of a saved reward to learn from."""
        return None

    def teacher_options(self, settings: Settings) -> dict[str, Any]:
        """`load_reward`'s keywords for it."""
        return {}

    def check_problem(self, settings: Settings, spaces: Spaces, demos: Demonstrations) -> None:
        """Refuse, before any training, settings that do not suit the demonstrations."""
        return None

    def inherited(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Defaults that come from a file which `given` names."""
        return {}

    @cached_property
    def keys(self) -> list[str]:
        return [key for group in self.groups for key in group.model_fields]

    @cached_property
    def member_keys(self) -> list[str]:
        return member_keys(self.groups)

    @property
    def imitates(self) -> bool:
        return CloningOptions in self.groups

    @property
    def iterates(self) -> bool:
        return LoopOptions in self.groups

    @property
    def needs_simulator(self) -> bool:
        return SpaceOptions not in self.groups

    def fixed_defaults(self) -> dict[str, Any]:
        """Each key's default, or None where that depends on the task or on other settings."""
        varying = {key for _, values in self.rules for key in values}
        values = Settings(self.groups, {}).flat()
        return {key: None if key in varying else value for key, value in values.items()}

    def networks_of(self, config: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
        keys = (key for key in _NETWORK_KEYS if key in self.keys and key in config)
        return {key: tuple(config[key]) for key in keys}

    def check_keys(self, given: Mapping[str, Any]) -> None:
        for key in given:
            if key in RETIRED:
                raise InputError(f"'{key}' is gone, since 'clone_anchor' does its job. Remove it.")
            if key not in self.keys:
                owners = [name for name, other in METHODS.items() if key in other.keys]
                hint = f" It belongs to {', '.join(owners)}." if owners else ""
                hint = hint or did_you_mean(str(key), self.keys)
                raise InputError(f"{self.name} has no setting '{key}'.{hint}")

    def check(self, given: Mapping[str, Any]) -> Settings:
        """`given` with the options' own defaults: all that can be known before the task is."""
        self.check_keys(given)
        settings = Settings(self.groups, _without_none(given))
        policy = settings[PolicyOptions]
        if policy.regularizer not in _REGULARIZERS and ":" not in policy.regularizer:
            raise InputError(
                f"Unknown regularizer '{policy.regularizer}'. "
                f"Use {', '.join(_REGULARIZERS)}, or module:Class."
            )
        if policy.regularizer != "tsallis" and policy.q != 1:
            raise InputError(
                f"q = {policy.q:g} needs 'regularizer: tsallis', not '{policy.regularizer}'."
            )
        return settings

    def resolve(
        self, given: Mapping[str, Any], discrete: bool, has_simulator: bool = True
    ) -> Settings:
        """`given`, with every default filled in to suit it and the actions."""
        given = _without_none(given)
        given = self.inherited(given) | given
        task = Task(self.check(given), discrete, has_simulator)
        name = task.chosen[PolicyOptions].regularizer
        if not discrete and name not in ("shannon", "tsallis"):
            raise InputError(
                f"Regularizer '{name}' needs discrete actions. "
                "With continuous actions, shannon and tsallis work."
            )
        suited = {
            key: value(task) if callable(value) else value
            for applies, values in self.rules
            if applies(task)
            for key, value in values.items()
            if key not in given
        }
        return task.chosen.replace(**suited)


def find_method(name: object) -> Method:
    if not isinstance(name, str) or name not in METHODS:
        raise InputError(f"Unknown algorithm {name!r}. Use one of {', '.join(METHODS)}.")
    return METHODS[name]


def _without_none(given: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in given.items() if value is not None}
