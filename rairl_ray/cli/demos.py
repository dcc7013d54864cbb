"""`rairl demos` and `rairl record`."""

import argparse
import json
import math
import sys
from contextlib import redirect_stdout
from pathlib import Path
from statistics import fmean
from typing import Any

from rairl_ray.cli.evaluate import add_playing_flags, open_playback
from rairl_ray.cli.flags import add_command
from rairl_ray.errors import InputError


def add_commands(commands: Any) -> None:
    demos = add_command(commands, "demos", None, "Look at demonstrations.")
    actions = demos.add_subparsers(required=True, metavar="ACTION")
    add_command(actions, "list", _list, "List the bundled sets.")
    add = add_command(
        actions, "inspect", _inspect, "Show what is understood of files."
    ).add_argument
    add("files", nargs="+", metavar="FILE", help="files, folders, globs or a bundled set's name")
    add("--env", "-e", help="the environment to check them against")
    add("--config", "-c", metavar="JSON", help="demo_* settings and env_config, as in training")
    add("--json", action="store_true", help="print only a JSON object")

    summary = "Write demonstrations from a trained policy, a 'module:function' or an ONNX file."
    record = add_command(commands, "record", _record, summary)
    add_playing_flags(record)
    record.add_argument("--out", type=Path, required=True, metavar="FILE.npz")
    record.add_argument(
        "--std", type=float, help="sample around the mean with this deviation (before squashing)"
    )
    record.add_argument(
        "--action-range",
        type=float,
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="of a function's or ONNX file's actions, if they are not in the environment's units",
    )


def _list(args: argparse.Namespace) -> None:
    from rairl_ray.bundled import bundled_demos
    from rairl_ray.demos import load_demos

    for name in bundled_demos():
        demos = load_demos(name)
        print(f"{name:24} {demos.episodes:6,} episodes, mean return {demos.mean_return:.1f}")


def _inspect(args: argparse.Namespace) -> None:
    from rairl_ray.demos import load_demos
    from rairl_ray.experiments.yaml_reader import parse_flag

    with redirect_stdout(sys.stderr):
        summary = load_demos(args.files, args.env, **parse_flag("--config", args.config)).summary()
    if args.json:
        print(json.dumps(summary))
        return
    notes = summary.pop("notes")
    for key, value in summary.items():
        shown = (
            f"{value:.2f}" if isinstance(value, float) else "unknown" if value is None else value
        )
        print(f"{key.replace('_', ' '):18}{shown}")
    if not args.env:
        notes.append("Without --env, shapes and time limits are not checked.")
    for note in notes:
        print(f"- {note}")


def _record(args: argparse.Namespace) -> None:
    from rairl_ray.demos.expert import names_outside_expert

    returns = _record_outside(args) if names_outside_expert(args.path) else _record_own(args)
    print(f"Wrote {len(returns)} episodes, mean return {fmean(returns):.1f}: {args.out}")


def _record_own(args: argparse.Namespace) -> list[float]:
    if args.action_range:
        raise InputError("--action-range is for a 'module:function' or an ONNX file.")
    played = open_playback(args).record(args.episodes, args.out, args.std)
    return [sum(one.rewards) for one in played]


def _record_outside(args: argparse.Namespace) -> list[float]:
    from rairl_ray.demos import record_demos
    from rairl_ray.experiments.yaml_reader import parse_flag

    config = parse_flag("--config", args.config)
    env, env_config = config.pop("env", None), config.pop("env_config", None) or {}
    if config or not isinstance(env_config, dict):
        raise InputError("--config takes only 'env' and a mapping 'env_config' here.")
    if not (env := args.env or env):
        raise InputError(f"'{args.path}' does not say which environment it is for. Give --env.")
    if args.std is not None:
        raise InputError("--std is for this project's own policies. Add the noise in a function.")
    options = {"episodes": args.episodes or 10, "seed": args.seed, "out": args.out}
    demos = record_demos(args.path, env, env_config, action_range=args.action_range, **options)
    # Rewards that are all 0 give no return.
    return [0.0 if math.isnan(value) else value for value in demos.returns]
