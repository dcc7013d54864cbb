"""RAIRL, cloning, SQIL and IQ-Learn side by side, with default settings.

    python -m benchmarks.suite OUT [--tasks NAME ...] [--demos FOLDER]

Running it again finishes what is left. FOLDER has the files that tasks.py names. Tasks whose
file or simulator is missing are left out.
"""

import argparse
import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, as_completed
from itertools import product
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

from rairl_ray.analysis.statistics import first_reaching

from .runs import Run, train
from .tasks import TASKS


def is_available(name: str, folder: Path) -> bool:
    task = TASKS[name]
    try:
        task.make().close()
    except (ImportError, gym.error.DependencyNotInstalled):
        print(f"Leaving out {name}: it needs the extra [suite].")
        return False
    if isinstance(task.demos, Path) and not (folder / task.demos).exists():
        print(f"Leaving out {name}: it needs {folder / task.demos}.")
        return False
    return True


def summarize(run: Run, out: Path) -> dict[str, Any]:
    """By its successes where the task has them, and else by its score."""
    rows = pd.read_csv(run.path(out))
    measure = "success_rate" if rows["success_rate"].notna().any() else "score"
    own, clone = rows[measure], rows[f"clone_{measure}"].iloc[0]
    return run._asdict() | {
        "steps": rows["env_steps"].iloc[-1],
        "cloning": clone,
        "last": own.iloc[-1],
        "reaches_0.9": min(first_reaching(rows.assign(score=own))["env_steps"], default=np.inf),
        "worst_against_cloning": own.min() - clone,
    }


def table(runs: pd.DataFrame) -> pd.DataFrame:
    """Medians over seeds, but the worst of any seed and evaluation."""
    columns = dict.fromkeys(("steps", "cloning", "last", "reaches_0.9"), "median")
    columns |= {"worst_against_cloning": "min", "seed": "count"}
    return (
        runs.groupby(["task", "method"], sort=False).agg(columns).rename(columns={"seed": "seeds"})
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        None, None, __doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("out", type=Path)
    add("--tasks", nargs="+", choices=TASKS, default=list(TASKS), metavar="NAME")
    add("--tuning", action="store_true", help="leave out the held-out half")
    add("--methods", nargs="+", default=["RAIRL", "SQIL", "IQLearn"])
    add("--seeds", nargs="+", type=int, default=[700, 701, 702])
    add("--demos", type=Path, default=Path("demos"), metavar="FOLDER")
    add("--most-steps", type=int, default=10**9, metavar="N", help="cut longer runs short")
    add("--config", type=json.loads, default={}, help="settings as JSON, for an ablation")
    add("--save", action="store_true", help="keep each run's folder, with its reward")
    add("--processes", type=int, default=len(os.sched_getaffinity(0)))
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    args.out.mkdir(parents=True, exist_ok=True)
    names = [name for name in args.tasks if not (args.tuning and TASKS[name].held_out)]
    names = [name for name in names if is_available(name, args.demos)]
    runs = [Run(*one) for one in product(names, args.methods, args.seeds)]
    left = [run for run in runs if not run.path(args.out).exists()]
    with ProcessPoolExecutor(args.processes, multiprocessing.get_context("spawn")) as pool:
        futures = [pool.submit(train, run, args) for run in left]
        for done, future in enumerate(as_completed(futures), 1):
            future.result()
            print(f"{done} of {len(left)} runs", flush=True)
    print(table(pd.DataFrame(summarize(run, args.out) for run in runs)).round(2).to_string())


if __name__ == "__main__":
    main()
