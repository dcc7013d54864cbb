"""Every run below a folder as one table."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from rairl_ray.errors import InputError
from rairl_ray.files import PathLike, read_json
from rairl_ray.redaction import redacted
from rairl_ray.stopping import counts_steps
from rairl_ray.storage.run_folder import MANIFEST, RunFolder, find_runs

RUN_COLUMNS = ["run_id", "algo", "env", "q", "k", "seed"]
_ROW_COLUMNS = ["env_steps", "cpu_seconds", "eval_return", "score", "clone_return", "clone_score"]
_ROW_COLUMNS += ["success_rate", "clone_success_rate", "held_out_error"]
# Facts of a run that only the report uses.
_HIDDEN = ("cause", "chosen", "stop")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def load_results(path: PathLike) -> pd.DataFrame:
    """One row for each run and evaluation. Settings in which the runs differ are columns too.

    A run that failed before its first evaluation has one row, at step 0 and without results.
    """
    return join_results(*read_runs(path))


def read_runs(path: PathLike) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table of the runs, and one of their evaluations."""
    folders = find_runs(path)
    if not folders:
        raise InputError(f"There are no runs below {path}.")
    infos = [folder.info() | {"stop": _open_ended_stop(folder)} for folder in folders]
    # The same run can be in two experiments.
    counts = Counter(info["run_id"] for info in infos)
    for info, folder in zip(infos, folders, strict=True):
        if counts[info["run_id"]] > 1:
            info["run_id"] = folder.path.relative_to(Path(path).expanduser()).as_posix()
    return tabulate(infos, (folder.rows() for folder in folders))


def tabulate(
    infos: Sequence[dict[str, Any]], evaluations: Iterable[list[dict[str, Any]]]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`read_runs`, from each run's description and rows."""
    runs = pd.DataFrame(map(_describe, infos))
    runs = runs.reindex(columns=list(dict.fromkeys([*runs, *RUN_COLUMNS])))
    tables = [
        pd.DataFrame(rows or ([{"env_steps": 0}] if status == "failed" else []))
        for rows, status in zip(evaluations, runs["status"], strict=True)
    ]
    rows = pd.concat(tables, keys=runs["run_id"], names=["run_id", None]).reset_index(level=0)
    columns = dict.fromkeys(["run_id", *_ROW_COLUMNS, *rows])
    rows = rows.reindex(columns=list(columns)).reset_index(drop=True)
    return runs, rows.astype(
        {c: float for c in columns if c not in ("run_id", "env_steps", "updates")}
    )


def join_results(runs: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    extra = [key for key in runs if key not in RUN_COLUMNS and runs[key].nunique() > 1]
    shown = dict.fromkeys([*RUN_COLUMNS, "experiment", "status", *extra])
    table = runs[[key for key in shown if key not in _HIDDEN]].merge(rows, on="run_id")
    return table[list(dict.fromkeys([*RUN_COLUMNS, *rows, *table]))]


def write_csv(table: pd.DataFrame, target: PathLike | TextIO) -> None:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    safe = table.copy(deep=False)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        risky = [
            v for v in table[name].unique() if isinstance(v, str) and v.startswith(_FORMULA_STARTS)
        ]
        safe[name] = table[name].replace({value: f"'{value}" for value in risky})
    safe.to_csv(target, index=False, lineterminator="\n")


def _open_ended_stop(folder: RunFolder) -> str | None:
    """The stop of a run whose length was not set beforehand."""
    manifest = folder.path.parent / MANIFEST
    stop = read_json(manifest)["stop"] if manifest.exists() else {}
    return None if counts_steps(stop) else ",".join(f"{k}:{v:g}" for k, v in sorted(stop.items()))


def _describe(info: dict[str, Any]) -> dict[str, Any]:
    # Earlier releases stored secrets.
    info = redacted(info)
    unscaled = {"k": 1.0} if "q" in info["config"] else {}
    settings = unscaled | info["config"] | {"env_config": info["env_config"]}
    facts = {
        key: info.get(key) for key in ("run_id", "algo", "env", "experiment", "status", "cause")
    }
    facts["chosen"] = " ".join(sorted(set(info["identity"]) - {"run", "env", "seed"}))
    facts["stop"] = info.get("stop")
    return facts | {
        key: json.dumps(value) if isinstance(value, list | dict) else value
        for key, value in settings.items()
    }
