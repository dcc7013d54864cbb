"""`./run` and `.ci/offline`."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
from helpers import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
BACKEND = """
import shutil

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    shutil.copy("project-1-py3-none-any.whl", wheel_directory)
    return "project-1-py3-none-any.whl"
"""


def empty_wheel(folder, name, version):
    folder.mkdir(parents=True, exist_ok=True)
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{info}/RECORD", "")
    with (folder / "index.html").open("a") as page:
        page.write(f'<a href="{path.as_uri()}">{path.name}</a>')


def path_with_failing(program, folder):
    folder.mkdir()
    (folder / program).symlink_to(shutil.which("false"))
    return f"{folder}:{os.environ['PATH']}"


def test_offline_runs_nothing_without_a_namespace(tmp_path):
    environment = {"PATH": path_with_failing("unshare", tmp_path / "bin")}
    command = [ROOT / ".ci" / "offline", "echo", "ran"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "network namespace" in done.stderr


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="needs a machine without a GPU")
def test_run_takes_the_cpu_build_of_torch_only_where_that_is_wanted(tmp_path):
    (pin,) = [one for one in PROJECT["dependencies"] if one.startswith("torch==")]
    wanted = pin.removeprefix("torch==").replace("*", "0+cpu")
    for version in (wanted, "99.0+cpu"):
        empty_wheel(tmp_path / "cpu" / "torch", "torch", version)
    # A project that needs nothing itself, so that only the step for torch asks an index.
    empty_wheel(tmp_path, "project", "1")
    (tmp_path / "backend.py").write_text(BACKEND)
    (tmp_path / "pyproject.toml").write_text(
        f'# "{pin}"\n[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    )
    script = shutil.copy(ROOT / "run", tmp_path)
    plain = {
        "PATH": os.environ["PATH"],
        "PYTHON": sys.executable,
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "TORCH_INDEX": (tmp_path / "cpu").as_uri(),
    }

    def installed(**changes):
        (tmp_path / ".venv" / "installed.toml").unlink(missing_ok=True)
        subprocess.run([script, "true"], env=plain | changes, check=True)
        return [path.name for path in tmp_path.glob(".venv/lib/*/site-packages/torch*")]

    assert installed(PATH=path_with_failing("nvidia-smi", tmp_path / "bin")) == []
    assert installed(PIP_INDEX_URL=(tmp_path / "own").as_uri()) == []
    assert installed(TORCH_INDEX=(tmp_path / "missing").as_uri()) == []
    assert installed() == [f"torch-{wanted}.dist-info"]


def test_run_refuses_an_unsupported_python_before_it_makes_anything(tmp_path):
    script = shutil.copy(ROOT / "run", tmp_path)
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 14, 0)")
    newer = {"PATH": os.environ["PATH"], "PYTHON": sys.executable, "PYTHONPATH": str(tmp_path)}
    done = subprocess.run([script, "true"], env=newer, capture_output=True, text=True)
    assert PROJECT["requires-python"] == ">=3.11,<3.14"
    assert done.returncode == 1 and "Python 3.11 to 3.13" in done.stderr
    assert not (tmp_path / ".venv").exists()
