"""`rairl demos` and `rairl record`."""

import argparse
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from rairl_ray.cli.evaluate import add_playing_flags, open_playback
from rairl_ray.cli.flags import add_command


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

    record = add_command(commands, "record", _record, "Write demonstrations from a trained policy.")
    add_playing_flags(record)
    record.add_argument("--out", type=Path, required=True, metavar="FILE.npz")
    record.add_argument(
        "--std", type=float, help="sample around the mean with this deviation (before squashing)"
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
    playback = open_playback(args)
    result = playback.summarize(playback.record(args.episodes, args.out, args.std))
    print(
        f"Wrote {result['episodes']} episodes, mean return {result['return_mean']:.1f}: {args.out}"
    )
