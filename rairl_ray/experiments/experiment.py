"""Experiment files: RLlib's YAML format, or Python with a module-level `config` and `stop`."""

import hashlib
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from rairl_ray.errors import InputError, describe, did_you_mean
from rairl_ray.experiments.own_code import definitions
from rairl_ray.experiments.yaml_reader import read_yaml
from rairl_ray.imports import add_import_paths
from rairl_ray.merging import search_kind
from rairl_ray.options import Count, Size, parse

MAX_RUNS = 10_000
_NOT_IN_FILES = {"name", "folder", "definitions"}
_REFUSED = {
    "checkpoint_score_attribute": "Checkpoints are never ranked by the environment's reward.",
    "resources_per_trial": "Resources follow from 'num_env_runners' and 'num_gpus'.",
    "api_key": "Put the key in the WANDB_API_KEY environment variable.",
}


class Checkpoints(BaseModel):
    checkpoint_frequency: Count | None = None
    num_to_keep: Size = 2
    # The old command needed this; a last checkpoint is now always written.
    checkpoint_at_end: bool = True


class Wandb(BaseModel):
    # W&B's own rule, which it would apply only once a run starts.
    project: Annotated[str, Field(pattern=r"^[^/\\#?%:]+$", max_length=128)] = "rairl"
    entity: str | None = None
    name: str | None = None


class Experiment(BaseModel):
    """One entry of an experiment file. Any value under `run`, `env` or `config` may be a search."""

    name: Annotated[str, Field(pattern=r"^[^./\\\x00][^/\\\x00]*$", max_length=120)]
    # Paths in the file are relative to this.
    folder: Path
    run: Any = "RAIRL"
    env: Any = None
    config: dict[str, Any] = {}
    stop: dict[str, Any] = {}
    variants: Annotated[list[dict[str, Any]], Field(min_length=1)] = [{}]
    num_samples: Annotated[Size, Field(le=MAX_RUNS)] = 1
    storage_path: str = "~/ray_results"
    restore: Path | None = None
    checkpoint_config: Checkpoints = Checkpoints()
    scheduler: str = "FIFO"
    scheduler_config: dict[str, Any] = {}
    search_alg: Literal["random", "optuna"] = "random"
    metric: str = "score"
    mode: Literal["max", "min"] = "max"
    wandb: Wandb = Wandb()
    # RLlib's own settings, from a Python file.
    rllib: dict[str, Any] = {}
    # A digest of the classes and functions that a Python file defines.
    definitions: str | None = None

    @property
    def storage(self) -> Path:
        return Path(self.storage_path).expanduser().resolve()


def read_experiments(path: Path) -> list[Experiment]:
    folder = path.absolute().parent
    add_import_paths([folder])
    if not path.is_file():
        raise InputError(f"The config {path} does not exist.")
    if path.suffix == ".py":
        experiment = make_experiment(path.stem, folder, _run_python(path))
        experiment.definitions = hashlib.sha256(definitions(path).encode()).hexdigest()[:16]
        return [experiment]
    entries = read_yaml(path)
    if isinstance(entries, dict) and _is_unnamed(entries):
        entries = {path.stem: entries}
    if not isinstance(entries, dict) or not entries:
        raise InputError(f"{path} must hold 'NAME: {{run, env, stop, config}}'.")
    return [make_experiment(str(name), folder, entry) for name, entry in entries.items()]


def make_experiment(name: str, folder: Path, entry: Any) -> Experiment:
    if not isinstance(entry, dict):
        raise InputError(f"Experiment '{name}' must hold 'run', 'env', 'stop' and 'config'.")
    entry = {key: value for key, value in entry.items() if value is not None}
    _check_keys(entry, set(Experiment.model_fields) - _NOT_IN_FILES, "An experiment")
    for key, kind in (("checkpoint_config", Checkpoints), ("wandb", Wandb)):
        if isinstance(entry.get(key), dict):
            _check_keys(entry[key], set(kind.model_fields), f"'{key}'")
            entry[key] = parse(kind, entry[key])
    experiment = parse(Experiment, entry | {"name": name, "folder": folder})
    for variant in experiment.variants:
        _check_keys(variant, {"run", "env", "config"}, "A variant")
    if "://" not in experiment.storage_path:
        experiment.storage_path = str(folder / Path(experiment.storage_path).expanduser())
    if experiment.restore:
        experiment.restore = folder / experiment.restore.expanduser()
    return experiment


def _is_unnamed(entries: dict[str, Any]) -> bool:
    """Whether `run` or `env` is a key of the file's only experiment, and not the name of one."""
    values = [entries[key] for key in ("run", "env") if key in entries]
    return any(not isinstance(value, dict) or search_kind(value) for value in values)


def _check_keys(given: Mapping[str, Any], known: set[str], what: str) -> None:
    for key in given:
        if key not in known:
            hint = f" {_REFUSED[key]}" if key in _REFUSED else did_you_mean(str(key), known)
            hint = hint or " Settings go under 'config'."
            raise InputError(f"{what} has no key '{key}'.{hint}")


def _run_python(path: Path) -> dict[str, Any]:
    try:
        # Under this name its classes cannot be imported, so they travel to workers by value.
        names = runpy.run_path(str(path), run_name="__config__")
    except Exception as error:
        raise InputError(f"{path} failed. {describe(error)}") from error
    config = names.get("config")
    if config is None or not hasattr(config, "rllib_overrides"):
        raise InputError(f"{path} must define 'config', such as 'config = RAIRLConfig()'.")
    return {
        "run": config.method.name,
        "env": config.env,
        "config": config.given() | {"env_config": config.env_config},
        "rllib": config.rllib_overrides(),
        "stop": names.get("stop"),
    }
