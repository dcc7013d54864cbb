"""The cold-start table of docs/benchmarks.md, from the results of cold_start.yaml.

python benchmarks/cold_start.py DIR
"""

import sys

import numpy as np

from rairl_ray.analysis.results import read_runs
from rairl_ray.analysis.statistics import first_reaching


def main(folder: str) -> None:
    runs, rows = read_runs(folder)
    last = rows.groupby("run_id")[["score", "clone_score"]].last()
    last["reaches"] = first_reaching(rows)["env_steps"].reindex(last.index, fill_value=np.inf)
    groups = runs.join(last, on="run_id").groupby(["env", "algo"])
    print(groups[list(last)].median().round(2).to_string())


if __name__ == "__main__":
    main(sys.argv[1])
