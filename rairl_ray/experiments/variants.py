"""From an experiment's grids and samplers to single configs."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from ray import tune
from ray.tune.search.variant_generator import generate_variants, parse_spec_vars

from rairl_ray.errors import InputError, describe
from rairl_ray.experiments.experiment import MAX_RUNS, Experiment
from rairl_ray.merging import SAMPLERS, merged, search_kind

_ALIASES = {"train_batch_size_per_learner": "train_batch_size", "num_workers": "num_env_runners"}


def search_spaces(experiment: Experiment) -> list[dict[str, Any]]:
    """One flat space for each variant, with `run` and `env` beside the settings."""
    spaces = []
    for variant in experiment.variants:
        config = overlaid(experiment, variant.get("config") or {}, variant.get("env"))
        space = {"run": variant.get("run", experiment.run), **config}
        space["env"] = variant.get("env", experiment.env) or config.get("env")
        if space.pop("framework", "torch") != "torch":
            raise InputError("'framework' can only be torch.")
        spaces.append({_ALIASES.get(key, key): _domain(key, value) for key, value in space.items()})
    return spaces


def overlaid(experiment: Experiment, changes: dict[str, Any], env: Any) -> dict[str, Any]:
    """Its config with `changes`. Another `env` with an env_config of its own inherits none."""
    own = experiment.env or experiment.config.get("env")
    other = own and search_kind(own) is None and (env or changes.get("env") or own) != own
    replaced = {key: value for key, value in changes.items() if other and key == "env_config"}
    return dict(merged(experiment.config, changes) | replaced)


def expand(experiment: Experiment) -> Iterator[dict[str, Any]]:
    """Every run's config. The same file always gives the same draws."""
    spaces = search_spaces(experiment)
    grids = ([len(values) for _, values in parse_spec_vars(space)[2]] for space in spaces)
    total = sum(map(math.prod, grids)) * experiment.num_samples
    if total > MAX_RUNS:
        raise InputError(f"The sweep has {total:,} runs. The limit is {MAX_RUNS:,}.")
    rng = np.random.default_rng(0)
    for sample in range(experiment.num_samples):
        for space in spaces:
            for _, config in generate_variants({"seed": sample} | space, random_state=rng):
                yield config


def _domain(name: str, value: Any) -> Any:
    """Turn YAML's `{uniform: [a, b]}` and its like into Tune's objects."""
    if not isinstance(value, dict):
        return value
    if not (kind := search_kind(value)):
        return {key: _domain(key, part) for key, part in value.items()}
    arguments = value[kind]
    if not isinstance(arguments, list | tuple | range) or not arguments:
        raise InputError(f"'{name}': {kind} takes a list of values, not {arguments!r}.")
    try:
        return getattr(tune, kind)(*(arguments if kind in SAMPLERS else [list(arguments)]))
    except (TypeError, ValueError) as error:
        raise InputError(f"'{name}': {kind} cannot take {arguments}. {describe(error)}") from error
