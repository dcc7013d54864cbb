"""`rairl results`, `rairl report` and `rairl dashboard`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from rairl_ray.cli.flags import add_command
from rairl_ray.errors import InputError, RairlError, describe

_MUJOCO = ("Hopper-v5", "Walker2d-v5", "HalfCheetah-v5", "Ant-v5")
_MEASURES = (
    "cpu_seconds",
    "eval_return",
    "score",
    "clone_score",
    "success_rate",
    "clone_success_rate",
    "held_out_error",
)


def add_commands(commands: Any) -> None:
    results = add_command(commands, "results", _results, "Show the results below a folder.")
    results.add_argument("folder", type=Path, metavar="DIR")
    results.add_argument("--csv", action="store_true", help="print every evaluation as CSV")

    report = add_command(commands, "report", _report, "Write DIR/report.html, CSV, LaTeX and PDFs.")
    report.add_argument("folder", type=Path, metavar="DIR")

    add = add_command(commands, "dashboard", _dashboard, "Build the W&B workspaces.").add_argument
    add("folder", type=Path, nargs="?", metavar="DIR", help="for these runs' environments")
    add("--env", action="append", help="for this environment (default: four MuJoCo tasks)")
    add("--project", default="rairl")
    add("--entity", help="(default: your own)")
    add("--dry-run", action="store_true", help="print the panels, and save nothing")


def _results(args: argparse.Namespace) -> None:
    from rairl_ray.analysis.results import load_results, write_csv

    table = load_results(args.folder)
    if args.csv:
        write_csv(table, sys.stdout)
        return
    last = table.drop_duplicates("run_id", keep="last")
    measured = [key for key in _MEASURES if key in last and last[key].notna().any()]
    last = last[["run_id", "status", "env_steps", *measured]]
    errors = {"held_out_error": "{:.3g}".format}
    print(last.to_string(index=False, na_rep="-", float_format="{:.2f}".format, formatters=errors))


def _report(args: argparse.Namespace) -> None:
    from rairl_ray.analysis.report import write_report

    page = write_report(args.folder)
    print(f"Wrote {page}, and its tables and figures to {args.folder / 'report'}.")


def _dashboard(args: argparse.Namespace) -> None:
    import wandb

    from rairl_ray.experiments.dashboard import build_workspaces, save_workspace
    from rairl_ray.experiments.wandb_logging import connect
    from rairl_ray.storage.run_folder import find_runs

    found = sorted({run.info()["env"] for run in find_runs(args.folder)}) if args.folder else []
    envs = args.env or found or _MUJOCO
    if args.dry_run:
        for workspace in build_workspaces(args.entity or "you", args.project, envs):
            print(workspace.name)
            for section in workspace.sections:
                print(f"  {section.name}: {', '.join(panel.title for panel in section.panels)}")
        return
    try:
        wandb.Settings(project=args.project)
        if connect() != "online":
            raise InputError(
                "It needs a key from WANDB_API_KEY or 'wandb login', and W&B's mode to be online."
            )
        entity = args.entity or str(wandb.Api(timeout=20).default_entity)
        for workspace in build_workspaces(entity, args.project, envs):
            print(f"{workspace.name}: {save_workspace(workspace)}")
    except Exception as error:
        raise RairlError(f"Cannot save the dashboard. {describe(error)}") from error
    finally:
        wandb.teardown()
