"""Small settings, environments with known answers, and ways to run the commands."""

import os
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import yaml

from rairl_ray.cli.main import rairl
from rairl_ray.demos import load_demos
from rairl_ray.envs.facts import EnvFacts
from rairl_ray.envs.make import make_env
from rairl_ray.files import read_arrays
from rairl_ray.learning.pack import Pack
from rairl_ray.learning.sampler import Sampler
from rairl_ray.settings import METHODS
from rairl_ray.storage.run_folder import find_model_folder

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
TINY = {
    "actor_hidden": [16, 16],
    "critic_hidden": [16, 16],
    "reward_hidden": [16],
    "train_batch_size": 32,
    "cloning_steps": 10,
    "actor_delay": 10,
    "num_steps_sampled_before_learning_starts": 50,
    "min_sample_timesteps_per_iteration": 100,
    "evaluation_duration": 2,
    "evaluation_interval": 1,
}


def tiny(algo="RAIRL", **changes):
    return {key: value for key, value in TINY.items() if key in METHODS[algo].keys} | changes


class Trainer:
    """The learning core on its own, without Ray."""

    def __init__(self, env, members=({},), algo="RAIRL", demos=None, **config):
        spaces = EnvFacts.of(env).spaces
        demos = load_demos(env if demos is None else demos, env) if algo != "RAC" else None
        task = (spaces.discrete, demos.transitions if demos else 0)
        settings = [METHODS[algo].resolve(tiny(algo, **config | m), *task) for m in members]
        self.pack, self.settings, self.steps = Pack(settings, spaces, demos), settings[0], 0
        self.sampler = Sampler(lambda: make_env(env), [member.seed for member in settings])

    def train(self, steps):
        for _ in range(steps // 50):
            self.pack.observe(self.sampler.sample(self.pack.policy(), 50, self.steps))
            self.steps += 50
            self.metrics = self.pack.learn(
                self.settings.updates_due(self.steps) - self.pack.updates
            )
        return self


class Counter(gym.Env):
    """Counts 0, 1, 2, 3, with a reward of 1 a step."""

    observation_space = gym.spaces.Box(0, 3, (1,))
    action_space = gym.spaces.Box(-2, 2, (1,))

    def __init__(self, terminates=False):
        self.terminates = terminates
        self.count = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count[:] = 0
        return self.count, {}

    def step(self, action):
        # One array for every observation, as some simulators have it.
        self.count += 1
        over = self.count[0] == 3
        return self.count, 1.0, over and self.terminates, over and not self.terminates, {}


class OneState(gym.Env):
    """A reward of 1 at each step, and an end after five."""

    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, terminates=False):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        over = self.steps == 5
        return (
            np.zeros(1, np.float32),
            1.0,
            over and self.terminates,
            over and not self.terminates,
            {},
        )


class Faulty(gym.Wrapper):
    """Pendulum, which after so many steps raises, gives NaN, or has noise for a reward."""

    def __init__(self, fault, after=0):
        super().__init__(gym.make("Pendulum-v1"))
        self.fault, self.left = fault, after

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.left -= 1
        if self.left < 0:
            if self.fault == "raise":
                raise RuntimeError("the gearbox broke")
            if self.fault == "nan":
                observation = observation * np.nan
            reward = np.random.default_rng().normal()
        return observation, reward, *rest


class Maze(gym.Env):
    """Dict observations with every kind of part, and actions that start at 5."""

    observation_space = gym.spaces.Dict(
        {"room": gym.spaces.Discrete(3, start=1), "view": gym.spaces.Box(0, 1, (2, 2))}
    )
    action_space = gym.spaces.Discrete(2, start=5)

    def __init__(self, config=None):
        self.length = (config or {}).get("length", 4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._observe(), {}

    def step(self, action):
        assert action in (5, 6)
        self.steps += 1
        return self._observe(), float(action == 6), False, self.steps == self.length, {}

    def _observe(self):
        return {"room": 1 + self.steps % 3, "view": self.np_random.random((2, 2), np.float32)}


def write_config(folder, name="test", run="RAIRL", env="Pendulum-v1", steps=200, top=(), **config):
    entry = {"run": run, "env": env, "stop": {"env_steps": steps}, "config": tiny(run, **config)}
    path = Path(folder) / f"{name}.yaml"
    path.write_text(yaml.safe_dump({name: entry | {"storage_path": "results"} | dict(top)}))
    return path


def start(program, *args, env=(), **options):
    return subprocess.Popen(
        [BIN / program, *map(str, args)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | dict(env),
        start_new_session=True,
        **options,
    )


def command(program, *args, expect=0, **options):
    process = start(program, *args, **options)
    try:
        out, err = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == expect, out + err
    assert "Traceback" not in out + err
    return subprocess.CompletedProcess(args, expect, out, err)


def call(capsys, *args, expect=0):
    """`rairl` in this process, which saves seconds of imports."""
    capsys.readouterr()
    try:
        code = rairl([str(arg) for arg in args])
    except SystemExit as stop:
        code = stop.code
    output = capsys.readouterr()
    assert code == expect, output
    return output


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found


def saved_state(path):
    return read_arrays(find_model_folder(path) / "state.safetensors")


def assert_same_arrays(left, right):
    assert left.keys() == right.keys()
    for name in left:
        np.testing.assert_array_equal(left[name], right[name], err_msg=name)
