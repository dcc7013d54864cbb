"""What every experiment shares: training its runs, and saving its figures and tables."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.figure import Figure

from rairl_ray.analysis.results import write_csv
from rairl_ray.errors import InputError

if TYPE_CHECKING:
    from rairl_ray.experiments.folder import ExperimentFolder

# Shannon is Tsallis at q = 1, which lets the two share a pack.
DISCRETE_REGULARIZERS: dict[str, dict[str, Any]] = {
    "shannon": {"regularizer": "tsallis", "q": 1},
    "tsallis": {"regularizer": "tsallis", "q": 2},
    "exp": {"regularizer": "exp"},
    "cos": {"regularizer": "cos"},
    "sin": {"regularizer": "sin"},
}


@dataclass(frozen=True)
class Request:
    out: Path
    seeds: int
    steps: int | None
    config: dict[str, Any]
    envs: list[str] | None
    dry_run: bool

    def train(
        self, name: str, envs: list[str], config: dict[str, Any], variants: list[dict[str, Any]]
    ) -> "ExperimentFolder | None":
        """Train RAIRL for `config["total_steps"]`, or finish doing so. None for a dry run."""
        from rairl_ray.experiments.experiment import make_experiment
        from rairl_ray.experiments.launch import Launch, launch

        if odd := set(self.envs or ()) - set(envs):
            raise InputError(f"This experiment has no {odd.pop()}. It has {', '.join(envs)}.")
        common = {"warm_start": False, "seed": {"grid_search": list(range(self.seeds))}}
        # Choosing a regularizer replaces the experiment's own choices as a whole.
        replaced = {*self.config, *(("q",) if "regularizer" in self.config else ())}
        entry = {
            "env": {"grid_search": self.envs or envs},
            "config": common | config | self.config,
            "variants": [
                {"config": {key: value for key, value in variant.items() if key not in replaced}}
                for variant in variants
            ],
            "stop": {"env_steps": config["total_steps"]},
            "storage_path": "runs",
        }
        how = Launch(resume="sweep", dry_run=self.dry_run)
        return next(iter(launch([make_experiment(name, self.out, entry)], how)), None)

    def save_figure(self, name: str, figure: Figure) -> None:
        self.out.mkdir(parents=True, exist_ok=True)
        for suffix in ("png", "pdf"):
            figure.savefig(self.out / f"{name}.{suffix}", dpi=100)
        print(f"Wrote {self.out / name}.png and .pdf")

    def save_table(self, name: str, table: pd.DataFrame, show: bool = False) -> None:
        self.out.mkdir(parents=True, exist_ok=True)
        write_csv(table, self.out / f"{name}.csv")
        if show:
            print(table.to_string(index=False, float_format="{:.3f}".format))
        print(f"Wrote {self.out / name}.csv")


def regularizer_name(config: Any) -> str:
    shannon = config["regularizer"] == "tsallis" and config["q"] == 1
    return "shannon" if shannon else str(config["regularizer"])
