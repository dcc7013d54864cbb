import re

import numpy as np
import pytest
import wandb_files
from helpers import ROOT, Trainer, call, command, saved_state, write_config

from rairl_ray import RAIRL, load_policy, load_results
from rairl_ray.experiments.experiment import read_experiments
from rairl_ray.experiments.packing import make_packs
from rairl_ray.experiments.sweep import Sweep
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
        alone = Trainer("Pendulum-v1", q=info["config"]["q"])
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
    assert [run.settings.seed for run in first] == list(range(5))
    assert len({run.settings.k for run in first}) == 5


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
