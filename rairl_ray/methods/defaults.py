"""Options and defaults that several methods share."""

import math

from rairl_ray.demos.reading import Reading
from rairl_ray.methods.base import Rule, Task
from rairl_ray.settings import (
    ActorOptions,
    CloningOptions,
    CriticOptions,
    EngineOptions,
    EvaluationOptions,
    ImitationOptions,
    LoopOptions,
    PolicyOptions,
    RunOptions,
)

COMMON = (RunOptions, EvaluationOptions, PolicyOptions)
ACTOR_CRITIC = (*COMMON, ActorOptions, CriticOptions, EngineOptions, LoopOptions)
CLONING = (Reading, CloningOptions)
IMITATION = (*ACTOR_CRITIC, *CLONING, ImitationOptions)

SMALL = {"actor_hidden": (64, 64), "critic_hidden": (64, 64)}
# A learned reward is dense, and small networks follow it in fewer steps and a third of the time.
QUICK = {
    "actor_hidden": (128, 128),
    "critic_hidden": (128, 128),
    "train_batch_size": 128,
    "actor_lr": 1e-3,
}


def always(task: Task) -> bool:
    return True


def discrete(task: Task) -> bool:
    return task.discrete


def continuous(task: Task) -> bool:
    return not task.discrete


def warm(task: Task) -> bool:
    return task.chosen[ImitationOptions].warm_start


def warm_continuous(task: Task) -> bool:
    return warm(task) and continuous(task)


def warm_discrete(task: Task) -> bool:
    return warm(task) and discrete(task)


def _reference_std(task: Task) -> float:
    """With it, Ω is 0 at σ = 0.2, and its slope in each log σ is −λk, for any q and dimension."""
    m = task.chosen[PolicyOptions].q - 1
    return 0.2 * math.exp(math.log1p(m) / m / 2 if m else 1 / 2)


IMITATION_RULES: list[Rule] = [
    (always, {"gamma": 0.97}),
    (discrete, SMALL | {"reg_weight": 0.3}),
    (continuous, QUICK | {"reg_weight": 0.005, "policy_average": 500}),
    (continuous, {"reference_std": _reference_std}),
    # A warm start is soon near the expert, and must then stay there.
    (warm, {"gamma": 0.98, "policy_average": 10_000, "actor_lr": 6e-4, "train_batch_size": 128}),
    (warm_discrete, {"reg_weight": 0.1}),
    (warm_continuous, {"reg_weight": 0.002, "initial_std": 0.2}),
    (warm_continuous, {"exploration_std": 0.3, "exploration_correlation": 0.6}),
]
