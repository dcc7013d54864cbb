"""Pieces of argument parsing that several commands share."""

import argparse
from typing import Any


def add_command(commands: Any, name: str, run: Any, summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=summary, allow_abbrev=False
    )
    parser.set_defaults(command=run)
    return parser


def positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def whole(text: str) -> int:
    return 0 if text == "0" else positive(text)


def refuse(parser: argparse.ArgumentParser, reason: str, *flags: str) -> None:
    """A flag of RLlib's old command that has no meaning here. Its value is never echoed."""

    class Refusal(argparse.Action):
        def __call__(self, parser: Any, namespace: Any, values: Any, flag: Any = None) -> None:
            parser.exit(2, f"Error: {flag} is not supported. {reason}\n")

    parser.add_argument(*flags, action=Refusal, nargs="?", help=argparse.SUPPRESS)
