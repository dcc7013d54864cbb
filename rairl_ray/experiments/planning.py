"""Checking each run and its inputs, before Ray starts."""

import hashlib
import json
import os
import re
import time
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rairl_ray.bundled import bundled_demos, bundled_expert
from rairl_ray.demos import Demonstrations
from rairl_ray.demos.reading import Reading
from rairl_ray.demos.without_simulator import NO_SIMULATOR
from rairl_ray.envs.episode import Episode
from rairl_ray.envs.facts import EnvFacts
from rairl_ray.envs.make import EnvLike, env_name, make_env
from rairl_ray.errors import InputError
from rairl_ray.experiments.experiment import Experiment
from rairl_ray.experiments.workplace import files_read
from rairl_ray.files import plain, read_json
from rairl_ray.methods import MEMBER_KEYS, Method, find_method
from rairl_ray.rllib.env_factory import resolve_env
from rairl_ray.rllib.resources import bundles
from rairl_ray.settings import RETIRED, PolicyOptions, Settings, SpaceOptions
from rairl_ray.spaces import Spaces
from rairl_ray.storage.run_folder import find_model_folder
from rairl_ray.training.problem import Problem

_TRIAL_STEPS = 20


@dataclass
class Run:
    method: Method
    env: EnvLike | None
    env_name: str
    env_config: dict[str, Any]
    settings: Settings
    demos: Demonstrations | None
    seconds_per_step: float
    bundles: list[dict[str, float]]
    # The settings that the user chose, with digests in place of paths: what makes it this run.
    identity: dict[str, Any]
    # What the environment read while it was checked.
    env_files: frozenset[Path]
    # The folders of the saved `expert` and `reward`, where it has them.
    models: dict[str, Path] = field(default_factory=dict)

    @property
    def run_id(self) -> str:
        task = re.sub(r"[^\w-]+", "-", re.split("[:/]", self.env_name)[-1])[:40]
        policy, values = self.settings[PolicyOptions], self.settings.flat()
        q = f"q{policy.q:.3g}".replace(".", "p")
        omega = q if policy.regularizer == "tsallis" else re.split(r"\W", policy.regularizer)[-1]
        model = "_dbm" if values.get("reward_model") == "dbm" else ""
        parts = (self.method.name + model, task, omega, f"seed{values['seed']}")
        return "_".join([*parts, digest(self.identity)[:8]])

    @property
    def shape(self) -> str:
        """Runs of one shape can share a pack."""
        return digest({k: v for k, v in self.identity.items() if k not in MEMBER_KEYS})


class Planner:
    """Makes each environment and reads each file once, however many runs use it."""

    def __init__(self, experiment: Experiment) -> None:
        self._folder, self._rllib = experiment.folder, experiment.rllib
        start = experiment.restore and find_model_folder(experiment.restore)
        self._restored = read_json(start / "state.json")["config"] if start else {}
        self._envs: dict[str, tuple[EnvFacts | None, float, frozenset[Path]]] = {}
        self._problems: dict[str, tuple[Problem, str | None]] = {}

    def plan(self, config: dict[str, Any]) -> Run:
        given = {key: value for key, value in config.items() if value is not None}
        if config.get("evaluation_interval", 0) is None:
            given["evaluation_interval"] = 0
        method, env = find_method(given.pop("run", None)), resolve_env(given.pop("env", None))
        env_config = given.pop("env_config", {})
        if not isinstance(env_config, dict) or not (isinstance(env, str | None) or callable(env)):
            raise InputError("'env' must be one environment's name, and 'env_config' a mapping.")
        # `Sweep` refuses these, unless they name a stored run that is to go on.
        retired = {key: kind(given.pop(key)) for key, kind in RETIRED.items() if key in given}
        chosen = method.check(given).flat()
        identity = retired | {key: chosen[key] for key in given if key not in Reading.model_fields}
        identity |= {"run": method.name, "env": env and env_name(env), "env_config": env_config}
        task = digest([identity["env"], env_config])
        if task not in self._envs:
            with files_read() as opened:
                facts, seconds = _try_out(env, env_config) if env else (None, 0.0)
            self._envs[task] = facts, seconds, frozenset(opened)
        facts, seconds, files = self._envs[task]

        if "demos" in given:
            given["demos"] = self._locate(given["demos"], facts.name if facts else NO_SIMULATOR)
        if given.get("reward"):
            given["reward"] = self._path(given["reward"])
        key = digest([task, method.name if not facts else method.imitates, _source(given)])
        if key not in self._problems:
            problem = Problem.read(method, env, facts, given)
            self._problems[key] = problem, problem.demos.digest() if problem.demos else None
        problem, demos_digest = self._problems[key]
        if demos_digest:
            identity["demos"] = demos_digest

        settings = problem.resolve(method, method.networks_of(self._restored) | given)
        needs, facts, demos = bundles(settings, self._rllib), problem.facts, problem.demos
        run = Run(
            method, env, facts.name, env_config, settings, demos, seconds, needs, identity, files
        )
        for key, name in (("expert", "policy"), ("reward", "reward")):
            if (path := given.get(key)) and not bundled_expert(path):
                run.models[key] = self._find_model(path, name, facts)
                identity[key] = _file_digest(run.models[key] / f"{name}.safetensors")
        if ":" in settings[PolicyOptions].regularizer:
            _try_regularizer(settings[PolicyOptions].regularizer)
        return run

    def _locate(self, demos: Any, env: str) -> Any:
        """Let the demonstrations follow the environment, and paths the experiment's file."""
        if isinstance(demos, list | tuple):
            return [self._locate(part, env) for part in demos]
        if isinstance(demos, dict):
            if env in demos:
                return self._locate(demos[env], env)
            if any(re.search(r"-v\d+$", str(key)) for key in demos):
                raise InputError(f"'demos' has no entry for {env}.")
            return {key: self._locate(part, env) for key, part in demos.items()}
        if not isinstance(demos, str | os.PathLike):
            return demos
        name = os.fspath(demos).replace("{env}", env)
        return name if name in bundled_demos() else str(self._path(name))

    def _path(self, path: str | Path) -> Path:
        return self._folder / Path(path).expanduser()

    def _find_model(self, path: str | Path, name: str, facts: EnvFacts) -> Path:
        folder = find_model_folder(self._path(path))
        spaces = read_json(folder / f"{name}.json")["spaces"]
        Spaces.from_json(spaces).check_same(facts.spaces, f"{name} in {folder}")
        return folder


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(plain(value), sort_keys=True).encode()).hexdigest()[:16]


def _source(given: dict[str, Any]) -> list[str]:
    """All that decides which demonstrations are read."""
    keys = ("demos", *Reading.model_fields, *SpaceOptions.model_fields)
    return [repr(given.get(key)) for key in keys]


def _file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def _try_out(env: EnvLike, env_config: dict[str, Any]) -> tuple[EnvFacts, float]:
    """Take a few steps, which finds a broken environment at once and times a sound one."""
    with make_env(env, env_config) as made:
        episode = Episode(made)
        action = episode.spaces.decode(np.zeros(episode.spaces.action_size, np.float32))
        episode.start(0)
        started = time.perf_counter()
        for _ in range(_TRIAL_STEPS):
            if episode.over:
                episode.start(0)
            episode.step(action)
        seconds = (time.perf_counter() - started) / _TRIAL_STEPS
        facts = EnvFacts.of(made)
    name = env_name(env).removeprefix("tune.register_env:")
    return replace(facts, name=name, make=partial(make_env, env, env_config)), seconds


def _try_regularizer(name: str) -> None:
    import torch

    from rairl_ray.regularizers import make_regularizer

    make_regularizer(name).greedy(torch.zeros(2))
