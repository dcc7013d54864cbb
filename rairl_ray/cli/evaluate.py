"""`rllib evaluate`, and `rairl record`, which also keeps the episodes."""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from rairl_ray.cli.flags import add_command, positive, whole
from rairl_ray.errors import InputError


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "evaluate", _evaluate, "Play episodes with a trained policy.")
    add_playing_flags(parser)
    add = parser.add_argument
    add("--steps", type=positive, metavar="N", help="stop after the episode that passes N steps")
    add("--json", action="store_true", help="print only a JSON object")
    add("--out", type=Path, metavar="FILE.npz", help="also save the episodes")
    add("--video", type=Path, nargs="?", const="rollout.gif", help="write one episode as a GIF")
    add("--render", action="store_true", help="show the episodes in a window")
    add("--algo", "--run", "-a", "-r", help="checked against the checkpoint")


def add_playing_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", help="a checkpoint, an export, a folder with one run, or a bundled expert's name")
    add("--episodes", type=positive, metavar="N", help="(default: 10)")
    add("--env", "-e", help="another environment than the run's own")
    add("--config", "-c", metavar="JSON", help="""such as '{"env_config": {"g": 12}}'""")
    add("--seed", type=whole, default=0)


def open_playback(args: argparse.Namespace) -> Any:
    from rairl_ray.experiments.playback import Playback
    from rairl_ray.experiments.yaml_reader import parse_flag

    config = parse_flag("--config", args.config)
    if odd := set(config) - {"env", "env_config"}:
        raise InputError(f"Only 'env' and 'env_config' can change here, not '{odd.pop()}'.")
    if not isinstance(config.get("env_config") or {}, dict):
        raise InputError("'env_config' must be a mapping.")
    return Playback(args.path, args.env or config.get("env"), config.get("env_config"), args.seed)


def _evaluate(args: argparse.Namespace) -> None:
    from rairl_ray.files import check_new, strict_json

    check_new(args.out, args.video)
    # Whatever an environment prints must not end up in the JSON.
    with redirect_stdout(sys.stderr):
        playback = open_playback(args)
        if args.algo and args.algo != playback.info.get("algo", args.algo):
            raise InputError(f"The checkpoint is of {playback.info['algo']}, not {args.algo}.")
        if args.video:
            playback.write_video(args.video)
            print(f"Wrote {args.video}.")
        played = playback.play(args.episodes, args.steps, args.out, render=args.render)
    result = playback.summarize(played)
    if args.json:
        print(strict_json(result))
        return
    line = "Return {return_mean:.1f} ± {return_std:.1f} over {episodes} episodes.".format(**result)
    if result["score"] is not None:
        line += " Score {score:.2f}; cloning alone {clone_score:.2f}.".format(**result)
    elif result["clone_return"] is not None:
        line += " Cloning alone: {clone_return:.1f}.".format(**result)
    for key, label in (("success_rate", "Success"), ("clone_success_rate", "Cloning's success")):
        if result.get(key) is not None:
            line += f" {label} {result[key]:.0%}."
    print(line)
