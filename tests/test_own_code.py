"""A user's own environment: its code, its files and its secrets, from the check to every node."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import ray
from helpers import call, write_config

from rairl_ray.errors import InputError
from rairl_ray.experiments.experiment import read_experiments
from rairl_ray.experiments.own_code import Module
from rairl_ray.experiments.sweep import Sweep
from rairl_ray.experiments.workplace import Workplace
from rairl_ray.storage.run_folder import find_runs

TOKEN = "91nekot5d0ba0c"[::-1]
TASK = """
import json, pathlib
from helpers import OneState

class Task(OneState):
    def __init__(self, token, level):
        super().__init__()
        assert len(token) == 14, token
        self.bonus = json.loads(pathlib.Path(__file__).with_name("bonus.json").read_text())
        if pathlib.Path("scale.txt").exists():
            self.bonus *= int(open("scale.txt").read())

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, self.bonus, *rest

    def render(self):
        from . import drawing
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The package lies beside the config, and the command runs in another directory."""
    files = {"__init__.py": "", "task.py": TASK, "drawing.py": "", "bonus.json": "2"}
    files |= {".env": f"TOKEN={TOKEN}", "unused.py": f"token = '{TOKEN}'"}
    (package := tmp_path / "configs" / "mine").mkdir(parents=True)
    for name, text in files.items():
        (package / name).write_text(text)
    (tmp_path / "scale.txt").write_text("10")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield package
    for name in ("mine", "mine.task"):
        sys.modules.pop(name, None)


def test_from_the_check_to_an_edit(local_ray, project, tmp_path, capsys, monkeypatch):
    """Ray has started in yet another directory, as a cluster has."""
    stop = {"stop": {"env_runners/episode_return_mean": 100, "env_steps": 300}}
    settings = {"env_config": {"level": 1}, "num_env_runners": 1, "top": stop}
    config = write_config(project.parent, run="RAC", env="mine.task:Task", **settings)
    secret = ("--config", f"{{env_config: {{token: {TOKEN}}}}}")
    monkeypatch.setattr(sys, "argv", ["rairl", *secret])
    output = call(capsys, "sweep", config, *secret)
    results = project.parent / "results"
    (run,) = find_runs(results)
    # Five steps of 2 x 10: in the trial, and in the rollout worker, whose return meets the stop.
    assert [(row["env_steps"], row["eval_return"]) for row in run.rows()] == [(0, 100), (100, 100)]
    stored = results / "test" / "inputs" / "code" / "mine"
    assert {path.name for path in stored.iterdir()} == {"__init__.py", "task.py", "drawing.py"}

    session = Path(ray._private.worker.global_worker.node.get_session_dir_path())
    assert list(session.rglob("experiment_state*"))
    for file in filter(Path.is_file, [*results.rglob("*"), *session.rglob("*")]):
        for form in (TOKEN, TOKEN.encode().hex()):
            assert form.encode() not in file.read_bytes(), file
    assert TOKEN not in output.out + output.err
    assert "{env_config: {token: ...}}" in call(capsys, "evaluate", results, expect=1).err
    assert (
        json.loads(call(capsys, "evaluate", results, "--json", *secret).out)["return_mean"] == 100
    )

    (project / "task.py").write_text(f"# A comment.\n{TASK}")
    assert "Continuing" in call(capsys, "train", config, "--resume", *secret).out
    (project / "drawing.py").write_text("WIDTH = 2")
    assert "drawing.py has been edited" in (
        call(capsys, "train", config, "--resume", *secret, expect=1).err
    )
    assert "Not continuing" in call(capsys, "sweep", config, *secret).out
    assert [one.path.parent.name for one in find_runs(results)] == ["test", "test-2"]
    assert (stored / "drawing.py").read_text() == ""


def test_a_node_that_lacks_a_file_of_the_environment_says_so(project, tmp_path):
    env_config = {"token": TOKEN, "level": 1}
    config = write_config(project.parent, run="RAC", env="mine.task:Task", env_config=env_config)
    (run,) = Sweep(read_experiments(config)[0], None).runs
    assert run.env_files == {Path("scale.txt"), project / "bonus.json"}
    with pytest.raises(InputError, match=r"reads .*absent/scale\.txt, which node"):
        Workplace(tmp_path / "absent", run.env_files, (), tmp_path).enter()


@pytest.mark.parametrize("original", ["absent", "stale"])
def test_a_node_without_the_directory_or_with_stale_code_runs_the_stored_code(original, tmp_path):
    for name in ("stored", "stale"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "own.py").write_text(f"print('{name}')")
    module = Module(tmp_path / original, Path("own.py"))
    place = Workplace(tmp_path / original, frozenset(), (module,), tmp_path / "stored")
    script = f"""
from pathlib import PosixPath
from rairl_ray.experiments.workplace import Module, Workplace
{place!r}.enter()
import own
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"stored\n"


def test_a_python_config_may_change_its_stop_but_not_its_environment(tmp_path):
    text = """
from helpers import OneState
from rairl_ray import RACConfig
ENDS = False
STEPS = 100
class Task(OneState):
    def __init__(self):
        super().__init__(ENDS)
config, stop = RACConfig().environment(Task), {"env_steps": STEPS}
"""
    path = tmp_path / "own.py"

    def sweep(text, resume):
        path.write_text(text)
        (experiment,) = read_experiments(path)
        experiment.storage_path = str(tmp_path)
        return Sweep(experiment, resume)

    folder = sweep(text, None).open_folder()
    assert sweep(text.replace("100", "200"), "runs").open_folder().path == folder.path
    with pytest.raises(InputError, match="config file has been edited"):
        sweep(text.replace("False", "True"), "runs")
