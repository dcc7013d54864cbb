"""Options and defaults that several methods share."""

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
# From this many transitions on, the clone is good, and has only to be refined.
_AMPLE_TRANSITIONS = 500


def always(task: Task) -> bool:
    return True


def discrete(task: Task) -> bool:
    return task.discrete


def continuous(task: Task) -> bool:
    return not task.discrete


def warm(task: Task) -> bool:
    """With continuous actions."""
    return continuous(task) and task.chosen[ImitationOptions].warm_start


def ample(task: Task) -> bool:
    return task.transitions >= _AMPLE_TRANSITIONS


def refining(task: Task) -> bool:
    return warm(task) and ample(task)


def repairing(task: Task) -> bool:
    return warm(task) and not ample(task)


def _reg_weight(task: Task) -> float:
    """λ rises geometrically from q = 1 to q = 2."""
    first, last = 0.002 if warm(task) else 0.005, 0.05
    return float(first * (last / first) ** min(task.chosen[PolicyOptions].q - 1, 1))


CLONING_RULES: list[Rule] = [(always, {"squashed_cloning": ample})]
IMITATION_RULES: list[Rule] = [
    *CLONING_RULES,
    (always, {"gamma": 0.97}),
    (discrete, SMALL | {"reg_weight": 0.3}),
    (continuous, QUICK | {"reg_weight": _reg_weight, "policy_average": 500}),
    # A warm start is soon near the expert, and must then stay there.
    (warm, {"initial_std": 0.2, "gamma": 0.98, "policy_average": 10_000, "settling_updates": 3000}),
    (refining, {"actor_lr": 1e-4, "clone_anchor": 30.0}),
    (repairing, {"critic_hidden": (256, 256), "cloning_weight": 2.0, "action_prior": 3.0}),
]
