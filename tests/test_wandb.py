"""The real W&B client, against a server of the test's own."""

import json
import os
import shutil
import socket
import subprocess
import sys

import pytest
import wandb
import wandb_files
from helpers import ROOT, wait_for
from wandb_server import WandbServer

from rairl_ray.cli.main import rairl
from rairl_ray.experiments import wandb_logging
from rairl_ray.experiments.experiment import Wandb
from rairl_ray.experiments.folder import ExperimentFolder
from rairl_ray.experiments.wandb_logging import WandbLogger
from rairl_ray.files import write_json

KEY = "0123456789" * 4
STEPS = [0, 100, 200]


@pytest.fixture
def server(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("WANDB_", "XDG_", "NETRC"))]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(wandb_logging, "_PAUSE_SECONDS", 0)
    with WandbServer() as server:
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", KEY)
        wandb.teardown()
        yield server
        wandb.teardown()
        server.shutdown()


@pytest.fixture
def folder(tmp_path):
    """Two finished runs, which are `ida` and `idb` in W&B."""
    folder = ExperimentFolder(tmp_path / "sweep")
    for run_id in ("run_a", "run_b"):
        run = folder.run(run_id)
        run.path.mkdir(parents=True)
        run.update_info(run_id=run_id, algo="BC", env="Mine", env_config={}, identity={})
        run.update_info(config={"q": 1, "seed": 0}, status="finished")
        for steps in STEPS:
            run.append_row({"env_steps": steps, "score": steps / 400})
    manifest = {"id": "id", "packs": [["run_a", "run_b"]], "stop": {"env_steps": 200}}
    write_json(folder.path / "manifest.json", manifest)
    return folder


def log(folder, **options):
    logger = WandbLogger(folder, Wandb.model_construct(**options))
    logger.close()
    return logger.mode


def wandb_command(*arguments):
    subprocess.run([sys.executable, "-m", "wandb", *arguments], check=True)


def offline_steps(run):
    return [row["env_steps"] for row in wandb_files.history(run.path)]


def test_the_offline_command_keeps_runs_here_until_they_are_synced(server, folder):
    wandb_command("offline")
    assert log(folder) == "offline"
    wandb_command("online")
    log(folder)
    assert server.received == []
    wandb_command("sync", *folder.path.glob("*/wandb/offline-run-*"))
    assert server.steps() == {"ida": STEPS, "idb": STEPS}


def test_the_disabled_command_turns_logging_off(server, folder):
    wandb_command("disabled")
    assert log(folder) == "disabled"
    assert server.received == list(folder.path.glob("*/wandb")) == []


def test_runs_are_offline_without_a_key_and_online_after_a_login(server, folder, monkeypatch):
    monkeypatch.delenv("WANDB_API_KEY")
    assert (log(folder), server.received) == ("offline", [])
    assert offline_steps(folder.run("run_a")) == STEPS
    # The server's address, too, is then known only from W&B's own files.
    wandb_command("login", "--host", server.url, KEY)
    monkeypatch.delenv("WANDB_BASE_URL")
    assert wandb.setup().settings.base_url == server.url
    folder.run("run_a").append_row({"env_steps": 300})
    assert log(folder) == "online"
    assert server.steps() == {"ida": [*STEPS, 300]}


def test_a_resumed_run_sends_only_its_new_rows(server, folder, capfd):
    folder.run("run_a").update_info(status="interrupted")
    log(folder)
    folder.run("run_a").append_row({"env_steps": 300})
    folder.run("run_a").update_info(status="failed")
    log(folder)
    assert server.steps() == {"ida": [*STEPS, 300], "idb": STEPS}
    assert server.exit_codes == {"ida": 1, "idb": 0}
    # W&B warns of each step that it already has.
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("beside_another", [False, True])
def test_a_throttled_start_is_made_up_for(server, folder, monkeypatch, caplog, beside_another):
    logger = WandbLogger(folder, Wandb())
    if beside_another:
        folder.run("run_a").update_info(status="running")
        logger.update("run_a")
        wait_for(lambda: "ida" in server.runs, 30)
    server.refuse = lambda request: 429 if '"idb"' in request else None
    with monkeypatch.context() as impatient:
        impatient.setattr(wandb_logging, "_INIT_SECONDS", 0.5)
        logger.update("run_b")
        wait_for(lambda: "tried again" in caplog.text, 30)
    server.refuse = lambda request: None
    # It goes online while training still goes on.
    folder.run("run_a").update_info(status="finished")
    for run_id in ("run_b", "run_a", "run_b"):
        logger.update(run_id)
    wait_for(lambda: server.exit_codes == {"ida": 0, "idb": 0}, 30)
    logger.close()
    assert (logger.mode, server.steps()) == ("online", {"ida": STEPS, "idb": STEPS})


@pytest.mark.parametrize(
    ("refused", "status", "cause"),
    [("graphql", 401, "Unauthorized"), ("file_stream", 503, "Timed out")],
)
def test_what_the_server_refuses_is_kept_offline_and_goes_up_next_time(
    server, folder, monkeypatch, caplog, refused, status, cause
):
    server.refuse = lambda request: status if refused in request.split()[0] else None
    with monkeypatch.context() as impatient:
        impatient.setattr(wandb_logging, "_FINISH_SECONDS", 2)
        assert log(folder) == "offline"
    assert cause in caplog.text
    assert [offline_steps(run) for run in folder.runs()] == [STEPS, STEPS]
    server.refuse = lambda request: None
    assert log(folder) == "online"
    assert server.steps() == {"ida": STEPS, "idb": STEPS}
    assert not list(folder.path.glob("*/wandb/offline-run-*"))


def test_a_bad_project_name_is_named_as_the_cause(server, folder, caplog, capsys):
    log(folder, project="team/project")
    assert "Invalid project name 'team/project'" in caplog.text
    assert rairl(["dashboard", "--project", "team/project"]) == 1
    assert "Invalid project name 'team/project'" in capsys.readouterr().err


def test_nothing_private_goes_up_from_an_old_run(server, folder, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "private-host")
    monkeypatch.setenv("SOME_VARIABLE", "private-variable")
    run, task = folder.run("run_a"), {"env_config": {"level": "hard", "api_token": "private-token"}}
    info = json.loads((run.path / "run.json").read_text()) | task
    info |= {"status": "failed", "cause": "private-cause", "command": ["private-command"]}
    (run.path / "run.json").write_text(json.dumps(info))
    (stored,) = ROOT.glob("tests/stored/version_4/*/checkpoint_*")
    checkpoint = shutil.copytree(stored, run.checkpoint_path(200))
    reward = json.loads((stored / "reward.json").read_text())
    (checkpoint / "reward.json").write_text(json.dumps(reward | {"task": task}))
    log(folder)
    assert sorted(server.artifacts) == ["policy-ida", "reward-ida"]
    sent = "".join(server.received)
    assert [word for word in ("private-", KEY, sys.prefix) if word in sent] == []
    safe = {"env_config": {"level": "hard", "api_token": "<redacted>"}}
    assert json.loads(server.runs["ida"]["config"])["env_config"]["value"] == safe["env_config"]
    assert json.dumps(reward | {"task": safe}) in server.received


def test_the_dashboard_replaces_its_views(server, capsys):
    command = ["dashboard", "--env", "Hopper-v5", "--env", "Ant-v5"]
    assert rairl(command) == 0
    first = capsys.readouterr().out
    for view in server.views.values():
        view["spec"] = view["spec"].replace("success_rate", "outdated")
    assert rairl(command) == 0
    assert capsys.readouterr().out == first
    names = [view["displayName"] for view in server.views.values()]
    assert names == ["RAIRL on Hopper-v5", "RAIRL on Ant-v5"]
    for key in ("success_rate", "clone_success_rate", "held_out_error"):
        assert all(f'"{key}"' in view["spec"] for view in server.views.values())


def test_results_show_every_run_and_what_was_measured(folder, capsys):
    def table():
        assert rairl(["results", str(folder.path)]) == 0
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    assert table()[:2] == ["run_id status env_steps score", "run_a finished 200 0.50"]
    folder.run("run_a").append_row({"env_steps": 300, "success_rate": 0.7, "clone_success_rate": 0})
    folder.run("run_b").append_row({"env_steps": 0, "eval_return": None, "held_out_error": 0.00123})
    assert table() == [
        "run_id status env_steps success_rate clone_success_rate held_out_error",
        "run_a finished 300 0.70 0.00 -",
        "run_b finished 0 - - 0.00123",
    ]
    (folder.path / "run_b" / "results.jsonl").unlink()
    folder.run("run_b").update_info(status="failed")
    assert table()[1:] == ["run_a finished 300 0.70 0.00", "run_b failed 0 - -"]
    (folder.path / "run_a" / "results.jsonl").unlink()
    folder.run("run_a").update_info(status="failed")
    assert table()[1:] == ["run_a failed 0", "run_b failed 0"]
