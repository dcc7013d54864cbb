"""The table of docs/benchmarks.md, from the results of the learning_*.yaml sweeps.

python benchmarks/learning_table.py DIR
"""

import sys

import numpy as np
import pandas as pd

from rairl_ray.analysis.results import read_runs
from rairl_ray.analysis.statistics import TARGET_SCORE

SETTLED_STEPS = 10_000


def summarize(rows: pd.DataFrame) -> pd.Series:
    """Of one run. It holds from n steps if no three evaluations average less from n to 2n."""
    rows = rows.set_index("env_steps")
    good = rows["score"].rolling(3).mean() >= TARGET_SCORE
    held = [n for n in good.index if 2 * n <= good.index[-1] and good.loc[n : 2 * n].all()]
    settled = rows.loc[SETTLED_STEPS:]
    return pd.Series(
        {
            "reaches": min(good.index[good], default=np.inf),
            "holds": min(held, default=np.inf),
            "last": rows["score"].iloc[-1],
            "cloning": rows["clone_score"].iloc[-1],
            "worst_against_cloning": (settled["score"] - settled["clone_score"]).min(),
        }
    )


def main(folder: str) -> None:
    runs, rows = read_runs(folder)
    by_run = runs.join(rows.groupby("run_id").apply(summarize), on="run_id")
    # Only RAIRL has a choice of reward model.
    keys = [key for key in ("experiment", "env", "algo", "reward_model", "q") if key in by_run]
    groups = by_run.groupby(keys, dropna=False)
    table = groups[["reaches", "holds", "last", "cloning", "worst_against_cloning"]].median()
    table["worst_of_any_seed"] = groups["worst_against_cloning"].min()
    print(table.round(2).to_string())


if __name__ == "__main__":
    main(sys.argv[1])
