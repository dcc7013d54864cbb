"""The user's own candidates for a reward, `reward_features`."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from rairl_ray.errors import InputError, describe
from rairl_ray.imports import import_object, register
from rairl_ray.rewards.task.quantities import Describe, Steps
from rairl_ray.spaces import Spaces

# From batches of flat observations, actions and next observations, to named arrays [row].
Features = Callable[[np.ndarray, np.ndarray, np.ndarray], Mapping[str, Any]]


class StoredName(str):
    """A function's name that was read from a file, which may not make it run."""


def _named(value: Any) -> Any:
    if isinstance(value, StoredName):
        raise InputError(not_named(value, "reward_features=YOUR_FUNCTION"))
    return register(value) if callable(value) else value


# A setting: the function, or its name as `module:function`.
FeaturesName = Annotated[str | None, BeforeValidator(_named)]


def not_named(stored: object, remedy: str) -> str:
    return (
        f"This needs the function '{stored}', which a stored file may not call. "
        f"Name it yourself, as in {remedy}."
    )


def describer(spaces: Spaces, features: Features | str | None) -> Describe:
    function = import_object(features) if isinstance(features, str) else features

    def steps(observations: np.ndarray, states: np.ndarray, codes: np.ndarray) -> Steps:
        named = _call(function, observations, spaces.decode(codes), states) if features else {}
        return Steps(observations, states, codes if spaces.discrete else np.tanh(codes), named)

    return steps


def _call(function: Any, *batch: np.ndarray) -> dict[str, np.ndarray]:
    rows = len(batch[0])
    try:
        result = function(*(column.copy() for column in batch))
    except Exception as error:
        raise InputError(f"'reward_features' failed. {describe(error)}") from error
    try:
        named = {str(k): np.asarray(v, np.float64).reshape(rows) for k, v in result.items()}
    except (AttributeError, TypeError, ValueError):
        raise InputError(
            "'reward_features' must return a dict of arrays, each with one number for each of "
            f"the {rows} steps that it is given."
        ) from None
    for name in (name for name, values in named.items() if not np.isfinite(values).all()):
        raise InputError(f"'reward_features' gave NaN or inf for '{name}'.")
    return named
