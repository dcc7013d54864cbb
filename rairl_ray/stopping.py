"""When a run ends."""

import math
from collections.abc import Mapping
from typing import Any

from rairl_ray.errors import InputError, did_you_mean

Stop = dict[str, float]
_DEFAULT: Stop = {"env_steps": 100_000}
# Each name that `stop` takes, and the measure that it means.
_MEASURES = {
    "num_env_steps_sampled_lifetime": "env_steps",
    "env_runners/num_env_steps_sampled_lifetime": "env_steps",
    "timesteps_total": "env_steps",
    "env_steps": "env_steps",
    "training_iteration": "training_iteration",
    "time_total_s": "time_total_s",
    "cpu_seconds": "cpu_seconds",
    "score": "score",
    "success_rate": "success_rate",
    "eval_return": "eval_return",
    "evaluation/env_runners/episode_return_mean": "eval_return",
    "env_runners/episode_return_mean": "train_return",
}
# The measures that some runs never have, and what they take.
_NEEDS = {
    "score": "demonstrations with rewards, and finite returns to compare",
    "eval_return": "a simulator with finite rewards",
    "success_rate": "an environment with 'is_success' or 'success' in its info",
    "held_out_error": "a run without a simulator",
}


def parse_stop(given: Mapping[str, Any]) -> Stop:
    stop: Stop = {}
    for name, limit in given.items():
        if name not in _MEASURES:
            hint = did_you_mean(str(name), _MEASURES) or f" Use {', '.join(_MEASURES)}."
            raise InputError(f"Cannot stop on '{name}'.{hint}")
        if (
            isinstance(limit, bool)
            or not isinstance(limit, int | float)
            or not math.isfinite(limit)
        ):
            raise InputError(f"The stop '{name}' must be a number, not {limit!r}.")
        if limit <= 0 and _MEASURES[name] in ("env_steps", "training_iteration"):
            raise InputError(f"The stop '{name}' must be greater than 0.")
        if name == "success_rate" and not 0 <= limit <= 1:
            raise InputError(f"The stop 'success_rate' must be from 0 to 1, not {limit:g}.")
        stop[_MEASURES[name]] = limit
    return stop or dict(_DEFAULT)


def reached(stop: Stop, measures: Mapping[str, Any]) -> bool:
    return any(measures.get(key) is not None and measures[key] >= stop[key] for key in stop)


def unmeasured(stop: Stop, ranked_by: str | None, measures: Mapping[str, Any]) -> str | None:
    """Why a run with these measures could never stop, or never be ranked."""
    if ranked_by in _NEEDS and measures.get(ranked_by) is None:
        return f"Cannot rank it by '{ranked_by}', which needs {_NEEDS[ranked_by]}."
    lacking = [k for k in _NEEDS if measures.get(k) is None or math.isnan(measures[k])]
    if set(stop) <= set(lacking):
        key = next(iter(stop))
        return f"It would never stop: '{key}' needs {_NEEDS[key]}. Also stop on 'env_steps'."
    return None


def counts_steps(stop: Stop) -> bool:
    """Whether runs with this stop all end together."""
    return set(stop) <= {"env_steps", "training_iteration"}


def planned_steps(stop: Stop, steps_per_iteration: int) -> int | None:
    by_iteration = stop.get("training_iteration", math.inf) * steps_per_iteration
    steps = min(stop.get("env_steps", math.inf), by_iteration)
    return math.ceil(steps) if steps < math.inf else None
