"""The real `ray up`, `ray submit` and `ray down` with the shipped files. The tests run in order."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
import wandb_files
import yaml
from cluster_lab import ADDRESSES, Lab, why_unavailable
from helpers import ROOT, assert_same_arrays, saved_state, tiny, wait_for
from ray.autoscaler._private.command_runner import SSHOptions
from ray.autoscaler._private.util import prepare_config, validate_config

from rairl_ray import load_results
from rairl_ray.bundled import bundled_demos
from rairl_ray.storage.run_folder import find_runs

STEPS = 1500
SUBMIT = ("ray", "submit", "cluster/cluster.yaml", "cluster/tune_sweep.py", "--")
THEN_DOWN = ("ray", "submit", "cluster/cluster.yaml", "cluster/sweep_then_down.py", "--")
UP = ("ray", "up", "-y", "--no-config-cache", "cluster/cluster.yaml")


@pytest.mark.parametrize("name", ["cluster", "aws", "gcp"])
def test_cluster_files_fit_rays_schema(name):
    config = yaml.safe_load((ROOT / "cluster" / f"{name}.yaml").read_text())
    validate_config(prepare_config(config))
    assert "sync_proxy.py" in config["auth"]["ssh_proxy_command"]
    if name != "cluster":
        # Otherwise `ray down` only stops the machines, and their disks go on costing money.
        assert config["provider"]["cache_stopped_nodes"] is False


def test_a_preempted_gcp_worker_is_deleted_with_its_disk():
    config = yaml.safe_load((ROOT / "cluster" / "gcp.yaml").read_text())
    # Ray passes this to Compute Engine as it is, where the default action is STOP.
    machine = config["available_node_types"]["worker"]["node_config"]
    assert machine["scheduling"]["provisioningModel"] == "SPOT"
    assert machine["scheduling"]["instanceTerminationAction"] == "DELETE"
    assert [disk["autoDelete"] for disk in machine["disks"]] == [True]


def test_the_kuberay_job_shares_storage_and_ends_its_cluster():
    from ray.autoscaler._private.kuberay.autoscaling_config import (
        _derive_autoscaling_config_from_ray_cr,
    )

    job = yaml.safe_load((ROOT / "cluster" / "kuberay.yaml").read_text())
    cluster = job["spec"]["rayClusterSpec"]
    resource = {"metadata": job["metadata"] | {"namespace": "default"}, "spec": cluster}
    kinds = _derive_autoscaling_config_from_ray_cr(resource)["available_node_types"]
    assert (kinds["workers"]["resources"]["CPU"], kinds["workers"]["max_workers"]) == (8, 16)
    assert job["spec"]["entrypoint"].endswith(f" --ray-num-cpus {8 * 16}")
    assert job["spec"]["shutdownAfterJobFinishes"]
    assert cluster["authOptions"] == {"mode": "token"}
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        mounts = group["template"]["spec"]["containers"][0]["volumeMounts"]
        assert {"name": "results", "mountPath": "/mnt/shared"} in mounts


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGHUP])
def test_an_interrupted_sweep_ends_the_machines(how, tmp_path):
    """On a stand-in head, whose `rairl` only waits and whose `ray` does nothing."""
    for name, script in {"rairl": "echo started; exec sleep 60", "ray": ""}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}")
        (tmp_path / name).chmod(0o755)
    provider = {"type": "local", "head_ip": "head", "worker_ips": ["worker"]}
    config = {"cluster_name": "mine", "provider": provider}
    (tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(config))
    for name in ("ray_results", "tmp/ray"):
        (tmp_path / name).mkdir(parents=True)
    state = tmp_path / "tmp" / "ray" / "cluster-mine.state"
    running = {kind: {"tags": {"ray-node-type": kind}, "state": "running"} for kind in ADDRESSES}
    state.write_text(json.dumps(running))
    home = {"HOME": tmp_path, "RAY_TMPDIR": tmp_path / "tmp", "PATH": f"{tmp_path}:/usr/bin:/bin"}
    command = [sys.executable, ROOT / "cluster" / "sweep_then_down.py"]
    with subprocess.Popen(command, env=home, stdout=subprocess.PIPE, process_group=0) as process:
        assert process.stdout.readline() == b"started\n"
        os.killpg(process.pid, how)
        assert process.wait(30) != 0
    assert [one["state"] for one in json.loads(state.read_text()).values()] == ["terminated"] * 2


@pytest.fixture
def head_alone(tmp_path):
    if reason := why_unavailable():
        pytest.skip(reason)
    lab = Lab(tmp_path)
    try:
        lab.power_on("head")
        yield lab
    finally:
        lab.close()


def test_files_are_copied_before_each_command_and_never_during_one(head_alone):
    lab, sweep = head_alone, "tune_configs/sweep.yaml"
    auth = yaml.safe_load((ROOT / "cluster" / "cluster.yaml").read_text())["auth"]
    rays = SSHOptions(
        str(lab.folder / "key"),
        "/run",
        ProxyCommand=auth["ssh_proxy_command"],
        ServerAliveInterval=1,
    )
    ssh = ["ssh", *rays.to_ssh_options_list(), "-oLogLevel=ERROR", f"root@{ADDRESSES['head']}"]
    on_head = lab.folder / "head" / "rairl-ray" / sweep
    (lab.checkout / sweep).write_text("first")
    running = lab.start(*ssh, "echo started; until [ -e done ]; do sleep 0.1; done; echo ended")
    assert running.stdout.readline() == "started\n"

    # A link to nowhere, which some editors leave beside an open file, fails the copy.
    (lab.checkout / "tune_configs" / "lock").symlink_to("nowhere")
    (lab.checkout / sweep).write_text("second")
    # Two keep-alives.
    time.sleep(2.5)
    assert on_head.read_text() == "first"
    assert "nothing was run" in lab.run(*ssh, "true", expect=255)
    (lab.checkout / "tune_configs" / "lock").unlink()
    (lab.checkout / sweep).write_text("third")
    assert lab.run(*ssh, f"cat rairl-ray/{sweep}; touch done") == "third"
    assert (running.communicate(timeout=30)[0], running.returncode) == ("ended\n", 0)


def write_sweep(lab, steps=STEPS, **changes):
    """Cloning finishes early, which gives an interrupted sweep one finished run."""
    rairl = tiny(q={"grid_search": [1, 2]}, seed={"grid_search": [0, 1]}) | changes
    sweep = {
        "env": "Pendulum-v1",
        "stop": {"env_steps": steps},
        "checkpoint_config": {"checkpoint_frequency": 2},
        "config": {"demos": "mine.npz"},
        "variants": [{"run": "BC", "config": tiny("BC")}, {"run": "RAIRL", "config": rairl}],
    }
    (lab.checkout / "tune_configs" / "sweep.yaml").write_text(yaml.safe_dump({"sweep": sweep}))


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    if reason := why_unavailable():
        pytest.skip(reason)
    lab = Lab(tmp_path_factory.mktemp("lab"))
    try:
        path = lab.checkout / "cluster" / "cluster.yaml"
        config = yaml.safe_load(path.read_text())
        # Ray names its SSH sockets in /tmp after the cluster, and other labs share that folder.
        config["cluster_name"] = f"lab-{os.getpid()}"
        config["provider"] |= {"head_ip": ADDRESSES["head"], "worker_ips": [ADDRESSES["worker"]]}
        config["auth"] |= {"ssh_user": "root", "ssh_private_key": str(lab.folder / "key")}
        exports = " ".join(f"{key}={value}" for key, value in lab.environment.items())
        config["setup_commands"] = [f"echo {shlex.quote('export ' + exports)} > ~/.bashrc"]
        path.write_text(yaml.safe_dump(config))
        (lab.checkout / "tune_configs" / "mine.npz").write_bytes(
            bundled_demos()["Pendulum-v1"].read_bytes()
        )
        (lab.folder / "head" / "ray_results" / "earlier").mkdir(parents=True)
        for name in ADDRESSES:
            lab.power_on(name)
        lab.run(*UP)
        write_sweep(lab)
        lab.run("ray", "submit", "cluster.yaml", "tune_sweep.py", cwd="cluster")
        yield lab
    finally:
        lab.close()


def results(lab, name):
    return lab.shared / "ray_results" / name


def assert_equals_the_unbroken_sweep(lab, name):
    unbroken, found = (
        load_results(results(lab, n))[["run_id", "env_steps", "score"]] for n in ("sweep", name)
    )
    pd.testing.assert_frame_equal(found, unbroken)
    for run in find_runs(results(lab, name)):
        assert_same_arrays(
            saved_state(run.path), saved_state(results(lab, "sweep") / run.path.name)
        )
        logged = [row["env_steps"] for row in wandb_files.history(run.path)]
        assert logged == [row["env_steps"] for row in run.rows()]


def start_and_wait_for_the_middle(lab, name):
    def under_way():
        runs = find_runs(results(lab, name)) if results(lab, name).exists() else []
        on_worker = [run for run in runs if run.info().get("node") == ADDRESSES["worker"]]
        statuses = {run.info()["status"] for run in runs}
        return "finished" in statuses and any(3 < len(run.rows()) < 10 for run in on_worker)

    process = lab.start(*SUBMIT, "-n", name)
    wait_for(under_way, 240)
    return process


def test_the_default_sweep_trains_on_both_nodes(lab):
    runs = [run.info() for run in find_runs(results(lab, "sweep"))]
    assert [run["status"] for run in runs] == ["finished"] * 5
    assert {run["node"] for run in runs if run["algo"] == "RAIRL"} == set(ADDRESSES.values())


def test_results_that_the_head_already_had_are_kept(lab):
    assert (lab.folder / "head" / "ray_results.local" / "earlier").is_dir()


def test_an_edited_sweep_runs_as_edited_and_beside_the_old_one(lab):
    before = load_results(results(lab, "sweep"))
    write_sweep(lab, steps=200, q=1.5, seed=0, num_env_runners=2)
    lab.run(*SUBMIT, "tune_configs/sweep.yaml")
    write_sweep(lab)
    _, run = find_runs(results(lab, "sweep-2"))
    assert (run.info()["config"]["q"], run.rows()[-1]["env_steps"]) == (1.5, 200)
    assert "runner2.env0.seed" in saved_state(run.path)
    pd.testing.assert_frame_equal(load_results(results(lab, "sweep")), before)


def test_storage_that_is_not_shared_is_refused(lab):
    output = lab.run(*SUBMIT, "--storage-path", "private", expect=1)
    assert f"is not shared with {ADDRESSES['worker']}" in output
    assert not list((lab.folder / "head" / "private").iterdir())
    assert "replaces it" in lab.run(*SUBMIT, "--storage-path", "rairl-ray/tune_configs", expect=1)


def test_a_killed_head_repeats_no_finished_run(lab):
    process = start_and_wait_for_the_middle(lab, "head-killed")
    lab.power_off("head")
    process.communicate(timeout=120)
    finished = [
        run for run in find_runs(results(lab, "head-killed")) if run.info()["status"] == "finished"
    ]
    written = [(run.path / "results.jsonl").stat().st_mtime_ns for run in finished]
    assert 0 < len(finished) < 5
    lab.power_on("head")
    lab.run(*UP)
    lab.run(*SUBMIT, "-n", "head-killed")
    assert_equals_the_unbroken_sweep(lab, "head-killed")
    assert written == [(run.path / "results.jsonl").stat().st_mtime_ns for run in finished]


def test_a_killed_worker_loses_no_run(lab):
    process = start_and_wait_for_the_middle(lab, "worker-killed")
    lab.power_off("worker")
    output = process.communicate(timeout=400)[0]
    assert process.returncode == 0, output
    assert_equals_the_unbroken_sweep(lab, "worker-killed")


def machines(lab):
    """What Ray's provider has been told. Unlike a cloud's, the local one powers nothing off."""
    (state,) = (lab.folder / "head").glob("tmp/**/cluster-*.state")
    return {address: one["state"] for address, one in json.loads(state.read_text()).items()}


def assert_all_ended(lab):
    assert machines(lab) == dict.fromkeys(ADDRESSES.values(), "terminated")
    assert "gcs_server" not in lab.process_names("head")


def test_a_sweep_without_its_worker_fails_and_ends_the_machines(lab):
    assert machines(lab)[ADDRESSES["head"]] == "running"
    assert "Only 0 of 1 workers joined" in lab.run(*THEN_DOWN, "--wait", "1", expect=1)
    assert "Only 0 of 1 workers joined" in results(lab, "sweeps.log").read_text()
    assert_all_ended(lab)


def test_a_finished_sweep_ends_the_machines(lab):
    lab.power_on("worker")
    lab.run(*UP)
    wait_for(lambda: "raylet" in lab.process_names("worker"), 120)
    assert set(machines(lab).values()) == {"running"}
    assert "finished" in lab.run(*THEN_DOWN)
    assert_all_ended(lab)


def test_ray_down_stops_the_head(lab):
    lab.run(*UP)
    assert "gcs_server" in lab.process_names("head")
    lab.run("ray", "down", "-y", "cluster/cluster.yaml")
    assert "gcs_server" not in lab.process_names("head")
