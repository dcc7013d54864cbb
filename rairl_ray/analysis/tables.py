"""The report's tables."""

import numpy as np
import pandas as pd

from rairl_ray.analysis.statistics import first_reaching, interquartile_mean, stratified_interval

ALL_TASKS = "All tasks"
_TELLING = ("q", "k", "regularizer", "reward_model", "warm_start", "demo_subsample")


def final_results(runs: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Each run with its `setting`, its last evaluation, and when it reached the target score."""
    last = rows.drop_duplicates("run_id", keep="last")
    reached = first_reaching(rows)[["env_steps", "cpu_seconds"]].add_suffix("_to_target")
    labelled = runs.join(_labels(runs))
    return labelled.merge(last, on="run_id").join(reached, on="run_id")


def summarize(final: pd.DataFrame) -> pd.DataFrame:
    """By environment and setting, then over all tasks. Failed runs count where they ended."""
    lines = [
        _line(env, setting, runs) for (env, setting), runs in final.groupby(["env", "setting"])
    ]
    scored = final[final["score"].notna()]
    for setting, runs in scored.groupby("setting"):
        if runs["env"].nunique() > 1:
            lines.append(_line(ALL_TASKS, setting, runs))
    return pd.DataFrame(lines)


def _line(env: object, setting: object, runs: pd.DataFrame) -> dict[str, object]:
    measure = "score" if runs["score"].notna().all() else "eval_return"
    tasks = [values.to_numpy() for _, values in runs.groupby("env")[measure]]
    low, high = stratified_interval(tasks) if max(map(len, tasks)) > 1 else (np.nan, np.nan)
    clone = runs["clone_score" if measure == "score" else "clone_return"].to_numpy()
    line = {
        "env": env,
        "setting": setting,
        "runs": len(runs),
        "failed": int((runs["status"] == "failed").sum()),
        "env_steps": int(runs["env_steps"].min()),
        "measure": measure.removeprefix("eval_"),
        "iqm": float(interquartile_mean(np.concatenate(tasks))),
        "low": low,
        "high": high,
        "cloning": float(interquartile_mean(clone)),
        "reached": int(runs["env_steps_to_target"].notna().sum()),
    }
    for name in ("env_steps_to_target", "cpu_seconds_to_target"):
        # A run that never gets there is slower than all that do.
        median = runs[name].fillna(np.inf).median()
        line[name] = median if np.isfinite(median) else np.nan
    return line


def _labels(runs: pd.DataFrame) -> pd.DataFrame:
    """Name each run by as few choices as set it apart from the others.

    `setting` is that name, and `family` the same without q and k.
    """
    chosen = {key for keys in runs["chosen"] for key in keys.split()}
    chosen |= {key for key in runs if key.startswith("demo")}
    labels = pd.DataFrame({"setting": runs["algo"], "family": runs["algo"]})
    order = dict.fromkeys([*_TELLING, *sorted(chosen), "experiment"])
    for key in (key for key in order if key in (*chosen, "experiment") and key in runs):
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
