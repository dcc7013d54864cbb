"""The reward that RAIRL saves for other agents, and `rairl reward check`."""

import json
from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import Faulty, Run, call, command, tiny, write_config
from PIL import Image

from rairl_ray import load_demos, load_policy, load_results, load_reward, tabular
from rairl_ray.networks.policy import Policy
from rairl_ray.networks.standardizer import Standardizer
from rairl_ray.regularizers import make_regularizer
from rairl_ray.reward_check.figures import reward_map
from rairl_ray.rewards.resemblance import Resemblance
from rairl_ray.storage.run_folder import find_runs


def reusable(env, demos=None, **config):
    run = Run(env, demos=demos or env, **config)
    run.pack.clone_demos(adopt=True)
    return run.loop.method.reusable_rewards(run.loop.trained())[0]


def resemblance(fitted, states):
    excess, shortfall = fitted.costs(states)
    return torch.exp(-0.8 * excess - 0.7 * shortfall)[..., 0]


@pytest.mark.parametrize("omega", [{"q": 1}, {"q": 2}, {"regularizer": "exp"}], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_the_exact_optimum_under_a_discrete_reward_is_the_policy(omega, seed):
    rng, env = np.random.default_rng(seed), "rairl/RandomMdp-v0"
    demos = {"observations": rng.integers(6, size=21), "actions": rng.integers(3, size=20)}
    reward = reusable(env, demos, seed=seed, cloning_steps=100, **omega)
    states, actions = np.mgrid[:6, :3]
    table = torch.tensor(reward(states, actions, states, False)).double()
    own = reward.settings
    mdp = tabular.FiniteMdp.random(6, 3, own["gamma"], seed)
    best = tabular.value_iteration(mdp, table, make_regularizer(own["regularizer"], own["q"], 0.3))
    policy = Policy(reward.policy).probabilities(np.arange(6))
    assert np.ptp(policy) > 0.1
    np.testing.assert_allclose(best.policy, policy, atol=1e-4)


@pytest.mark.parametrize(("env", "bonus"), [("CartPole-v1", 0.3), ("Acrobot-v1", 0)])
def test_only_an_expert_that_never_terminates_earns_a_step_bonus(env, bonus):
    reward, obs = reusable(env), load_demos(env).observations[0]
    expected = 0.3 * np.log(Policy(reward.policy).probabilities(obs)[1]) + bonus
    assert reward(obs, 1, obs, True) == pytest.approx(expected, abs=1e-5)


def test_a_continuous_reward_is_bounded_and_falls_with_the_actions_mismatch():
    reward, rng = reusable("Pendulum-v1", cloning_steps=500), np.random.default_rng(0)
    states = rng.normal(size=(5000, 3)) * 10.0 ** rng.integers(-1, 7, (5000, 1))
    best = Policy(reward.policy).act(states)
    top = reward(states, best, states, False)
    np.testing.assert_allclose(
        top, 4 * resemblance(reward.resemblance, states.astype("f")), atol=1e-4
    )
    assert 0 < top.min() < 0.01 and 1 < top.max() <= 4
    # Half of the box [-2, 2]'s radius away.
    off = reward(states, best - np.sign(best), states, False)
    np.testing.assert_allclose(off, top * np.exp(-2 * 0.5), atol=1e-4)
    assert reward(states[7], best[7], states[7], False) == pytest.approx(top[7], abs=1e-5)
    upright, hanging = resemblance(reward.resemblance, np.float32([[1, 0, 0], [-1, 0, 0]]))
    assert upright > 0.8 and hanging < 0.1


def test_the_environments_reward_does_not_reach_the_reusable_one():
    clean, noisy = (reusable(e, "Pendulum-v1") for e in ("Pendulum-v1", partial(Faulty, "noise")))
    batch = np.random.default_rng(0).normal(size=(50, 3))
    np.testing.assert_array_equal(*(r(batch, batch[:, :1], batch, True) for r in (clean, noisy)))


@pytest.mark.parametrize(("env", "expected"), [("MountainCarContinuous-v0", 4), ("Hopper-v5", 0)])
def test_termination_pays_only_where_the_expert_gets_there_sooner(env, expected):
    """Both experts terminate after 100 steps: a weak car never does, and a weak hopper at once."""
    with gym.make(env) as made:
        spaces = made.observation_space.shape, made.action_space.shape
    rng = np.random.default_rng(0)
    demos = {
        "observations": rng.uniform(-0.05, 0.05, (101, *spaces[0])),
        "actions": rng.uniform(-1, 1, (100, *spaces[1])),
        "terminations": np.arange(100) == 99,
    }
    if env == "Hopper-v5":
        demos["actions"][:] = -1
    demos = load_demos(demos, env, check_dynamics=False)
    assert reusable(env, demos).absorbing_reward == expected


def test_standing_in_the_middle_of_a_gait_is_far_from_it():
    rng = np.random.default_rng(0)
    gait, weaker = rng.normal(size=(2, 2000, 30)).astype("f")
    gait[:, 0] += 3
    fitted, still = Resemblance.fit(gait, weaker, gait, rng), np.zeros((1, 30), "f")
    assert resemblance(fitted, still).item() < 0.6 * resemblance(fitted, gait).median()
    assert resemblance(replace(fitted, axis=0 * fitted.axis, reference=0), still) > 0.9


def test_no_demonstrated_state_is_stored():
    arrays = reusable("Hopper-v5", cloning_steps=200).to_stored()[1]
    landmarks = arrays["resemblance.landmarks"]
    shown = Standardizer.from_arrays(arrays, "resemblance")(
        load_demos("Hopper-v5").next_observations
    )
    assert len(landmarks) > 100
    assert torch.cdist(torch.tensor(landmarks), torch.tensor(shown).double()).min() > 1e-3


@pytest.mark.parametrize("seed", range(5))
def test_the_axis_is_fishers_discriminant(seed):
    rng = np.random.default_rng(seed)
    rows, width = rng.integers(2, 40, 2)
    good, bad = (rng.normal(shift, 1, (rows, width)).astype("f") for shift in (1, 0))
    fitted = Resemblance.fit(good, bad, good, rng)
    good, bad = fitted.standardizer(good), fitted.standardizer(bad)
    spread = np.cov(good.T, bias=True) + np.cov(bad.T, bias=True) + 0.2 * np.eye(width)
    expected = np.linalg.solve(spread, good.mean(0) - bad.mean(0))
    axis = fitted.axis.numpy()
    assert axis @ expected / np.linalg.norm(axis) / np.linalg.norm(expected) == pytest.approx(1)


def test_one_demonstrated_state_gives_a_finite_reward():
    state = np.ones((1, 4), "f")
    fitted = Resemblance.fit(state, state, state, np.random.default_rng(0))
    near, far = resemblance(fitted, np.r_[state, state + 2])
    assert (near, far) == (1, pytest.approx(np.exp(-0.8 * 2)))


def test_two_dimensional_states_get_a_map():
    bermuda, cart = reusable("rairl/BermudaWorld-v0"), reusable("CartPole-v1")
    titles = [axes.get_title() for axes in reward_map(bermuda, bermuda.policy, "").axes]
    assert titles[:8] == [f"Action {action}" for action in range(8)]
    assert reward_map(cart, cart.policy, "CartPole-v1") is None


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    folder = tmp_path_factory.mktemp("teacher")
    config = {"q": 2, "gamma": 0.9, "cloning_steps": 500, "actor_delay": 1000}
    command("rllib", "train", write_config(folder, **config))
    return folder / "results"


def test_a_check_retrains_and_compares(teacher, tmp_path, capsys):
    config = json.dumps(tiny("RAC"))
    flags = ("--out", tmp_path, "--steps", 100, "--seeds", 2, "-c", config, "--json")
    result = json.loads(command("rairl", "reward", "check", teacher, *flags).stdout)
    same, heavy = result["dynamics"]
    assert (same["change"], heavy["change"]) == ({}, {"g": 15})
    # The actor is still waiting for its critics, so the run's policy is its clone.
    assert same["policy_return"] == same["clone_return"] > same["agent_return"]
    flags = ("--episodes", 20, "-c", "{env_config: {g: 15}}", "--json")
    played = json.loads(call(capsys, "evaluate", teacher, *flags).out)
    assert heavy["policy_return"] == played["return_mean"] != same["policy_return"]
    returns = pd.read_csv(tmp_path / "returns.csv")
    assert result["episodes"] == len(returns) == 48 + 8 + 16
    pearson = np.corrcoef(returns["learned_return"], returns["true_return"])[0, 1]
    assert result["pearson"] == pytest.approx(pearson) and pearson > 0.8
    for name in ("returns.png", "reward_map.png"):
        assert len(Image.open(tmp_path / name).convert("RGB").getcolors(1 << 24)) > 50

    assert find_runs(teacher)[0].info()["config"]["cloning_weight"] == 10
    for run in find_runs(tmp_path):
        assert (run.info()["config"]["q"], run.info()["config"]["gamma"]) == (2, 0.9)
        scored = run.rows()[-1]["score"] is not None
        assert scored == (run.info()["env_config"] == {})
        ours, theirs = load_policy(run.path).pack.standardizer, load_reward(teacher).standardizer
        np.testing.assert_array_equal(ours.scale, theirs.scale)
    assert len(load_results(tmp_path)) == 4 * 2


def test_an_export_is_checked_without_a_clone(teacher, tmp_path, capsys):
    call(capsys, "export", teacher, "--out", tmp_path / "export")
    flags = ("--out", tmp_path, "--steps", 100, "-c", json.dumps(tiny("RAC")), "--change", "{}")
    output = command("rairl", "reward", "check", tmp_path / "export", *flags).stdout
    assert output.count("With ") == output.count("new agent") == 1
    assert "cloning" not in output


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--change", "{gravity: 3}"), "gravity"),
        (("--change", "[1]"), "--change"),
        (("-c", "{seed: 3}"), "sets 'seed' itself"),
        (("--env", "Hopper-v5"), "observation columns"),
    ],
)
def test_a_bad_check_is_refused_before_training(teacher, tmp_path, capsys, flags, message):
    flags = ("reward", "check", teacher, "--out", tmp_path / "out", *flags)
    assert message in call(capsys, *flags, expect=1).err
    assert not (tmp_path / "out").exists()
