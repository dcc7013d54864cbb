"""The manual's examples run as they stand, and the wheel works away from the checkout."""

import json
import os
import re
import subprocess
import sys
import zipfile

import pytest
from helpers import BIN, ROOT, Run, write_config

from rairl_ray import load_results
from rairl_ray.methods import MEMBER_KEYS, METHODS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def run(folder, *command, **environment):
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"} | environment
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def test_from_own_files_to_an_exported_policy(tmp_path):
    environment, logger, *uses = blocks("own-data.md", "python")
    (tmp_path / "slider.py").write_text(environment)
    (tmp_path / "make_log.py").write_text(logger)
    (tmp_path / "slider.yaml").write_text(*blocks("own-data.md", "yaml"))
    output = run(tmp_path, "sh", "-ec", "".join(blocks("own-data.md", "sh")))
    assert re.search(r"transitions +190\n", output)
    run(tmp_path, sys.executable, "-c", "".join(uses))
    last = load_results(tmp_path / "results").iloc[-1]
    assert last["eval_return"] != last["clone_return"]


def test_the_python_examples(tmp_path):
    output = run(tmp_path, sys.executable, "-c", "".join(blocks("python.md", "python")))
    assert float(output.split()[-1]) > 0.5


def test_the_code_maps_new_method_trains(tmp_path):
    use = "from rairl_ray import Trainer; t = Trainer('Survive', 'CartPole-v1'); t.train(1000)"
    use += "; print(t.loop.pack.learn(1)['reward_mean'].item())"
    assert run(tmp_path, sys.executable, "-c", blocks("code-map.md", "python")[0] + use) == "1.0\n"


def test_every_setting_and_metric_is_explained():
    settings = (ROOT / "docs" / "settings.md").read_text()
    keys = {key for method in METHODS.values() for key in method.keys}
    assert [key for key in keys if f"`{key}`" not in settings] == []
    assert set(re.findall(r"`(\w+)` †", settings)) == set(MEMBER_KEYS)
    page = (ROOT / "docs" / "metrics.md").read_text()
    for name in (name for name, method in METHODS.items() if method.iterates):
        metrics = Run("Pendulum-v1", algo=name).train(50).pack.learn(1)
        assert [key for key in metrics if f"`{key}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_wheel_is_small_and_trains_elsewhere(tmp_path):
    run(ROOT, "hatchling", "build", "--target", "wheel", "--directory", tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.stat().st_size < 15e6
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    site = {"PYTHONPATH": str(tmp_path / "site")}
    where = "import rairl_ray; print(rairl_ray.__file__)"
    assert str(tmp_path) in run(tmp_path, sys.executable, "-c", where, **site)
    run(tmp_path, "rllib", "train", write_config(tmp_path, env="HalfCheetah-v5"), **site)
    assert load_results(tmp_path / "results")["divergence_q1"].notna().sum() == 3


def test_the_suite_sets_the_methods_beside_cloning(tmp_path):
    config = {"cloning_steps": 50, "evaluation_duration": 2, "fast_path": False}
    flags = ("--tasks", "carry", "hopper", "--seeds", "0", "--most-steps", "1", "--processes", "1")
    output = run(
        ROOT,
        sys.executable,
        "-m",
        "benchmarks.suite",
        tmp_path,
        *flags,
        "--config",
        json.dumps(config),
    )
    assert "Leaving out hopper" in output
    # The actor has not moved yet.
    lines = re.findall(r"(RAIRL|SQIL|IQLearn) +1000\S* +(\S+) +\2 +inf +0.0 +1\n", output)
    assert [method for method, _ in lines] == ["RAIRL", "SQIL", "IQLearn"]
