"""The report's tables."""

import numpy as np
import pandas as pd

from rairl_ray.analysis.statistics import first_reaching, interquartile_mean, stratified_interval

ALL_TASKS = "All tasks"


def final_results(runs: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Each run with its `setting`, its last evaluation, and when it reached the target score."""
    last = rows.drop_duplicates("run_id", keep="last")
    reached = first_reaching(rows)[["env_steps", "cpu_seconds"]].add_suffix("_to_target")
    labelled = runs.assign(setting=_settings(runs))
    return labelled.merge(last, on="run_id").join(reached, on="run_id")


def summarize(final: pd.DataFrame) -> pd.DataFrame:
    """By environment and setting, then over all tasks. Failed runs count where they ended."""
    lines = [
        _line(env, setting, runs) for (env, setting), runs in final.groupby(["env", "setting"])
    ]
    scored = final[final["score"].notna()]
    if scored["env"].nunique() > 1:
        lines += [_line(ALL_TASKS, setting, runs) for setting, runs in scored.groupby("setting")]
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


def _settings(runs: pd.DataFrame) -> pd.Series:
    """Name each run by the choices that set it apart from others on its environment."""
    chosen = {key for keys in runs["chosen"] for key in keys.split()} | {"demo_subsample", "demos"}
    candidates = sorted((chosen | {key for key in runs if key.startswith("demo_")}) & set(runs))
    by_env = runs.groupby("env")
    varied = [key for key in candidates if by_env[key].nunique().max() > 1]
    varied.sort(key=lambda key: key != "q")
    labels = runs["algo"].copy()
    for key in varied:
        values = runs[key].map(lambda v: f"{v:.3g}" if isinstance(v, float) else str(v))
        labels += (f" {key}=" + values).where(runs[key].notna(), "")
    return labels
