"""Every method learns a tiny task of either kind from a cold start, and says what it learned."""

import subprocess
import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import Run, Slide, tiny

from rairl_ray import Trainer, load_reward
from rairl_ray.engine.update import Update
from rairl_ray.methods import METHODS
from rairl_ray.rollout.evaluation import score

BRISK = {
    "warm_start": False,
    "gamma": 0.8,
    "actor_lr": 1e-3,
    "critic_lr": 3e-3,
    "reward_lr": 1e-2,
    "reward_penalty": 0.15,
    "tau": 0.1,
    "reg_weight": 0.03,
    "train_batch_size": 64,
    "evaluation_duration": 16,
    "evaluation_interval": 0,
}
KINDS = pytest.mark.parametrize("discrete", [False, True], ids=["continuous", "discrete"])


def brisk(algo, discrete, **changes):
    given = BRISK | {"demos": Slide(discrete).demos(), "cloning_steps": 300 if algo == "BC" else 1}
    given = {key: value for key, value in given.items() if key in METHODS[algo].keys}
    return Trainer(algo, partial(Slide, discrete), **tiny(algo, **given | changes))


@KINDS
@pytest.mark.parametrize(
    ("algo", "config"),
    [*((name, {}) for name in METHODS), ("RAIRL", {"reward_model": "dbm"}), ("IQLearn", {"q": 2})],
    ids=str,
)
def test_it_learns_from_a_cold_start(algo, config, discrete):
    trainer = brisk(algo, discrete, **config)
    results = trainer.train(env_steps=600, progress=False)
    # An untrained policy scores about 0, and one that learns the opposite far less.
    random_return = np.mean([sum(one.rewards) for one in trainer.loop.player.play_randomly()])
    expert_return = Slide(discrete).demos()["rewards"].sum() / 20
    assert score(results["eval_return"].iloc[-1], random_return, expert_return) > 0.8
    assert results["success_rate"].iloc[-1] > 0.8


@pytest.mark.parametrize("omega", [{}, {"q": 2}, {"regularizer": "exp"}, {"regularizer": "cos"}])
def test_iq_learn_finds_the_bandits_expert_and_its_reward_under_any_regularizer(omega):
    rates = {"actor_lr": 3e-3, "critic_lr": 1e-2, "lr_decay_steps": 800, "train_batch_size": 512}
    config = {
        "warm_start": False,
        "reg_weight": 1,
        "reward_penalty": 1e-3,
        "gamma": 0,
        **rates,
        **omega,
    }
    run, states = Run("rairl/DenseBandit-v0", algo="IQLearn", **config).train(800), np.zeros((4, 1))
    expert, reward = torch.tensor([0.1, 0.2, 0.3, 0.4]), run.own_reward()
    np.testing.assert_allclose(
        reward.policy.distribution(np.zeros((1, 1, 1), "f")).probs.ravel(), expert, atol=0.02
    )
    exact = reward.omega.reward(expert).ravel().numpy()
    assert np.ptp(reward(states, np.arange(4), states, True) - exact) < 0.15 * np.ptp(exact)


def test_iq_learns_reward_is_q_less_the_discounted_value():
    run = Run("CartPole-v1", algo="IQLearn", gamma=0.9, reg_weight=0.5)
    run.pack.state["average_actor"].zero_()
    twins = run.pack.state["target_critics"].zero_().view(2, -1)
    twins[:, -2:] = torch.tensor([[1.0, 2], [3, 6]])
    obs, value = np.zeros((2, 4)), 3 + 0.5 * np.log(2)
    assert run.own_reward()(obs, [0, 1], obs, [False, True]) == pytest.approx([2 - 0.9 * value, 4])


class Exit(gym.Env):
    """Leave at once with action 1, or wait with action 0 for up to ten steps."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, "f"), {}

    def step(self, action):
        self.steps += 1
        return np.zeros(1, "f"), -1.0, action == 1, self.steps == 10, {}


@pytest.mark.parametrize("algo", ["RAIRL", "SQIL", "IQLearn"])
def test_an_expert_who_ends_the_episode_soon_is_followed(algo):
    # It waits once in five steps, which could earn a positive reward for ever.
    actions = np.tile([1, 1, 1, 0, 1], 4)
    states = np.zeros((20, 1))
    demos = {"observations": states, "next_observations": states, "actions": actions}
    given = {key: value for key, value in BRISK.items() if key in METHODS[algo].keys}
    given |= {"demos": demos | {"terminations": actions == 1}, "gamma": 0.95, "reg_weight": 0.3}
    trainer = Trainer(algo, Exit, **tiny(algo, **given))
    trainer.train(env_steps=400, progress=False)
    assert trainer.policy.probabilities([0])[1] > 0.6


@pytest.mark.parametrize("env", ["Pendulum-v1", "Acrobot-v1"])
@pytest.mark.parametrize(
    ("algo", "config"),
    [("RAIRL", {}), ("RAIRL", {"reward_model": "dbm"}), ("AIRL", {}), ("GAIL", {})],
    ids=str,
)
def test_a_loaded_reward_is_the_one_that_the_critics_got(algo, config, env, tmp_path):
    trainer = Trainer(algo, env, **tiny(algo, train_batch_size=256, initial_std=1, **config))
    trainer.train(env_steps=100, progress=False)
    loaded, pack = load_reward(trainer.save(tmp_path), discriminator=True), trainer.loop.pack
    update = Update(pack.recipe, pack.replay.widths, pack.state, pack.inputs, next(pack._draws(1)))
    pack.recipe.parts[-1].relabel(update)
    rows, scaling = [column[0].numpy() for column in update.window], pack.features.standardizer
    obs, after = (x * scaling.scale + scaling.mean for x in rows[:2])
    actions = pack.spaces.decode(rows[2])
    if config and env == "Pendulum-v1":
        # The expert's actions at the bound were stored at 98% of it.
        at_bound = np.abs(actions) > 1.9599
        assert at_bound.any()
        actions = np.where(at_bound, 2 * np.sign(actions), actions)
    going = rows[4][:, 0] == 0
    found = loaded(obs, actions, after, False)
    np.testing.assert_allclose(found[going], rows[3][going, 0], atol=1e-4)


@pytest.mark.parametrize("env", ["Pendulum-v1", "CartPole-v1"])
@pytest.mark.parametrize("algo", ["RAIRL", "AIRL", "GAIL", "IQLearn"])
def test_every_kind_of_reward_loads_as_it_was_saved(algo, env, tmp_path):
    trainer = Trainer(algo, env, **tiny(algo, q=1.5))
    trainer.train(env_steps=100, progress=False)
    demos = trainer.loop.demos
    batch = (demos.observations[:9], demos.actions[:9], demos.next_observations[:9], [0, 1, 0] * 3)
    expected = trainer.reward(*batch)
    assert np.ptp(expected) > 0
    np.testing.assert_array_equal(load_reward(trainer.save(tmp_path))(*batch), expected)


def test_checking_a_config_needs_no_torch():
    script = """
import sys, rairl_ray.experiments.launch
from rairl_ray.methods import METHODS
for method in METHODS.values():
    method.resolve({}, discrete=False)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
