"""`rllib train` and the commands that read its results, as users run them."""

import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pandas as pd
import psutil
import pytest
import wandb_files
from helpers import (
    BIN,
    ROOT,
    assert_same_arrays,
    call,
    command,
    saved_state,
    start,
    wait_for,
    write_config,
)
from PIL import Image

from rairl_ray import LearnedReward, load_demos, load_policy, load_results, load_reward
from rairl_ray.experiments.dashboard import build_workspaces
from rairl_ray.storage.run_folder import find_runs

STEPS = 1200
EVERY_THIRD = {"checkpoint_config": {"checkpoint_frequency": 3}}


def processes_marked(mark):
    found = psutil.process_iter(["environ", "status", "cwd"])
    return [p for p in found if p.info["cwd"] == str(mark) and p.info["status"] != "zombie"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """One run, started from another directory, then moved."""
    folder, elsewhere = tmp_path_factory.mktemp("config"), tmp_path_factory.mktemp("elsewhere")
    config = write_config(folder, steps=STEPS, top=EVERY_THIRD)
    output = command("rllib", "train", "file", config, cwd=elsewhere)
    # Ray has told the trial's process, which works there too, to end, but does not wait for it.
    wait_for(lambda: not processes_marked(elsewhere), 10)
    assert not list(elsewhere.iterdir())
    return Path(shutil.move(folder / "results", elsewhere)), output


def test_it_says_what_it_reached_and_what_comes_next(trained):
    results, output = trained
    last = load_results(results).iloc[-1]
    assert f"score {last.score:.2f}" in output.stdout
    assert f"Cloning alone: score {last.clone_score:.2f}" in output.stdout
    assert "Next: rllib evaluate" in output.stdout
    assert "wandb sync" in output.stdout
    noise = [
        line for line in output.stderr.splitlines() if not re.search("^$|steps|auth_token", line)
    ]
    assert not noise


def test_results_checkpoints_and_provenance(trained, capsys):
    table = pd.read_csv(io.StringIO(call(capsys, "results", trained[0], "--csv").out))
    assert table["env_steps"].tolist() == list(range(0, STEPS + 1, 100))
    assert table[["algo", "env", "q", "k", "seed"]].iloc[0].tolist() == [
        "RAIRL",
        "Pendulum-v1",
        1,
        1,
        0,
    ]
    span = load_demos("Pendulum-v1").mean_return - table["random_return"]
    np.testing.assert_allclose(
        table["score"], (table["eval_return"] - table["random_return"]) / span
    )
    assert table["cpu_seconds"].is_monotonic_increasing
    (run,) = find_runs(trained[0])
    assert list(run.checkpoints()) == [900, STEPS]
    info = run.info()
    assert (info["config"]["gamma"], info["command"][1]) == (0.98, "train")
    assert info["versions"]["ray"].startswith("2.61")
    assert not list(trained[0].rglob("*.pkl"))


def test_wandb_has_every_step_the_models_and_what_the_dashboard_plots(trained):
    (run,) = find_runs(trained[0])
    history = wandb_files.history(run.path)
    assert [row["env_steps"] for row in history] == list(range(0, STEPS + 1, 100))
    assert history[-1]["score"] == run.rows()[-1]["score"]
    (workspace,) = build_workspaces("me", "rairl", ["Pendulum-v1"])
    workspace._to_model()
    plotted = {key for s in workspace.sections for panel in s.panels for key in (panel.x, *panel.y)}
    assert plotted - set(history[-1]) == {"success_rate", "clone_success_rate", "held_out_error"}
    started = wandb_files.of_kind(run.path, "run")[0]
    assert started.run_group == "test"
    assert {"q": 1, "k": 1, "env": "Pendulum-v1", "seed": 0}.items() <= wandb_files.as_dict(
        started.config.update
    ).items()
    assert {one.type for one in wandb_files.of_kind(run.path, "artifact")} == {"policy", "reward"}
    summary = str(wandb_files.of_kind(run.path, "summary"))
    assert "Wants " in summary and "reward_terms" in summary


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_killed_and_resumed_equals_unbroken(trained, how, tmp_path):
    config = write_config(tmp_path, steps=STEPS, top=EVERY_THIRD)
    # After a kill, Ray's workers would wait a minute for their head.
    impatient = {"RAY_gcs_rpc_server_reconnect_timeout_s": "5"}
    process = start("rllib", "train", config, cwd=tmp_path, env=impatient)
    rows = wait_for(lambda: list(tmp_path.glob("results/test/*/results.jsonl")))[0]
    wait_for(lambda: rows.read_text().count("\n") >= 5)
    os.killpg(process.pid, how)
    output = process.communicate(timeout=120)
    wait_for(lambda: not processes_marked(tmp_path), 90)
    (run,) = find_runs(tmp_path)
    assert run.rows()[-1]["env_steps"] < STEPS
    if how != signal.SIGKILL:
        assert (process.returncode, run.info()["status"]) == (130, "interrupted")
        assert "--resume" in output[0]
        assert max(run.checkpoints()) == run.rows()[-1]["env_steps"]

    command("rllib", "train", config, "--resume")
    assert_same_arrays(saved_state(run.path), saved_state(trained[0]))
    expected = load_results(trained[0])[["env_steps", "score"]]
    pd.testing.assert_frame_equal(load_results(tmp_path)[["env_steps", "score"]], expected)
    assert [row["env_steps"] for row in wandb_files.history(run.path)] == expected[
        "env_steps"
    ].tolist()


def test_resuming_extends_a_run_but_never_changes_it(trained, tmp_path, capsys):
    shutil.copytree(trained[0], tmp_path / "results")
    changed = write_config(tmp_path, steps=STEPS, q=2)
    assert "differ" in call(capsys, "train", changed, "--resume", expect=1).err
    longer = '{"num_env_steps_sampled_lifetime": 1300}'
    command("rllib", "train", write_config(tmp_path), "--resume", "--stop", longer)
    assert load_results(tmp_path)["env_steps"].tolist() == list(range(0, 1301, 100))


def test_evaluate_record_and_video(trained, tmp_path, capsys):
    found = json.loads(command("rllib", "evaluate", trained[0], "--episodes", 3, "--json").stdout)
    call(capsys, "evaluate", trained[0], "--episodes", 3, "--out", tmp_path / "played.npz")
    played = load_demos(tmp_path / "played.npz", "Pendulum-v1")
    assert found["episodes"] == played.episodes == 3
    assert (found["return_mean"], found["return_std"]) == pytest.approx(
        (played.mean_return, played.returns.std())
    )
    assert (
        json.loads(call(capsys, "evaluate", trained[0], "--steps", 250, "--json").out)["episodes"]
        == 2
    )

    call(capsys, "record", trained[0], "--episodes", 2, "--out", tmp_path / "demos.npz")
    demos = load_demos(tmp_path / "demos.npz", "Pendulum-v1")
    assert demos.transitions == 400
    np.testing.assert_allclose(
        load_policy(trained[0]).act(demos.observations), demos.actions, atol=1e-5
    )

    call(capsys, "evaluate", "Acrobot-v1", "--episodes", 1, "--video", tmp_path / "film.gif")
    assert Image.open(tmp_path / "film.gif").n_frames > 30
    assert (
        "observation columns"
        in call(capsys, "evaluate", trained[0], "--env", "Hopper-v5", expect=1).err
    )


def test_an_export_gives_the_runs_values_in_a_new_process(trained, tmp_path, capsys):
    call(capsys, "export", trained[0], "--out", tmp_path / "out")
    assert (
        "not empty" in call(capsys, "export", trained[0], "--out", tmp_path / "out", expect=1).err
    )
    demos = load_demos("Pendulum-v1", subsample=100)
    batch = (demos.observations, demos.actions, demos.next_observations, demos.episode % 2 == 0)
    actions, rewards = load_policy(trained[0]).act(batch[0]), load_reward(trained[0])(*batch)
    np.savez(tmp_path / "batch.npz", *batch)
    script = """
import json, sys, numpy as np
sys.modules["ray"] = None
from rairl_ray import load_policy, load_reward
batch = list(np.load("batch.npz").values())
print(json.dumps([load_policy("out").act(batch[0]).tolist(), load_reward("out")(*batch).tolist()]))
"""
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
    np.testing.assert_allclose(loaded[0], actions, atol=1e-6)
    np.testing.assert_allclose(loaded[1], rewards, atol=1e-6)
    session = onnxruntime.InferenceSession(tmp_path / "out" / "policy.onnx")
    np.testing.assert_allclose(session.run(None, {"observations": batch[0]})[0], actions, atol=1e-4)


def test_a_discrete_policy_exports_its_probabilities(tmp_path, capsys):
    from rairl_ray.bundled import bundled_expert

    call(capsys, "export", bundled_expert("Acrobot-v1"), "--out", tmp_path / "out")
    obs = load_demos("Acrobot-v1").observations
    (found,) = onnxruntime.InferenceSession(tmp_path / "out" / "policy.onnx").run(
        None, {"observations": obs}
    )
    np.testing.assert_allclose(found, load_policy(tmp_path / "out").probabilities(obs), atol=1e-4)


def test_stable_baselines_trains_through_the_wrapper(trained):
    from stable_baselines3 import SAC

    env = LearnedReward(gym.make("Pendulum-v1"), trained[0])
    buffer = SAC("MlpPolicy", env, buffer_size=120, batch_size=8, seed=0).learn(120).replay_buffer
    batch = (buffer.observations, 2 * buffer.actions, buffer.next_observations, False)
    np.testing.assert_allclose(buffer.rewards, load_reward(trained[0])(*batch), atol=1e-5)


def test_a_newer_or_damaged_file_is_refused(trained, tmp_path, capsys):
    (run,) = find_runs(trained[0])
    copy = Path(shutil.copytree(run.checkpoints()[STEPS], tmp_path / "copy"))
    (copy / "policy.safetensors").write_bytes(b"\x08" * 20)
    assert "policy.safetensors" in call(capsys, "evaluate", copy, expect=1).err
    (copy / "policy.json").write_text('{"format_version": 99}')
    assert "Upgrade" in call(capsys, "evaluate", copy, expect=1).err


def test_an_export_of_an_old_checkpoint_passes_on_no_token(tmp_path, capsys):
    (checkpoint,) = (ROOT / "tests" / "stored" / "version_2").glob("*/checkpoint_*")
    old = Path(shutil.copytree(checkpoint, tmp_path / "old"))
    for file in old.glob("*.json"):
        text = file.read_text().replace('"env_config": {}', '"env_config": {"token": "t0ps3cret"}')
        file.write_text(text)
    assert "t0ps3cret" in (old / "reward.json").read_text()
    call(capsys, "export", old, "--out", tmp_path / "out")
    assert not [file for file in (tmp_path / "out").iterdir() if b"t0ps3cret" in file.read_bytes()]
    assert json.loads((tmp_path / "out" / "reward.json").read_text())["format_version"] == 2


def test_a_full_disk_gets_a_message_and_a_status(tmp_path):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    (tmp_path / "results").mkdir()
    config = write_config(tmp_path, steps=100_000, top=EVERY_THIRD)
    script = f"""
mount -t tmpfs -o size=16m none results
{BIN}/rllib train {config} &
until [ "$(cat results/test/*/results.jsonl 2>/dev/null | wc -l)" -gt 2 ]; do sleep 0.1; done
cat /dev/zero > results/filler 2>/dev/null
wait $!; code=$?; cp -r results/test kept; exit $code
"""
    ended = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
    )
    (run,) = find_runs(tmp_path / "kept")
    assert (ended.returncode, run.info()["status"]) == (1, "failed")
    assert "No space left" in run.info()["cause"]
    assert "No space left" in ended.stderr
    assert "Traceback" not in ended.stderr
    assert np.isfinite(load_policy(run.path).act(np.ones(3))).all()


def test_a_python_config_with_its_own_environment_and_an_outage(tmp_path):
    (tmp_path / "own.py").write_text("""
import gymnasium as gym
import numpy as np
from helpers import tiny
from ray import tune
from rairl_ray import RAIRLConfig
from rairl_ray.regularizers import Regularizer

tune.register_env("short", lambda given: gym.make("CartPole-v1", max_episode_steps=given["limit"]))
config = RAIRLConfig().environment("short", env_config={"limit": 5}).env_runners(num_env_runners=1)
class Own(Regularizer):
    def phi(self, x):
        return 1 - x

arrays = {"obs": np.eye(4), "actions": np.ones(3)}
config.training(**tiny(demos=arrays, demo_check_dynamics=False, regularizer=Own))
stop = {"training_iteration": 2}
""")
    key = "0123456789abcdef" * 2 + "01234567"
    closed_port = {
        "WANDB_MODE": "online",
        "WANDB_API_KEY": key,
        "WANDB_BASE_URL": "http://127.0.0.1:9",
    }
    folders = {"HOME": str(tmp_path), "RAY_TMPDIR": f"/tmp/rairl-test-{os.getpid()}"}
    output = command("rllib", "train", "own.py", cwd=tmp_path, env=closed_port | folders)
    (run,) = find_runs(tmp_path / "ray_results")
    assert [row["eval_length"] for row in wandb_files.history(run.path)] == [5, 5, 5]
    assert run.info()["config"]["demos"] == {"obs": "ndarray", "actions": "ndarray"}
    written = [
        path for root in folders.values() for path in Path(root).rglob("*") if path.is_file()
    ]
    assert not [path for path in written if key.encode() in path.read_bytes()]
    assert key not in output.stdout + output.stderr
    shutil.rmtree(folders["RAY_TMPDIR"])
