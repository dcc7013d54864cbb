import json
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
from rairl_ray.experiments.summary import _describe_run
from rairl_ray.files import write_json
from rairl_ray.storage.run_folder import RunFolder, find_runs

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


def summary_of(folder, capsys):
    call(capsys, "report", folder)
    return pd.read_csv(folder / "report" / "summary.csv").set_index("setting")


def test_runs_of_different_lengths_are_not_pooled(tmp_path, capsys):
    write_run(tmp_path, "short", [0, 0.2], seed=0)
    write_run(tmp_path, "long", [0, 0.2, 0.8], seed=1)
    write_run(tmp_path, "broken", [0.4], seed=2, status="failed")
    summary = summary_of(tmp_path, capsys)[["runs", "env_steps", "max_env_steps", "iqm"]]
    assert summary.T.to_dict("list") == {
        "RAIRL steps=10": [1, 10, 10, 0.2],
        "RAIRL steps=20": [2, 0, 20, pytest.approx(0.6)],
    }
    assert "0–20" in (tmp_path / "report.html").read_text()


def test_runs_that_stop_on_a_result_are_pooled(tmp_path, capsys):
    write_run(tmp_path, "quick", [0, 0.9], seed=0)
    write_run(tmp_path, "slow", [0, 0.2, 1], seed=1)
    write_json(tmp_path / "manifest.json", {"stop": {"score": 0.9}})
    assert summary_of(tmp_path, capsys)["runs"].to_dict() == {"RAIRL": 2}


def test_a_run_that_failed_before_its_first_row_counts(tmp_path, capsys):
    write_run(tmp_path, "lost", [], status="failed", q=2)
    assert summary_of(tmp_path, capsys)["failed"].tolist() == [1]
    write_run(tmp_path, "good", [0, 0.5])
    write_run(tmp_path, "bad", [], status="failed", seed=1)
    summary = summary_of(tmp_path, capsys)[["runs", "failed", "env_steps", "iqm"]].fillna(-1)
    assert summary.T.to_dict("list") == {"RAIRL q=1": [2, 1, 10, 0.5], "RAIRL q=2": [1, 1, 0, -1]}
    listed = call(capsys, "results", tmp_path).out
    assert [line.split()[:2] for line in listed.splitlines() if "failed" in line] == [
        ["lost", "failed"],
        ["bad", "failed"],
    ]


def test_success_rates_held_out_errors_and_methods_without_q(tmp_path, capsys):
    unplayed = dict.fromkeys(["eval_return", "score", "clone_return", "clone_score"])
    played = {"eval_return": 3, "success_rate": 0.75, "clone_success_rate": 0.25}
    for algo, row in (("SQIL", played), ("IQLearn", unplayed | {"held_out_error": 0.00125})):
        run = write_run(tmp_path, algo, [], env=algo)
        run.update_info(algo=algo, config={"seed": 0}, identity={})
        run.append_row({"env_steps": 10} | row)
    summary = summary_of(tmp_path, capsys)
    assert summary.loc["SQIL", ["success_rate", "clone_success_rate"]].tolist() == [0.75, 0.25]
    assert summary.loc["IQLearn", ["measure", "iqm"]].tolist() == ["held_out_error", 0.00125]
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in ("75%", "25%", "0.00125", "Success rate", "Held-out"))
    assert load_results(tmp_path)["k"].isna().all()
    for folder, line in zip(
        find_runs(tmp_path),
        ("return 3.0, success 75%. Cloning alone: success 25%.", "held-out error 0.00125."),
        strict=True,
    ):
        assert _describe_run(folder).endswith(f"finished; at 10 steps, {line}")


def test_a_token_in_an_old_run_stays_out_of_the_report(tmp_path, capsys):
    for level in (1, 2):
        file = write_run(tmp_path, str(level), [0.5], env_config={}).path / "run.json"
        info = json.loads(file.read_text()) | {"cause": "token=t0ps3cret", "status": "failed"}
        file.write_text(json.dumps(info | {"env_config": {"level": level, "token": "t0ps3cret"}}))
    assert len(summary_of(tmp_path, capsys)) == 2
    written = [tmp_path / "report.html", *(tmp_path / "report").iterdir()]
    assert not [file for file in written if b"t0ps3cret" in file.read_bytes()]
