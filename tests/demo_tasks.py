"""Small tasks of the kind that users write, and honest recordings of any task."""

import gymnasium as gym
import numpy as np

from rairl_ray.envs.make import make_env
from rairl_ray.spaces import Spaces

STEP = ("obs", "actions", "next_obs", "rewards", "terminated", "truncated")


class Reach(gym.Env):
    """A point has to reach a goal. It keeps its own time limit, and can hide its state."""

    observation_space = gym.spaces.Dict(
        goal=gym.spaces.Box(-4, 4, (2,)),
        position=gym.spaces.Box(-np.inf, np.inf, (2,)),
        velocity=gym.spaces.Box(-np.inf, np.inf, (2,)),
    )
    action_space = gym.spaces.Box(-3, 3, (2,))

    def __init__(self, noise=0.0, motor=1.0, radius=0.3, hidden=False):
        self.noise, self.motor, self.radius = noise, motor, radius
        self.body = type("Body", (), {})() if hidden else self

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.body.position, self.body.velocity = self.np_random.uniform(-1, 1, 2), np.zeros(2)
        self.body.goal, self.steps = self.np_random.choice([-1, 1], 2) * 3.0, 0
        return self._observe(), {}

    def step(self, action):
        body, push = self.body, self.motor * action + self.np_random.normal(0, self.noise, 2)
        body.velocity = 0.9 * body.velocity + 0.1 * push
        body.position = body.position + 0.1 * body.velocity
        self.steps += 1
        distance = np.linalg.norm(body.goal - body.position)
        return self._observe(), -distance, distance < self.radius, self.steps == 37, {}

    def _observe(self):
        return {key: np.float32(getattr(self.body, key)) for key in self.observation_space}


class Corridor(gym.Env):
    """Few states, one of them all zeros, where action 0 stays put. Only the end pays."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.steps = int(self.np_random.integers(3)), 0
        return np.float32([self.cell / 3]), {}

    def step(self, action):
        self.cell, self.steps = max(self.cell + 2 * int(action) - 1, 0), self.steps + 1
        over = self.cell == 3
        return np.float32([self.cell / 3]), float(over), over, self.steps == 7, {}


def reaching(observation, rng):
    goal, position, velocity = observation.reshape(3, 2)
    return np.float32(2 * (goal - position) - velocity + rng.normal(0, 1, 2)).clip(-3, 3)


def balancing(observation, rng):
    """CartPole, for some tens of steps."""
    return int(observation[2] > 0) if rng.random() < 0.8 else int(rng.integers(2))


def swinging(observation, rng):
    return np.float32([np.copysign(1.5, observation[2]) + rng.normal(0, 0.4)]).clip(-2, 2)


def record(env, policy=None, episodes=4, seed=0, **config):
    """Each episode is a dict of the arrays in STEP. Without a policy, actions are random."""
    made, rng, played = make_env(env, config), np.random.default_rng(seed), []
    flatten = Spaces(made.observation_space, made.action_space).flatten
    made.action_space.seed(seed)
    for number in range(episodes):
        observation, steps = flatten(made.reset(seed=100 * seed + number)[0]), []
        while not (steps and any(steps[-1][-2:])):
            action = policy(observation, rng) if policy else made.action_space.sample()
            following, *outcome, _ = made.step(action)
            steps.append((observation, action, observation := flatten(following), *outcome))
        played.append(dict(zip(STEP, map(np.array, zip(*steps, strict=True)), strict=True)))
    return played


def cut(episode, *bounds):
    return {key: values[slice(*bounds)] for key, values in episode.items()}


def joined(episodes, *keys):
    """'episode' and 'dones' can be asked for as well."""
    rows = {key: np.concatenate([one[key] for one in episodes]) for key in episodes[0]}
    rows["episode"] = np.repeat(range(len(episodes)), [len(one["actions"]) for one in episodes])
    rows["dones"] = rows["terminated"] | rows["truncated"]
    return {key: rows[key] for key in ("obs", "actions", *keys)}


def assert_steps(demos, episodes, known=(0, None)):
    """`known` is the range of each episode's steps that the file holds as whole transitions."""
    true = joined([cut(one, *known) for one in episodes], "next_obs")
    for key, name in zip(true, ("observations", "actions", "next_observations"), strict=True):
        np.testing.assert_allclose(getattr(demos, name)[demos.has_successor], true[key], atol=1e-5)
    assert demos.lengths.tolist() == [len(one["actions"]) for one in episodes]
    assert demos.episode_terminated.tolist() == [one["terminated"][-1] for one in episodes]
