"""The report's tables."""

import numpy as np
import pandas as pd

from rairl_ray.analysis.statistics import first_reaching, interquartile_mean, stratified_interval

ALL_TASKS = "All tasks"
# What runs are compared by, the most telling first, each with cloning's.
MEASURES = {
    "score": "clone_score",
    "eval_return": "clone_return",
    "success_rate": "clone_success_rate",
    "held_out_error": "clone_held_out_error",
}
_TELLING = ("q", "k", "regularizer", "reward_model", "warm_start", "demo_subsample")


def final_results(runs: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Each run with its `setting`, its last evaluation, and when it reached the target score."""
    last = rows.drop_duplicates("run_id", keep="last")
    reached = first_reaching(rows)[["env_steps", "cpu_seconds"]].add_suffix("_to_target")
    final = runs.merge(last, on="run_id").join(reached, on="run_id")
    return final.join(_labels(final, list(runs)))


def best_measure(runs: pd.DataFrame) -> str:
    """The most telling one that these runs all have, apart from those that have none."""
    known = runs[list(MEASURES)].dropna(how="all").notna()
    return str(known.sum().idxmax())


def summarize(final: pd.DataFrame) -> pd.DataFrame:
    """By environment and setting, then over all tasks. Failed runs count where they ended."""
    lines = [
        _line(env, setting, runs) for (env, setting), runs in final.groupby(["env", "setting"])
    ]
    unmeasured = final[list(MEASURES)].isna().all(axis="columns")
    for setting, runs in final[final["score"].notna() | unmeasured].groupby("setting"):
        if runs.loc[runs["score"].notna(), "env"].nunique() > 1:
            lines.append(_line(ALL_TASKS, setting, runs))
    return pd.DataFrame(lines)


def _line(env: object, setting: object, runs: pd.DataFrame) -> dict[str, object]:
    measure = best_measure(runs)
    measured = runs[runs[measure].notna()]
    tasks = [values.to_numpy() for _, values in measured.groupby("env")[measure]]
    low, high = stratified_interval(tasks) if len(measured) > len(tasks) else (np.nan, np.nan)
    steps = (measured if tasks else runs)["env_steps"]
    line = {
        "env": env,
        "setting": setting,
        "runs": len(runs),
        "failed": int((runs["status"] == "failed").sum()),
        "env_steps": int(steps.min()),
        "max_env_steps": int(steps.max()),
        "measure": measure.removeprefix("eval_"),
        "iqm": _iqm(measured, measure),
        "low": low,
        "high": high,
        "cloning": _iqm(measured, MEASURES[measure]),
        "success_rate": _iqm(runs, "success_rate"),
        "clone_success_rate": _iqm(runs, "clone_success_rate"),
        "reached": int(runs["env_steps_to_target"].notna().sum()),
    }
    for name in ("env_steps_to_target", "cpu_seconds_to_target"):
        # A run that never gets there is slower than all that do.
        median = runs[name].fillna(np.inf).median()
        line[name] = median if np.isfinite(median) else np.nan
    return line


def _iqm(runs: pd.DataFrame, column: str) -> float:
    values = runs.reindex(columns=[column])[column].dropna().to_numpy()
    return float(interquartile_mean(values)) if len(values) else np.nan


def _lengths(runs: pd.DataFrame, setting: pd.Series) -> pd.Series:
    """A label for how long each run was to train, where runs of one setting differ in that."""
    peers = [setting, runs["env"]]
    done = runs["env_steps"].where(runs["status"] == "finished")
    # A run that ended early, or has not ended, belongs with the longest of its experiment.
    longest = runs["env_steps"].groupby([*peers, runs["experiment"]]).transform("max")
    steps = done.fillna(longest).map(" steps={:,.0f}".format)
    lengths = steps.mask(runs["stop"].notna(), runs["stop"].map(" stop={}".format))
    varied = lengths.groupby(peers).transform("nunique").groupby(setting).transform("max") > 1
    return lengths.where(varied, "")


def _labels(runs: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Name each run by as few choices as set it apart from the others.

    `setting` is that name, and `family` the same without q and k.
    """
    chosen = {key for own in runs["chosen"] for key in own.split()}
    chosen |= {key for key in keys if key.startswith("demo")}
    labels = pd.DataFrame({"setting": runs["algo"], "family": runs["algo"]})
    order = dict.fromkeys([*_TELLING, *sorted(chosen), "experiment"])
    for key in (key for key in order if key in (*chosen, "experiment") and key in keys):
        if key == "experiment":
            labels = labels.add(_lengths(runs, labels["setting"]), axis="index")
        # Settings such as the demonstrations' path may follow the environment.
        peers = [labels["setting"]] + ([] if key in _TELLING else [runs["env"]])
        if key == "experiment":
            # Two experiments may hold more seeds of one setting, or the same run twice.
            peers.append(runs["seed"])
        if runs[key].groupby(peers).nunique().max() > 1:
            values = runs[key].map(lambda v: f"{v:g}" if isinstance(v, float) else str(v))
            for name in ["setting"] if key in ("q", "k") else labels:
                labels[name] += (f" {key}=" + values).where(runs[key].notna(), "")
    return labels
