import argparse
import re
import shutil
from unittest.mock import Mock

import gymnasium as gym
import numpy as np
import pytest
import wandb_files
import yaml
from helpers import ROOT, Run, assert_same_arrays, call, command, saved_state, write_config

from rairl_ray import RAIRL, load_policy, load_results
from rairl_ray.cli.train import add_experiment_flags, experiments_from
from rairl_ray.experiments.experiment import read_experiments
from rairl_ray.experiments.folder import ExperimentFolder
from rairl_ray.experiments.nodes import most_resources
from rairl_ray.experiments.packing import make_packs
from rairl_ray.experiments.progress import Progress
from rairl_ray.experiments.sweep import Sweep
from rairl_ray.experiments.variants import expand
from rairl_ray.stopping import parse_stop, reached, unmeasured
from rairl_ray.storage.run_folder import find_runs


def grid(*values):
    return {"grid_search": list(values)}


def plan(folder, **config):
    return Sweep(read_experiments(write_config(folder, **config))[0], None)


def test_members_are_ordinary_runs_and_one_that_diverges_fails_alone(tmp_path, local_ray):
    config = write_config(tmp_path, q=grid(1, 2), critic_lr=grid(1e-3, 1e30))
    arguments = ("sweep", config, "--ray-num-cpus", 1)
    output = command("rairl", *arguments, expect=1)
    assert "4 runs in 1 trial," in output.stdout
    runs = find_runs(tmp_path)
    assert len({wandb_files.of_kind(run.path, "run")[0].run_id for run in runs}) == 4
    for run in runs:
        info = run.info()
        if info["config"]["critic_lr"] == 1e30:
            assert f"{run.path.name} failed. Training diverged: " in output.stderr
            assert f"last good checkpoint is {run.checkpoint_path(0)}" in output.stderr
            assert np.isfinite(load_policy(run.path).act(np.ones(3))).all()
            continue
        assert info["status"] == "finished"
        assert [row["env_steps"] for row in wandb_files.history(run.path)] == [0, 100, 200]
        alone = Run("Pendulum-v1", q=info["config"]["q"])
        alone.pack.clone_demos(adopt=True)
        expected = alone.train(200).pack.arrays(0)["actor.weights"]
        np.testing.assert_allclose(
            saved_state(run.path)["learner.actor.weights"], expected, atol=1e-4
        )

    survivor = next(run for run in runs if run.info()["status"] == "finished")
    assert RAIRL.from_checkpoint(survivor.path).train()["num_env_steps_sampled_lifetime"] == 300

    before = load_results(tmp_path)
    command("rairl", *arguments, expect=1)
    assert load_results(tmp_path).equals(before)


class Unrewarding(gym.RewardWrapper):
    def __init__(self):
        super().__init__(gym.make("Pendulum-v1"))

    def reward(self, reward):
        return np.nan


def test_sqil_and_iq_learn_sweep_in_packs_and_resume(tmp_path, capsys, local_ray):
    variants = [
        {"run": "SQIL", "env": "CartPole-v1"},
        {"run": "IQLearn", "config": {"demos": "Pendulum-v1"}},
    ]
    top = {"variants": variants}
    config = write_config(
        tmp_path, run="SQIL", env=None, steps=100, top=top, q={"grid_search": [1, 2]}
    )
    call(capsys, "sweep", config, "--ray-num-cpus", 1)
    call(capsys, "train", config, "--resume", "--stop", "{env_steps: 200}")
    last = load_results(tmp_path).query("env_steps == 200").set_index(["algo", "q"])
    assert last["updates"].tolist() == [150] * 4
    assert last.loc["SQIL", "score"].notna().all()
    assert last.loc["IQLearn", "held_out_error"].nunique() == 2


def test_nan_returns_fail_a_run_but_do_not_change_its_training(tmp_path, capsys, local_ray):
    envs = grid("Pendulum-v1", "test_sweeps:Unrewarding")
    config = write_config(tmp_path, env=envs, demos="Pendulum-v1")
    assert "Its return is nan" in call(capsys, "sweep", config, expect=1).err
    sound, broken = find_runs(tmp_path)
    assert [run.info()["status"] for run in (sound, broken)] == ["finished", "failed"]
    weights = [
        {key: array for key, array in saved_state(run.path).items() if "weights" in key}
        for run in (sound, broken)
    ]
    assert weights[0]
    assert_same_arrays(*weights)


def test_a_member_without_checkpoints_costs_the_others_nothing(tmp_path, capsys, local_ray):
    config = write_config(tmp_path, seed=grid(0, 1))
    command("rllib", "train", config, "--ray-num-cpus", 1)
    healthy, bereft = find_runs(tmp_path)
    rows, written = healthy.rows(), healthy.checkpoint_path(200).stat().st_mtime_ns
    for checkpoint in bereft.checkpoints().values():
        shutil.rmtree(checkpoint)
    call(capsys, "train", config, "--resume", "--stop", "{env_steps: 300}")
    assert healthy.rows()[:-1] == rows
    assert healthy.checkpoint_path(200).stat().st_mtime_ns == written
    for run in (healthy, bereft):
        assert [row["env_steps"] for row in run.rows()] == [0, 100, 200, 300]


def test_an_adaptive_search_with_a_scheduler(tmp_path):
    search = {
        "search_alg": "optuna",
        "scheduler": "ASHA",
        "scheduler_config": {"max_t": 2},
        "num_samples": 3,
    }
    config = write_config(tmp_path, steps=500, top=search, q={"uniform": [1, 2]})
    command("rairl", "sweep", config)
    runs = find_runs(tmp_path)
    assert len({run.info()["config"]["q"] for run in runs}) == 3
    for run in runs:
        assert run.info()["status"] == "stopped"
        assert 100 <= max(run.checkpoints()) == run.rows()[-1]["env_steps"] < 500
    command("rairl", "sweep", config)
    assert find_runs(tmp_path) == runs


def test_a_stop_on_a_metric_and_a_module_beside_the_file(tmp_path):
    (tmp_path / "own_parts.py").write_text("""
from helpers import OneState
from rairl_ray.regularizers import Regularizer

class Task(OneState):
    pass

class Cubic(Regularizer):
    def phi(self, x):
        return 1 - x**2
""")
    stop = {"stop": {"eval_return": 5, "env_steps": 10_000}}
    config = write_config(
        tmp_path, run="RAC", env="own_parts:Task", top=stop, regularizer="own_parts:Cubic"
    )
    command("rllib", "train", config)
    assert load_results(tmp_path)[["env_steps", "eval_return"]].to_numpy().tolist() == [[0, 5]]


@pytest.mark.parametrize(
    ("cores", "sizes"), [(1, [24]), (2, [12, 12]), (5, [5, 5, 5, 5, 4]), (64, [1] * 24)]
)
def test_packs_leave_no_core_idle(cores, sizes, tmp_path):
    sweep = plan(tmp_path, q=grid(1, 1.5, 2), k=grid(1, 2), seed=grid(*range(4)))
    assert list(map(len, make_packs(sweep.runs, {"CPU": cores}))) == sizes


@pytest.mark.parametrize(
    "config",
    [
        {"reward_model": grid("nsm", "dbm")},
        {"seed": grid(0, 1), "top": {"scheduler": "ASHA"}},
        {"seed": grid(0, 1), "top": {"stop": {"score": 0.9}}},
    ],
)
def test_what_cannot_share_a_pack_does_not(config, tmp_path):
    assert "2 runs in 2 trials" in plan(tmp_path, **config).describe({"CPU": 1}, False)[0]


def test_samplers_draw_the_same_runs_every_time(tmp_path):
    config = {"top": {"num_samples": 5}, "k": {"loguniform": [0.1, 10]}, "q": {"choice": [1, 2]}}
    first, again = (plan(tmp_path, **config).runs for _ in range(2))
    assert [run.run_id for run in first] == [run.run_id for run in again]
    assert [run.settings.flat()["seed"] for run in first] == list(range(5))
    assert len({run.settings.flat()["k"] for run in first}) == 5


@pytest.mark.parametrize(
    "demos", [None, "{env}", {"Hopper-v5": "Hopper-v5", "Pendulum-v1": "Pendulum-v1"}]
)
def test_demonstrations_follow_their_environment(demos, tmp_path):
    runs = plan(tmp_path, env=grid("Hopper-v5", "Pendulum-v1"), demos=demos).runs
    assert [run.demos.observations.shape[1] for run in runs] == [11, 3]


@pytest.mark.parametrize("path", sorted([*ROOT.glob("tune_configs/*.yaml")]), ids=lambda p: p.name)
def test_every_preset_passes_a_dry_run(path, capsys, tmp_path):
    output = call(capsys, "sweep", path, "--dry-run", "--storage-path", tmp_path).out
    assert re.search(r"\d runs? in \d+ trials?, about \d", output)
    assert not list(tmp_path.iterdir())
    if path.name == "sweep.yaml":
        assert "108 runs" in output


def configs(path, *flags):
    add_experiment_flags(parser := argparse.ArgumentParser())
    return list(expand(experiments_from(path, parser.parse_args(flags))[0]))


def test_flags_and_variants_change_only_the_keys_that_they_name(tmp_path):
    variants = [
        {},
        {"config": {"env_config": {"a": 5, "deep": {"y": 6}}}},
        {"config": {"env_config": grid({"b": 7}, {"c": 8})}},
        {"env": "Other-v0", "config": {"env_config": {"other": 9}}},
    ]
    own = {"env_config": {"a": 0, "b": 2, "deep": {"x": 3}}, "demo_columns": {"actions": "u"}}
    path = write_config(tmp_path, top={"variants": variants}, **own)
    found = configs(path, "--config", "{env_config: {a: 1}, demo_columns: {rewards: r}}")
    assert [config["env_config"] for config in found] == [
        {"a": 1, "b": 2, "deep": {"x": 3}},
        {"a": 1, "b": 2, "deep": {"x": 3, "y": 6}},
        {"a": 1, "b": 7, "deep": {"x": 3}},
        {"a": 1, "b": 2, "c": 8, "deep": {"x": 3}},
        {"a": 1, "other": 9},
    ]
    assert found[0]["demo_columns"] == {"actions": "u", "rewards": "r"}


def test_a_search_is_replaced_as_a_whole(tmp_path):
    path = write_config(tmp_path, env_config={"g": {"uniform": [1, 2]}})
    found = configs(path, "--config", "{env_config: {g: {grid_search: [3, 4]}}}")
    assert [config["env_config"] for config in found] == [{"g": 3}, {"g": 4}]


def test_packs_are_made_for_the_size_that_a_cluster_can_grow_to(tmp_path):
    cluster = yaml.safe_load((ROOT / "cluster" / "gcp.yaml").read_text())
    assert most_resources(cluster) == {"CPU": 16 * 16}
    assert most_resources(cluster | {"max_workers": 3}) == {"CPU": 3 * 16}


def test_a_cluster_with_few_workers_now_gets_a_trial_for_each_later_core(
    tmp_path, capsys, local_ray, monkeypatch
):
    kinds = {"head": {}, "worker": {"max_workers": 3, "resources": {"CPU": 4}}}
    cluster = {"head_node_type": "head", "available_node_types": kinds}
    (tmp_path / "ray_bootstrap_config.yaml").write_text(yaml.safe_dump(cluster))
    monkeypatch.setenv("HOME", str(tmp_path))
    config = write_config(tmp_path, seed=grid(*range(24)))
    assert "24 runs in 12 trials" in call(capsys, "sweep", config, "--dry-run").out


def test_a_stop_on_success():
    stop = parse_stop({"success_rate": 0.9})
    assert [reached(stop, {"success_rate": rate}) for rate in (None, 0.8, 0.9)] == [0, 0, 1]
    assert unmeasured(stop, "success_rate", {"success_rate": 0}) is None
    assert "never stop" in unmeasured(stop, None, {"eval_return": 1})
    assert unmeasured(stop | {"env_steps": 9}, None, {"eval_return": 1}) is None
    assert "Cannot rank" in unmeasured({"env_steps": 9}, "success_rate", {"eval_return": 1})


@pytest.mark.parametrize(
    ("row", "shown"),
    [
        ({"score": 0.5, "eval_return": 3, "success_rate": 0.75}, "score 0.50, success 75%"),
        ({"score": None, "eval_return": None, "held_out_error": 0.125}, "held-out error 0.125"),
    ],
)
def test_the_progress_bar_shows_what_a_row_has(row, shown, tmp_path, capsys):
    progress = Progress(ExperimentFolder(tmp_path), 10, Mock())
    result = {"rows": {"a": row}, "failures": {}, "reached_stop": True, "node_ip": ""}
    progress.on_trial_result(0, [], None, result | {"env_steps": 10})
    progress.close()
    assert f"steps, {shown}, " in capsys.readouterr().err
