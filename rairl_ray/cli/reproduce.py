"""`rairl reproduce`."""

import argparse
import importlib
from pathlib import Path
from typing import Any

from rairl_ray.cli.flags import add_command, positive


def add_commands(commands: Any) -> None:
    summary = "Run a bundled experiment. Running it again finishes what is left."
    add = add_command(commands, "reproduce", _reproduce, summary).add_argument
    add("experiment", choices=["bandit", "bermuda", "gaussian", "mujoco", "transfer"])
    add("--out", type=Path, required=True, metavar="DIR", help="for the figures, CSVs and runs")
    add("--seeds", type=positive, default=1, metavar="N", help="(default: 1)")
    add("--steps", type=positive, metavar="N", help="for each run, in place of the default")
    add("--config", "-c", metavar="JSON", help="settings that replace the experiment's")
    add("--env", "-e", action="append", help="only this environment")
    add("--dry-run", action="store_true", help="list the runs and estimate the time")


def _reproduce(args: argparse.Namespace) -> None:
    from rairl_ray.experiments.yaml_reader import parse_flag
    from rairl_ray.reproduce.request import Request

    config = parse_flag("--config", args.config)
    request = Request(args.out.absolute(), args.seeds, args.steps, config, args.env, args.dry_run)
    importlib.import_module(f"rairl_ray.reproduce.{args.experiment}").reproduce(request)
