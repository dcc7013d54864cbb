"""A shortened form of every experiment."""

import json

import pandas as pd
import pytest
from helpers import call, command, tiny
from PIL import Image


def reproduce(name, out, steps, config, *flags):
    flags = ("--out", out, "--steps", steps, "-c", json.dumps(config), *flags)
    output = command("rairl", "reproduce", name, *flags)
    assert ", about " in output.stdout
    for figure in out.glob("*.png"):
        assert len(Image.open(figure).convert("RGB").getcolors(1 << 24)) > 50
    return pd.read_csv(out / f"{name}.csv")


def test_gaussian(tmp_path, capsys):
    call(capsys, "reproduce", "gaussian", "--out", tmp_path)
    table = pd.read_csv(tmp_path / "gaussian.csv")
    best = table.loc[table.groupby("q")["divergence"].idxmin()]
    assert best["q"].tolist() == [1, 1.25, 1.5, 1.75, 2]
    assert best[["mean", "log_std", "divergence"]].to_numpy() == pytest.approx(
        pd.DataFrame([[0, -3, 0]] * 5).to_numpy(), abs=1e-9
    )
    assert (tmp_path / "gaussian.png").exists()


def test_bandit_and_that_it_does_not_train_twice(tmp_path):
    config = {"regularizer": "exp", "fast_path": False, "min_sample_timesteps_per_iteration": 500}
    request = ("bandit", tmp_path, 500, config, "--env", "rairl/SparseBandit-v0")
    table = reproduce(*request)
    assert table["reward_model"].tolist() == ["dbm", "nsm"]
    # The uniform policy is at 0.5.
    assert (table["total_variation"] < 0.1).all()
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("results.jsonl")}
    assert reproduce(*request).equals(table)
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("results.jsonl")}


def test_bermuda(tmp_path):
    config = tiny(regularizer="shannon", actor_lr=1e-2, critic_lr=1e-2, evaluation_interval=0)
    table = reproduce("bermuda", tmp_path, 600, config).set_index("trained_under")
    assert table.loc["expert", "share_middle"] == pytest.approx(0.84, abs=0.05)
    # The uniform policy is at 1.
    assert table.loc["shannon", "relative_q1"] < 0.5
    assert (tmp_path / "bermuda_reward_shannon.png").exists()


def test_mujoco(tmp_path):
    table = reproduce("mujoco", tmp_path, 100, tiny(), "--env", "Hopper-v5")
    assert table["q"].tolist() == [1, 1.5, 2]
    assert (table[["divergence_q1", "divergence_q1_5", "divergence_q2"]] > 0).all(axis=None)
    assert table["clone_score"].notna().all()


def test_transfer(tmp_path):
    table = reproduce("transfer", tmp_path, 100, tiny(cloning_steps=300)).set_index("player")
    assert len(table) == 4 and table["return"].nunique() == 4
    assert table.loc["RAIRL's policy", "success_rate"] == 0
