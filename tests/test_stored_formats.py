"""What an earlier release wrote still opens, with the values that it had then."""

import json
import resource
import shutil

import numpy as np
import pytest
from helpers import ROOT, call, command, write_config

from rairl_ray import RAIRLConfig, load_policy, load_results, load_reward
from rairl_ray.errors import InputError
from rairl_ray.experiments.experiment import read_experiments
from rairl_ray.experiments.planning import Planner
from rairl_ray.experiments.variants import expand
from rairl_ray.files import FORMAT_VERSION, read_arrays, write_arrays
from rairl_ray.storage.checkpoint import Checkpoint
from rairl_ray.storage.run_folder import find_runs

STORED = ROOT / "tests" / "stored"


def test_version_1_has_its_policy_reward_and_results():
    path = STORED / "version_1"
    assert load_policy(path).act([1, 0, 0.5]) == pytest.approx([0.0164633], abs=1e-6)
    assert load_reward(path)([1, 0, 0.5], [1], [1, 0, 1], True) == pytest.approx(-0.41423, abs=1e-5)
    assert load_results(path)["eval_return"].tolist() == pytest.approx([-1182.32985, -1236.03888])


@pytest.mark.parametrize(
    ("name", "action", "rewards", "returns"),
    [
        ("version_2", 0.122604, (1.08097, -0.37358), [-1150.54718, -1208.66411]),
        ("version_3", 0.122604, (1.08097, -0.37358), [-1150.54718, -1208.66411]),
        ("version_4", 0.116276, (1.08543, -0.37293), [-1151.57099, -1196.44683]),
        ("version_5", -0.506188, (-149.76599, 1.52833), [-1311.18041, -1311.18041]),
    ],
)
def test_later_versions_have_their_policy_rewards_and_results(name, action, rewards, returns):
    path, step = STORED / name, ([1, 0, 0.5], [1], [0.8, 0.6, 1], True)
    assert load_policy(path).act([1, 0, 0.5]) == pytest.approx([action], abs=1e-6)
    found = (load_reward(path)(*step), load_reward(path, discriminator=True)(*step))
    assert found == pytest.approx(rewards, rel=1e-6, abs=1e-5)
    assert load_results(path)["eval_return"].tolist() == pytest.approx(returns)


def test_every_version_resumes_and_reports(tmp_path, capsys):
    configs = sorted(STORED.glob("version_*.yaml"))
    assert len(configs) == FORMAT_VERSION
    for config in configs:
        shutil.copytree(config.with_suffix(""), tmp_path / config.stem)
    (tmp_path / "all.yaml").write_text("".join(config.read_text() for config in configs))
    flags = ("--resume", "--stop", '{"env_steps": 200}', "--storage-path", tmp_path)
    command("rllib", "train", tmp_path / "all.yaml", *flags)
    for config in configs:
        assert load_results(tmp_path / config.stem)["updates"].tolist() == [0, 50, 150]
    call(capsys, "report", tmp_path)


def test_version_1_goes_on_with_the_settings_that_it_implied():
    (run,) = find_runs(STORED / "version_1")
    for config in (run.info()["config"], Checkpoint.read(run.path).info["config"]):
        assert (config["n_step"], config["policy_average"], config["t_clip"]) == (1, 0, 1e30)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("version_1", [False, 0, 0, False]),
        ("version_3", [False, 0, 0, False]),
        ("version_4", [True, 60, 0, False]),
    ],
)
def test_a_setting_is_off_in_the_versions_before_it(name, expected):
    (run,) = find_runs(STORED / name)
    keys = ("squashed_cloning", "clone_anchor", "reward_sharpness", "clone_fallback")
    for config in (run.info()["config"], Checkpoint.read(run.path).info["config"]):
        assert [config[key] for key in keys] == expected


def test_a_retired_setting_names_a_stored_run_but_starts_no_other(tmp_path, capsys):
    config = write_config(tmp_path, action_prior=0, settling_updates=0)
    assert "'action_prior' is gone" in call(capsys, "train", config, expect=1).err
    (experiment,) = read_experiments(config)
    run = Planner(experiment).plan(next(iter(expand(experiment))))
    # As release 0.4.0 names it.
    assert run.run_id == "RAIRL_Pendulum-v1_q1_seed0_eefbcf1a"


def test_a_model_of_an_unknown_kind_is_refused(tmp_path):
    (checkpoint,) = (STORED / "version_5").glob("*/checkpoint_*")
    shutil.copytree(checkpoint, tmp_path / "run")
    for change in ({"kind": "cnn"}, {"kind_version": 99}):
        info = json.loads((checkpoint / "policy.json").read_text())
        (tmp_path / "run" / "policy.json").write_text(json.dumps(info | change))
        with pytest.raises(InputError, match="Upgrade rairl-ray"):
            load_policy(tmp_path / "run")


def test_default_networks_take_the_size_of_the_checkpoint_that_they_restore(tmp_path, local_ray):
    (checkpoint,) = (STORED / "version_1").glob("*/checkpoint_*")
    algorithm = RAIRLConfig().environment("Pendulum-v1").training(demo_subsample=100).build_algo()
    algorithm.restore_from_path(checkpoint)
    saved = algorithm.save_to_path(tmp_path)
    algorithm.stop()
    assert load_policy(saved).act([1, 0, 0.5]) == load_policy(checkpoint).act([1, 0, 0.5])


def test_a_new_run_starts_from_version_1_with_its_networks(tmp_path):
    config = "{demo_subsample: 100, min_sample_timesteps_per_iteration: 50, cloning_steps: 1}"
    flags = (
        "-e",
        "Pendulum-v1",
        "-c",
        config,
        "-s",
        "{env_steps: 150}",
        "--storage-path",
        tmp_path,
    )
    command("rllib", "train", "--restore", STORED / "version_1", *flags)
    assert find_runs(tmp_path)[0].info()["config"]["critic_hidden"] == [4]


def test_a_write_that_finds_no_room_names_its_file_and_keeps_the_old_one(tmp_path):
    path = tmp_path / "state.safetensors"
    write_arrays(path, {"a": np.ones(3)})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(OSError, match=r"Cannot write .*state\.safetensors.*too large"):
            write_arrays(path, {"a": np.zeros(2**20)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_arrays(path)["a"].tolist() == [1, 1, 1]
    assert list(tmp_path.iterdir()) == [path]
