"""Entry points."""

import argparse
import atexit
import gc
import logging
import os
import sys
from collections.abc import Callable, Sequence
from types import ModuleType

from rairl_ray.cli import analyze, demos, evaluate, export, reproduce, reward, sweep, train
from rairl_ray.errors import RairlError
from rairl_ray.imports import add_import_paths
from rairl_ray.redaction import redacted_text


def rairl(argv: Sequence[str] | None = None) -> int:
    modules = (train, sweep, evaluate, demos, analyze, export, reward, reproduce)
    return _main("rairl", modules, argv)


def rllib(argv: Sequence[str] | None = None) -> int:
    return _main("rllib", (train, evaluate), argv)


def _main(program: str, modules: Sequence[ModuleType], argv: Sequence[str] | None) -> int:
    parser = argparse.ArgumentParser(
        program, description="Learn a policy and a reward from demonstrations."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in modules:
        module.add_commands(commands)
    args = parser.parse_args(argv)
    logging.basicConfig(format="%(message)s")
    # As with `python -m`, a user's own modules are found in the working directory.
    add_import_paths([os.getcwd()])
    # Spares the last collections, which take a second once torch and Ray are loaded.
    atexit.register(gc.freeze)
    command: Callable[[argparse.Namespace], None] = args.command
    try:
        command(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python would complain again when it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (RairlError, OSError) as error:
        print(f"Error: {redacted_text(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
