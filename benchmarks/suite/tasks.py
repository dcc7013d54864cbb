"""The suite. Tune on one half of it, and look at the held-out half rarely."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from rairl_ray.envs.make import make_env

from . import experts, simulators, toys

_SUCCESSES = {"evaluation_duration": 50, "evaluation_interval": 10}


@dataclass(frozen=True)
class Task:
    """`demos` is a scripted expert, the name of a bundled set, or a file that the user supplies."""

    env: str | Callable[[], experts.Env]
    demos: str | Path | experts.Expert
    episodes: int
    steps: int
    held_out: bool = False
    config: dict[str, Any] = field(default_factory=_SUCCESSES.copy)

    def make(self) -> experts.Env:
        return make_env(self.env)


def _meta_world(name: str, held_out: bool = False) -> Task:
    env, expert = partial(simulators.meta_world, name), partial(experts.meta_world, name)
    return Task(env, expert, 5, 100_000, held_out)


def _cs285(name: str, steps: int, held_out: bool = False, **config: int) -> Task:
    return Task(name, Path(f"cs285/{name}.npz"), 2, steps, held_out, config)


def _bundled(name: str, held_out: bool = False) -> Task:
    return Task(name, name, 1, 20_000, held_out, {})


_FETCH = partial(simulators.fetch, "FetchPickAndPlace-v4")
_CONTINUOUS_LANDER = partial(simulators.lunar_lander, continuous=True)
_HUMAN_DOOR = Path("door_human/door_human.npz")
_ALL_DATA = {"evaluation_interval": 5}

TASKS = {
    "balance": Task(toys.Balance, experts.balance, 1, 20_000, config={}),
    "carry": Task(toys.Carry, experts.carry, 5, 30_000),
    "lander": Task(simulators.lunar_lander, experts.lunar_lander, 3, 50_000),
    "fetch": Task(_FETCH, experts.fetch_pick_and_place, 25, 100_000),
    "pick-place": _meta_world("pick-place-v3"),
    "hopper": _cs285("Hopper-v4", 26_000, demo_subsample=20),
    "cheetah": _cs285("HalfCheetah-v4", 26_000, demo_subsample=20),
    "hopper-all": _cs285("Hopper-v4", 20_000, **_ALL_DATA),
    "cartpole": _bundled("CartPole-v1"),
    "lander-continuous": Task(_CONTINUOUS_LANDER, experts.lunar_lander, 3, 50_000, held_out=True),
    "door-open": _meta_world("door-open-v3", held_out=True),
    "push": _meta_world("push-v3", held_out=True),
    "peg-insert": _meta_world("peg-insert-side-v3", held_out=True),
    "adroit-door": Task(simulators.adroit_door, _HUMAN_DOOR, 25, 200_000, held_out=True),
    "walker": _cs285("Walker2d-v4", 36_000, True, demo_subsample=20, evaluation_interval=4),
    "ant": _cs285("Ant-v4", 36_000, True, demo_subsample=20, evaluation_interval=4),
    "walker-all": _cs285("Walker2d-v4", 20_000, True, **_ALL_DATA),
    "acrobot": _bundled("Acrobot-v1", held_out=True),
    "pendulum": _bundled("Pendulum-v1", held_out=True),
}
