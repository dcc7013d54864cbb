"""`rairl export`."""

import argparse
from pathlib import Path
from typing import Any

from rairl_ray.cli.flags import add_command


def add_commands(commands: Any) -> None:
    summary = "Write a run's policy and reward as safetensors and JSON, and the policy as ONNX."
    parser = add_command(commands, "export", _export, summary)
    parser.add_argument("path", help="a checkpoint, or a folder with one run below it")
    parser.add_argument("--out", type=Path, default="export", metavar="DIR", help="a new folder")


def _export(args: argparse.Namespace) -> None:
    from rairl_ray.storage.export import export

    export(args.path, args.out)
    print(f"Wrote {', '.join(sorted(path.name for path in args.out.iterdir()))} to {args.out}.")
