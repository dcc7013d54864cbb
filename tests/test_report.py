import os
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from helpers import call
from scipy import stats

from rairl_ray import load_results
from rairl_ray.analysis.statistics import interquartile_mean, stratified_interval
from rairl_ray.storage.run_folder import RunFolder

NAMES = ("<script>document.title='run'</script>", "=1+1", r"$\frac{$_&")


def write_run(root, name, scores, env="Task-v0", status="finished", cause=None, **config):
    run, config = (
        RunFolder(root / str(len(list(root.glob("*"))))),
        {"q": 1, "k": 1, "seed": 0} | config,
    )
    facts = {"algo": "RAIRL", "experiment": "e", "env_config": {}, "identity": config}
    run.update_info(run_id=name, env=env, status=status, cause=cause, config=config, **facts)
    for step, score in enumerate(scores):
        row = {"env_steps": 10 * step, "cpu_seconds": step, "eval_return": 100 * score}
        run.append_row(row | {"score": score, "clone_score": 0.25, "clone_return": 25})
    return run


@pytest.mark.parametrize("count", range(1, 12))
def test_the_interquartile_mean_is_scipys_trimmed_mean(count):
    values = np.random.default_rng(count).normal(size=count)
    assert interquartile_mean(values) == pytest.approx(stats.trim_mean(values, 0.25))


def test_the_interval_is_scipys_stratified_bootstrap():
    rng = np.random.default_rng(0)
    tasks = [rng.normal(mean, 0.2, size) for mean, size in ((0, 8), (0.5, 5), (1, 12))]

    def statistic(*parts, axis):
        return stats.trim_mean(np.concatenate(parts, axis), 0.25, axis)

    expected = stats.bootstrap(tasks, statistic, method="percentile", rng=1).confidence_interval
    assert stratified_interval(tasks) == pytest.approx(expected, abs=0.01)


def test_the_summary_by_hand(tmp_path, capsys):
    curves = [[0, 1, 1, 0.7, 1], [0, 0, 0.9, 0.9, 0.9], [0, 1, 0, 1, 0.2], [1, 1, 1, 1, 5]]
    for seed, curve in enumerate(curves):
        write_run(tmp_path, f"a{seed}", curve, seed=seed)
    write_run(tmp_path, "b", [0, 0.1], q=2)
    call(capsys, "report", tmp_path)
    first, second = pd.read_csv(tmp_path / "report" / "summary.csv").to_dict("records")
    expected = {"setting": "RAIRL q=1", "runs": 4, "iqm": 0.95, "cloning": 0.25, "reached": 3}
    assert {key: first[key] for key in expected} == pytest.approx(expected)
    # The runs get there at 30, 40, never and 20 steps.
    assert (first["env_steps_to_target"], first["cpu_seconds_to_target"]) == (35, 3.5)
    assert np.isnan(second["env_steps_to_target"])
    for figure in ("learning_curves", "interquartile_means", "heat_maps"):
        assert (tmp_path / "report" / f"{figure}.pdf").read_bytes().startswith(b"%PDF")


def test_a_sweep_that_is_still_running(tmp_path, capsys):
    write_run(tmp_path, "waiting", [], status="pending")
    call(capsys, "report", tmp_path)
    assert load_results(tmp_path).empty
    run = write_run(tmp_path, "busy", [0.1, 0.2], status="running")
    with (run.path / "results.jsonl").open("a") as file:
        file.write('{"env_steps": 20, "sco')
    call(capsys, "report", tmp_path)
    assert load_results(tmp_path)["score"].tolist() == [0.1, 0.2]


def test_one_run_in_two_experiments_stays_two_runs(tmp_path, capsys):
    for experiment, score in (("old", 0.1), ("new", 0.9)):
        write_run(tmp_path, "same", [score]).update_info(experiment=experiment)
    assert load_results(tmp_path)["run_id"].nunique() == 2
    call(capsys, "report", tmp_path)
    summary = pd.read_csv(tmp_path / "report" / "summary.csv").set_index("setting")
    assert summary["iqm"].to_dict() == {"RAIRL experiment=new": 0.9, "RAIRL experiment=old": 0.1}


@pytest.fixture
def hostile(tmp_path, capsys):
    for name in NAMES:
        write_run(tmp_path / "runs", name, [0, -1], env=name, status="failed", cause=name)
    call(capsys, "report", tmp_path / "runs")
    return tmp_path / "runs"


def test_names_stay_text_in_csv_and_latex(hostile):
    table = pd.read_csv(hostile / "report" / "results.csv")
    assert set(table["run_id"]) == {NAMES[0], "'=1+1", NAMES[2]}
    assert table["score"].min() == -1
    assert r"\$\textbackslash{}frac\{\$\_\&" in (hostile / "report" / "summary.tex").read_text()


def test_the_page_opens_cleanly_in_a_browser(hostile, tmp_path):
    browser = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if not browser:
        pytest.skip("needs Chromium on the PATH")
    page = tmp_path / "alone.html"
    drawn = "[...document.images].map(image => image.naturalWidth > 0)"
    probe = f"<script>onload = () => document.body.append('drawn:' + {drawn})</script>"
    page.write_text((hostile / "report.html").read_text() + probe)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--enable-logging=stderr", f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    shown = subprocess.run(
        [browser, *flags, page.as_uri()], capture_output=True, text=True, timeout=120
    )
    assert "drawn:true,true<" in shown.stdout
    assert "<title>runs</title>" in shown.stdout
    assert "&lt;script&gt;document.title" in shown.stdout
    assert "CONSOLE" not in shown.stderr
