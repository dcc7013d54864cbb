"""Every training setting, with its limits and defaults. `docs/settings.md` explains them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from rairl_ray.demos.reading import Reading
from rairl_ray.errors import InputError, did_you_mean
from rairl_ray.imports import register
from rairl_ray.options import Count, Layers, Options, Positive, Size, Weight, parse


def _named(value: Any) -> Any:
    return register(value) if isinstance(value, type) else value


REGULARIZERS = ("shannon", "tsallis", "exp", "cos", "sin")
RAIRL_REWARD_MODELS = ("nsm", "dbm")


class _Common(Options):
    seed: Count = 0
    actor_hidden: Layers = (256, 256)
    initial_std: Positive = 0.6
    regularizer: Annotated[str, BeforeValidator(_named)] = "tsallis"
    q: Annotated[Weight, Field(ge=1)] = 1.0
    expert: str | Path | None = None
    evaluation_interval: Count = 2
    evaluation_duration: Annotated[Size, Field(le=100_000)] = 10
    num_cpus_for_main_process: Size = 1
    num_gpus: Annotated[Weight, Field(le=1)] = 0


class _ActorCritic(Options):
    k: Positive = 1.0
    reg_weight: Positive = 0.03
    reference_std: Positive = 0.2
    gamma: Annotated[Weight, Field(lt=1)] = 0.99
    n_step: Annotated[Size, Field(le=20)] = 1
    policy_average: Count = 1000
    tau: Annotated[Positive, Field(le=1)] = 0.02
    actor_lr: Positive = 3e-4
    critic_lr: Positive = 1e-3
    lr_decay_steps: Count = 0
    critic_hidden: Layers = (256, 256)
    critic_layer_norm: bool = True
    saturation_penalty: Weight = 0.01
    grad_clip: Positive = 1000.0
    train_batch_size: Annotated[Size, Field(ge=2, le=65_536)] = 256
    updates_per_step: Annotated[Positive, Field(le=1000)] = 1.0
    replay_capacity: Annotated[Size, Field(le=100_000_000)] = 1_000_000
    num_steps_sampled_before_learning_starts: Count = 1000
    num_env_runners: Annotated[Count, Field(le=1024)] = 0
    num_envs_per_env_runner: Annotated[Size, Field(le=4096)] = 1
    rollout_fragment_length: Annotated[Size, Field(le=100_000)] | Literal["auto"] = "auto"
    min_sample_timesteps_per_iteration: Size = 1000
    total_steps: Size | None = None
    fast_path: bool | Literal["auto"] = "auto"


class _Demonstrated(Reading):
    demos: Any = None
    cloning_steps: Size = 2000
    squashed_cloning: bool = False
    standardize_observations: bool = True


class _Adversarial(Options):
    reward_hidden: Layers = (128, 128)
    reward_lr: Positive = 3e-4
    gradient_penalty: Weight = 0.3
    demo_fraction: Annotated[Positive, Field(le=0.5)] = 0.25
    demos_in_critic: bool = True
    absorbing_state: bool = True
    fresh_negatives: bool = False
    value_clip: Positive = 50.0
    t_clip: Positive = 20.0
    warm_start: bool = True
    actor_delay: Count = 2000
    cloning_weight: Weight = 10.0
    action_prior: Weight = 0.0
    clone_anchor: Weight = 0.0
    settling_updates: Count = 0


class _RewardChoice(Options):
    reward_model: str | None = None
    density_weight: Weight = 1.0
    density_min_std: Positive = 0.1


class _SavedReward(Options):
    reward: str | Path | None = None
    standardize_observations: bool = True


class _Shaping(Options):
    state_only: bool = False


class Settings(
    _Common, _ActorCritic, _Demonstrated, _Adversarial, _RewardChoice, _Shaping, _SavedReward
):
    """The settings of one run, with every default filled in."""

    @property
    def steps_per_env(self) -> int:
        """How many steps each environment takes between two blocks of updates."""
        if self.rollout_fragment_length == "auto":
            return -(-50 // self.num_envs)
        return self.rollout_fragment_length

    @property
    def num_envs(self) -> int:
        return max(1, self.num_env_runners) * self.num_envs_per_env_runner

    @property
    def demo_rows(self) -> int:
        """Demonstrated transitions in each batch."""
        return max(1, int(self.demo_fraction * self.train_batch_size)) if self.reward_model else 0

    @property
    def replay_rows(self) -> int:
        return self.train_batch_size - (self.demo_rows if self.demos_in_critic else 0)

    def updates_due(self, env_steps: int) -> int:
        learning_steps = env_steps - self.num_steps_sampled_before_learning_starts
        return max(0, int(learning_steps * self.updates_per_step))


# The members of a pack may differ in these settings and in no others.
MEMBER_KEYS = (
    "seed",
    "q",
    "k",
    "reg_weight",
    "reference_std",
    "initial_std",
    "gamma",
    "tau",
    "actor_lr",
    "critic_lr",
    "reward_lr",
    "saturation_penalty",
    "grad_clip",
    "gradient_penalty",
    "value_clip",
    "t_clip",
    "actor_delay",
    "cloning_weight",
    "action_prior",
    "settling_updates",
    "density_weight",
)

NETWORK_KEYS = ("actor_hidden", "critic_hidden", "reward_hidden")
# An agent that learns from a saved reward takes these from the reward's own run.
REWARD_TASK_KEYS = ("gamma", "regularizer", "q", "k", "reg_weight", "reference_std")


@dataclass(frozen=True)
class Method:
    """An algorithm as data: the settings that it takes, and its own defaults."""

    name: str
    groups: tuple[type[Options], ...]
    defaults: dict[str, Any] = field(default_factory=dict)
    discrete_defaults: dict[str, Any] = field(default_factory=dict)
    continuous_defaults: dict[str, Any] = field(default_factory=dict)

    @property
    def keys(self) -> list[str]:
        return [key for group in self.groups for key in group.model_fields]

    @property
    def imitates(self) -> bool:
        return _Demonstrated in self.groups

    @property
    def interacts(self) -> bool:
        return _ActorCritic in self.groups

    def fixed_defaults(self) -> dict[str, Any]:
        """Each key's default, or None where that depends on the task or on other settings."""
        varying = {"reg_weight", "initial_std", "squashed_cloning"}
        varying |= {*self.discrete_defaults, *self.continuous_defaults}
        if _Adversarial in self.groups:
            varying |= {*_WARM, *_REFINING, *_REPAIRING}
        if _SavedReward in self.groups:
            varying |= {*REWARD_TASK_KEYS, *_QUICK}
        values = dict(Settings(**self.defaults))
        return {key: None if key in varying else values[key] for key in self.keys}

    def networks_of(self, config: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
        return {
            key: tuple(config[key]) for key in NETWORK_KEYS if key in self.keys and key in config
        }

    def config_of(self, settings: Settings) -> dict[str, Any]:
        return {key: getattr(settings, key) for key in self.keys}

    def check_keys(self, given: Mapping[str, Any]) -> None:
        for key in given:
            if key not in self.keys:
                owners = [name for name, other in METHODS.items() if key in other.keys]
                hint = f" It belongs to {', '.join(owners)}." if owners else ""
                hint = hint or did_you_mean(str(key), self.keys)
                raise InputError(f"{self.name} has no setting '{key}'.{hint}")

    def resolve(self, given: Mapping[str, Any], discrete: bool, transitions: int = 0) -> Settings:
        """Check `given`, and fill in defaults that suit it, the actions and the demonstrations."""
        self.check_keys(given)
        given = {key: value for key, value in given.items() if value is not None}
        continuous = self.continuous_defaults | (_QUICK if given.get("reward") else {})
        defaults = self.defaults | (self.discrete_defaults if discrete else continuous)
        ample = transitions >= _AMPLE_TRANSITIONS
        settings = parse(Settings, defaults | {"squashed_cloning": ample} | dict(given))
        _check_regularizer(settings, discrete)
        self._check_combination(settings, given)
        if settings.reward_model is None or discrete:
            return settings
        # λ at q = 1, from where it rises to that at q = 2.
        first, last, share = 0.002 if settings.warm_start else 0.005, 0.05, min(settings.q - 1, 1)
        suited: dict[str, Any] = {"reg_weight": first * (last / first) ** share}
        if settings.warm_start:
            suited |= _WARM | (_REFINING if ample else _REPAIRING)
        return settings.model_copy(update={k: v for k, v in suited.items() if k not in given})

    def _check_combination(self, settings: Settings, given: Mapping[str, Any]) -> None:
        if given.get("reward_model", "nsm") not in RAIRL_REWARD_MODELS:
            raise InputError(
                f"Setting 'reward_model' is {settings.reward_model!r}; use nsm or dbm."
            )
        if settings.reward_model == "shaped" and settings.fresh_negatives:
            raise InputError(
                "AIRL's reward needs the next state, so 'fresh_negatives' must be false."
            )


def _check_regularizer(settings: Settings, discrete: bool) -> None:
    name = settings.regularizer
    if name not in REGULARIZERS and ":" not in name:
        raise InputError(
            f"Unknown regularizer '{name}'. Use {', '.join(REGULARIZERS)}, or module:Class."
        )
    if not discrete and name not in ("shannon", "tsallis"):
        raise InputError(
            f"Regularizer '{name}' needs discrete actions. "
            "With continuous actions, shannon and tsallis work."
        )
    if name != "tsallis" and settings.q != 1:
        raise InputError(f"q = {settings.q:g} needs 'regularizer: tsallis', not '{name}'.")


_IMITATION = (_Common, _ActorCritic, _Demonstrated, _Adversarial)
_ADVERSARIAL = {"gamma": 0.97}
_SMALL = {"actor_hidden": (64, 64), "critic_hidden": (64, 64), "reward_hidden": (64, 64)}
_DISCRETE = _SMALL | {"reg_weight": 0.3, "gradient_penalty": 0.03, "fresh_negatives": True}
# A learned reward is dense, and small networks follow it in fewer steps and a third of the time.
_QUICK = {
    "actor_hidden": (128, 128),
    "critic_hidden": (128, 128),
    "train_batch_size": 128,
    "actor_lr": 1e-3,
}
_CONTINUOUS = _QUICK | {
    "n_step": 3,
    "reward_lr": 1e-3,
    "gradient_penalty": 1.5,
    "policy_average": 500,
}
# A warm start is soon near the expert, and must then stay there.
_WARM = {"initial_std": 0.2, "gamma": 0.98, "policy_average": 10_000, "settling_updates": 3000}
# From this many transitions on, the clone is good, and has only to be refined.
_AMPLE_TRANSITIONS = 500
_REFINING = {"actor_lr": 1e-4, "gradient_penalty": 0.3, "clone_anchor": 30.0}
_REPAIRING = {"critic_hidden": (256, 256), "cloning_weight": 2.0, "action_prior": 3.0}

METHODS = {
    method.name: method
    for method in (
        Method("RAC", (_Common, _ActorCritic, _SavedReward), {}, _SMALL),
        Method(
            "RAIRL",
            (*_IMITATION, _RewardChoice),
            _ADVERSARIAL | {"reward_model": "nsm"},
            _DISCRETE,
            _CONTINUOUS,
        ),
        Method(
            "AIRL",
            (*_IMITATION, _Shaping),
            _ADVERSARIAL | {"reward_model": "shaped"},
            _DISCRETE | {"fresh_negatives": False},
            _CONTINUOUS,
        ),
        Method(
            "GAIL",
            _IMITATION,
            _ADVERSARIAL | {"reward_model": "classifier"},
            _DISCRETE,
            _CONTINUOUS,
        ),
        Method("BC", (_Common, _Demonstrated), {"initial_std": 0.2}, _SMALL, _QUICK),
    )
}


def find_method(name: object) -> Method:
    if not isinstance(name, str) or name not in METHODS:
        raise InputError(f"Unknown algorithm {name!r}. Use one of {', '.join(METHODS)}.")
    return METHODS[name]
