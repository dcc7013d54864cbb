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
from rairl_ray.files import read_arrays
from rairl_ray.methods import METHODS
from rairl_ray.rollout.sampler import Sampler
from rairl_ray.storage.run_folder import find_model_folder
from rairl_ray.training.loop import Loop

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
    "fast_path": False,
}


def tiny(algo="RAIRL", **changes):
    return {key: value for key, value in TINY.items() if key in METHODS[algo].keys} | changes


class Run:
    """The loop of a pack, a fragment at a time, with no cloning and no evaluation."""

    def __init__(self, env, members=({},), algo="RAIRL", demos=None, **config):
        given = tiny(algo, **config) | ({"demos": demos} if demos and algo != "RAC" else {})
        self.loop = Loop(METHODS[algo], env, {}, given, members)
        self.pack, self.settings = self.loop.pack, self.loop.settings.flat()
        seeds = [member.flat()["seed"] for member in self.pack.members]
        envs, runners = (
            self.settings[f"num_{key}"] for key in ("envs_per_env_runner", "env_runners")
        )
        make_env = self.loop.problem.facts.make
        self.samplers = [Sampler(make_env, seeds, envs, n) for n in range(1, runners + 1) or [0]]

    def sample(self):
        return self.loop.sample(lambda *request: [one.serve(*request) for one in self.samplers])

    def train(self, steps):
        last = self.loop.env_steps + steps
        while self.loop.env_steps < last:
            self.loop.learn(self.sample())
        return self

    def own_reward(self):
        return self.loop.method.own_rewards(self.loop.trained())[0]


class Slide(gym.Env):
    """Push a point towards 0 for ten steps, in one of three ways or with any force."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))

    def __init__(self, discrete=False):
        self.discrete = discrete
        self.action_space = gym.spaces.Discrete(3) if discrete else gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.steps = self.np_random.uniform(-1, 1, 1), 0
        return self.x, {}

    def step(self, action):
        self.x = self.x + 0.25 * (action - 1 if self.discrete else action)
        self.steps += 1
        distance = abs(self.x[0])
        return self.x, -distance, False, self.steps == 10, {"is_success": distance < 0.2}

    def expert(self):
        push = np.clip(-4 * self.x, -0.9, 0.9)
        return round(push[0]) + 1 if self.discrete else push

    def demos(self, episodes=20, steps=10):
        rows = []
        for episode in range(episodes):
            x, _ = self.reset(seed=episode)
            for step in range(1, steps + 1):
                action = self.expert()
                after, reward, *_ = self.step(action)
                rows.append((x, action, after, reward, step == steps))
                x = after
        names = ("observations", "actions", "next_observations", "rewards", "truncations")
        return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


class Follow(Slide):
    """Slide a point in the plane to a target, which is new in each episode."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,))

    def __init__(self):
        self.action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        self.x, self.steps = self.np_random.uniform(-1, 1, 4), 0
        return self.x, {}

    def step(self, action):
        self.x, self.steps = self.x + np.r_[action / 2, 0, 0], self.steps + 1
        return self.x, -np.linalg.norm(self.x[2:] - self.x[:2]), False, self.steps == 10, {}

    def expert(self):
        return np.clip(2 * (self.x[2:] - self.x[:2]), -0.9, 0.9)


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
