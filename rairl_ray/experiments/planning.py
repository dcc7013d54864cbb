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

from rairl_ray.bundled import bundled_demos, bundled_expert, with_bundled_defaults
from rairl_ray.demos import Demonstrations
from rairl_ray.demos.load import demos_for
from rairl_ray.demos.reading import Reading
from rairl_ray.envs.episode import Episode
from rairl_ray.envs.facts import EnvFacts
from rairl_ray.envs.make import EnvLike, env_name, make_env
from rairl_ray.errors import InputError
from rairl_ray.experiments.experiment import Experiment
from rairl_ray.experiments.workplace import files_read
from rairl_ray.files import plain, read_json
from rairl_ray.rllib.env_factory import resolve_env
from rairl_ray.rllib.resources import bundles
from rairl_ray.settings import MEMBER_KEYS, Method, Settings, find_method
from rairl_ray.spaces import Spaces
from rairl_ray.storage.reward_task import with_reward_defaults
from rairl_ray.storage.run_folder import find_model_folder

_TRIAL_STEPS = 20


@dataclass
class Run:
    method: Method
    env: EnvLike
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
        settings = self.settings
        q = f"q{settings.q:.3g}".replace(".", "p")
        omega = (
            q if settings.regularizer == "tsallis" else re.split(r"\W", settings.regularizer)[-1]
        )
        model = "_dbm" if settings.reward_model == "dbm" else ""
        parts = (self.method.name + model, task, omega, f"seed{settings.seed}")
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
        self._envs: dict[str, tuple[EnvFacts, float, frozenset[Path]]] = {}
        self._demos: dict[str, tuple[Demonstrations, str]] = {}

    def plan(self, config: dict[str, Any]) -> Run:
        given = {key: value for key, value in config.items() if value is not None}
        if config.get("evaluation_interval", 0) is None:
            given["evaluation_interval"] = 0
        method, env = find_method(given.pop("run", None)), resolve_env(given.pop("env", None))
        env_config = given.pop("env_config", {})
        if not isinstance(env_config, dict) or not (isinstance(env, str) or callable(env)):
            raise InputError("'env' must be one environment's name, and 'env_config' a mapping.")
        method.resolve(given, discrete=True)
        task = digest([env_name(env), env_config])
        if task not in self._envs:
            with files_read() as opened:
                tried = _try_out(env, env_config)
            self._envs[task] = (*tried, frozenset(opened))
        facts, seconds, files = self._envs[task]

        identity = {k: v for k, v in given.items() if k not in Reading.model_fields}
        if method.imitates:
            if "demos" in given:
                given["demos"] = self._locate(given["demos"], facts.name)
            given = with_bundled_defaults(given, env)
        given = method.networks_of(self._restored) | given
        saved = {"reward": self._path(given["reward"])} if given.get("reward") else {}
        settings = method.resolve(
            with_reward_defaults(given | saved) | given, facts.spaces.discrete
        )
        identity = {key: getattr(settings, key) for key in identity}
        identity |= {"run": method.name, "env": env_name(env), "env_config": env_config}
        needs = bundles(settings, self._rllib)
        run = Run(
            method, env, facts.name, env_config, settings, None, seconds, needs, identity, files
        )
        if method.imitates:
            run.demos, identity["demos"] = self._read_demos(settings, facts, task)
            run.settings = method.resolve(given, facts.spaces.discrete, run.demos.transitions)
        for key, name in (("expert", "policy"), ("reward", "reward")):
            path = getattr(settings, key)
            if path and not bundled_expert(path):
                run.models[key] = self._find_model(path, name, facts)
                identity[key] = _file_digest(run.models[key] / f"{name}.safetensors")
        if ":" in settings.regularizer:
            _try_regularizer(settings.regularizer)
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

    def _read_demos(
        self, settings: Settings, facts: EnvFacts, task: str
    ) -> tuple[Demonstrations, str]:
        options = settings.model_dump(include=set(Reading.model_fields))
        key = digest([task, repr(settings.demos), options])
        if key not in self._demos:
            demos = demos_for(settings.demos, facts, settings)
            self._demos[key] = demos, demos.digest()
        return self._demos[key]

    def _find_model(self, path: str | Path, name: str, facts: EnvFacts) -> Path:
        folder = find_model_folder(self._path(path))
        spaces = read_json(folder / f"{name}.json")["spaces"]
        Spaces.from_json(spaces).check_same(facts.spaces, f"{name} in {folder}")
        return folder


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(plain(value), sort_keys=True).encode()).hexdigest()[:16]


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
