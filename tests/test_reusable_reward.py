"""New agents on a saved reward, the exact t, and `rairl reward check`."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import call, command, tiny, write_config
from PIL import Image

from rairl_ray import Trainer, load_policy, load_results, load_reward, tabular
from rairl_ray.errors import InputError
from rairl_ray.networks.policy import Policy
from rairl_ray.regularizers import make_regularizer
from rairl_ray.reward_check.figures import reward_map
from rairl_ray.storage.run_folder import find_runs


def saved(folder, env, demos=None, **config):
    return Trainer("RAIRL", env, demos=demos or env, **tiny(**config)).save(folder)


@pytest.mark.parametrize("omega", [{"q": 1}, {"q": 2}, {"regularizer": "exp"}], ids=str)
def test_the_optimum_under_the_exact_t_is_the_policy(omega, tmp_path, seed=0):
    rng, env = np.random.default_rng(seed), "rairl/RandomMdp-v0"
    demos = {"observations": rng.integers(6, size=21), "actions": rng.integers(3, size=20)}
    reward = load_reward(saved(tmp_path, env, demos, cloning_steps=100, **omega), exact=True)
    states, actions = np.mgrid[:6, :3]
    table = torch.tensor(reward(states, actions, states, False)).double()
    own = reward.settings
    mdp = tabular.FiniteMdp.random(6, 3, own["gamma"], seed)
    best = tabular.value_iteration(mdp, table, make_regularizer(own["regularizer"], own["q"], 0.1))
    policy = Policy(reward.policy).probabilities(np.arange(6))
    assert np.ptp(policy) > 0.1
    np.testing.assert_allclose(best.policy, policy, atol=1e-4)


def test_a_new_agent_takes_the_runs_regularizer_only_with_the_exact_t(tmp_path):
    env = "rairl/BermudaWorld-v0"
    path = saved(tmp_path, env, q=2, gamma=0.7)
    for exact, expected, maps in ((True, (2, 0.7), 8), (False, (1, 0.99), 1)):
        loop = Trainer("RAC", env, reward=path, exact_reward=exact).loop
        assert (loop.settings.flat()["q"], loop.settings.flat()["gamma"]) == expected
        assert len(reward_map(loop.teacher, load_policy(path).pack, env).axes) == maps + 1


def test_the_exact_t_needs_discrete_actions(teacher):
    with pytest.raises(InputError, match="for discrete actions"):
        load_reward(teacher, exact=True)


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

    for run in find_runs(tmp_path):
        assert (run.info()["config"]["q"], run.info()["config"]["gamma"]) == (1, 0.99)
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
