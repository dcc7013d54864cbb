"""A run hands over its actor, unless the clone earns more of the learned reward."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import Slide, tiny

from rairl_ray import Trainer, load_policy
from rairl_ray.hyperparameters import Hyperparameters


class Upside(Slide):
    """Its reward and its successes are the opposite of what the expert wants."""

    def step(self, action):
        observation, reward, *ends, info = super().step(action)
        return observation, -reward, *ends, {"is_success": not info["is_success"]}


def trained(env=Slide, **config):
    brisk = {
        "cloning_steps": 300,
        "reward_lr": 0.01,
        "actor_delay": 10**6,
        "evaluation_duration": 8,
    }
    trainer = Trainer("RAIRL", env, demos=Slide().demos(), **tiny(**brisk | config))
    trainer.train(200, progress=False)
    return trainer


def spoil(trainer, name):
    """Push right, wherever the point is."""
    trainer.loop.pack.state[name].zero_()[:, -2] = 2
    trainer.loop.latest = []


@pytest.mark.parametrize("env", [Slide, Upside])
@pytest.mark.parametrize("spoiled", ["average_actor", "clone"])
def test_the_better_of_the_two_is_reported_and_saved(env, spoiled, tmp_path):
    trainer = trained(env, demo_check_dynamics=False)
    good = trainer.results["eval_return"].iloc[0]
    spoil(trainer, spoiled)
    (row,) = trainer.loop.evaluate()
    assert (row["gain_on_clone"] > 0) == (spoiled == "clone")
    assert row["eval_return"] == pytest.approx(good)
    for policy in (trainer.policy, load_policy(trainer.save(tmp_path))):
        assert policy.act([0.1]) == pytest.approx([-0.4], abs=0.1)


@pytest.mark.parametrize("off", [{"clone_fallback": False}, {"warm_start": False}])
def test_without_the_fallback_it_is_the_actor(off):
    trainer = trained(**off)
    spoil(trainer, "average_actor")
    assert trainer.policy.act([0.1]) == pytest.approx(np.tanh([2]))


class Landing(gym.Env):
    """One step ends it, at the place that the action names."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, "f"), {}

    def step(self, action):
        return action, 0.0, True, False, {}


def test_only_an_ending_like_the_experts_is_worth_the_learned_absorbing_reward():
    places = np.full((5, 1), 0.5)
    demos = {"observations": 0 * places, "actions": places, "next_observations": places}
    demos["terminations"] = np.ones(5, bool)
    pack = Trainer("RAIRL", Landing, demos=demos, **tiny()).loop.pack
    pack.state["absorbing_floor"].fill_(-2)
    pack.state["absorbing_reward"].fill_(3)
    ends = np.float32([[[0.5], [0], [-1]]])
    rows = pack.transitions(0 * ends, ends, ends, 0 * ends, 1 + 0 * ends)
    _, absorbing = pack.recipe.judge(pack.state, Hyperparameters(**pack.inputs), rows)
    # The expert's other states, here its start, set the width.
    assert absorbing.ravel().tolist() == pytest.approx(-2 + 5 * np.exp([0, -1, -9]), abs=1e-4)
