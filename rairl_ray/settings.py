"""The groups of options that several methods share, each named after the part that reads it.

`docs/settings.md` explains them. A method's own options are in its file.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast

from pydantic import BeforeValidator, Field

from rairl_ray.imports import register
from rairl_ray.options import (
    PER_MEMBER,
    Count,
    Layers,
    Options,
    Positive,
    Size,
    Weight,
    member_keys,
    parse,
)
from rairl_ray.spaces import describe_space

Group = TypeVar("Group", bound=Options)
_Space = Annotated[dict[str, Any] | None, BeforeValidator(describe_space)]
# Settings that stored runs have, and that are gone. With its type, a value names such a run.
RETIRED: dict[str, type] = {"action_prior": float, "settling_updates": int}


def _named(value: Any) -> Any:
    return register(value) if isinstance(value, type) else value


class RunOptions(Options):
    seed: Annotated[Count, PER_MEMBER] = 0
    num_cpus_for_main_process: Size = 1
    num_gpus: Annotated[Weight, Field(le=1)] = 0


class EvaluationOptions(Options):
    expert: str | Path | None = None
    evaluation_interval: Count = 2
    evaluation_duration: Annotated[Size, Field(le=100_000)] = 10


class SpaceOptions(Options):
    """A method with these can do without a simulator."""

    observation_space: _Space = None
    action_space: _Space = None


class PolicyOptions(Options):
    actor_hidden: Layers = (256, 256)
    initial_std: Annotated[Positive, PER_MEMBER] = 0.6
    regularizer: Annotated[str, BeforeValidator(_named)] = "tsallis"
    q: Annotated[Weight, Field(ge=1), PER_MEMBER] = 1.0

    @property
    def sparse(self) -> bool:
        """Whether the best discrete policy can have exact zeros."""
        return self.q > 1 or self.regularizer not in ("shannon", "tsallis")


class ActorOptions(Options):
    k: Annotated[Positive, PER_MEMBER] = 1.0
    reg_weight: Annotated[Positive, PER_MEMBER] = 0.03
    reference_std: Annotated[Positive, PER_MEMBER] = 0.2
    actor_lr: Annotated[Positive, PER_MEMBER] = 3e-4
    saturation_penalty: Annotated[Weight, PER_MEMBER] = 0.01
    policy_average: Count = 1000
    exploration_std: Annotated[Weight, Field(le=1)] = 0.0
    exploration_correlation: Annotated[Weight, Field(lt=1)] = 0.0


class CriticOptions(Options):
    gamma: Annotated[Weight, Field(lt=1), PER_MEMBER] = 0.99
    n_step: Annotated[Size, Field(le=20)] = 1
    tau: Annotated[Positive, Field(le=1), PER_MEMBER] = 0.02
    critic_lr: Annotated[Positive, PER_MEMBER] = 1e-3
    critic_hidden: Layers = (256, 256)
    critic_layer_norm: bool = True
    value_clip: Annotated[Positive, PER_MEMBER] = 50.0


class EngineOptions(Options):
    train_batch_size: Annotated[Size, Field(ge=2, le=65_536)] = 256
    grad_clip: Annotated[Positive, PER_MEMBER] = 1000.0
    lr_decay_steps: Count = 0
    replay_capacity: Annotated[Size, Field(le=100_000_000)] = 1_000_000
    fast_path: bool | Literal["auto"] = "auto"


class LoopOptions(Options):
    """How steps and updates take turns."""

    updates_per_step: Annotated[Positive, Field(le=1000)] = 1.0
    num_steps_sampled_before_learning_starts: Count = 1000
    num_env_runners: Annotated[Count, Field(le=1024)] = 0
    num_envs_per_env_runner: Annotated[Size, Field(le=4096)] = 1
    rollout_fragment_length: Annotated[Size, Field(le=100_000)] | Literal["auto"] = "auto"
    min_sample_timesteps_per_iteration: Size = 1000
    total_steps: Size | None = None

    @property
    def num_envs(self) -> int:
        return max(1, self.num_env_runners) * self.num_envs_per_env_runner

    @property
    def steps_per_env(self) -> int:
        """How many steps each environment takes between two blocks of updates."""
        if self.rollout_fragment_length == "auto":
            return -(-50 // self.num_envs)
        return self.rollout_fragment_length

    def updates_due(self, env_steps: int) -> int:
        learning_steps = env_steps - self.num_steps_sampled_before_learning_starts
        return max(0, int(learning_steps * self.updates_per_step))


class CloningOptions(Options):
    """A method with these imitates."""

    demos: Any = None
    standardize_observations: bool = True
    difference_features: bool = True
    cloning_steps: Size = 2000
    cloning_sparsity: Weight = 0.5
    squashed_cloning: bool = True


class ImitationOptions(Options):
    """How demonstrations and their clone take part in the updates."""

    demo_fraction: Annotated[Positive, Field(le=0.5)] = 0.25
    warm_start: bool = True
    actor_delay: Annotated[Count, PER_MEMBER] = 2000
    cloning_weight: Annotated[Weight, PER_MEMBER] = 2.0
    clone_anchor: Annotated[Weight, PER_MEMBER] = 30.0


class DiscriminatorOptions(Options):
    reward_hidden: Layers = (128, 128)
    reward_lr: Annotated[Positive, PER_MEMBER] = 3e-4
    gradient_penalty: Annotated[Weight, PER_MEMBER] = 0.1
    reward_sharpness: Weight = 3.0
    demos_in_critic: bool = True
    absorbing_state: bool = True
    fresh_negatives: bool = False
    clone_fallback: bool = True
    t_clip: Annotated[Positive, PER_MEMBER] = 20.0


class Settings:
    """One run's checked options, by group: `settings[CriticOptions].gamma`."""

    def __init__(self, groups: Iterable[type[Options]], values: Mapping[str, Any]) -> None:
        self._groups = {group: parse(group, values) for group in groups}

    def __getitem__(self, group: type[Group]) -> Group:
        return cast(Group, self._groups[group])

    def __contains__(self, group: type[Options]) -> bool:
        return group in self._groups

    def flat(self) -> dict[str, Any]:
        """As a config has them."""
        return {key: value for options in self._groups.values() for key, value in options}

    def numbers(self) -> dict[str, float]:
        """Those in which the members of a pack may differ."""
        values = self.flat()
        return {key: values[key] for key in member_keys(self._groups)}

    def replace(self, **changes: Any) -> "Settings":
        return Settings(self._groups, self.flat() | changes)
