"""`rairl reward explain` and `rairl reward check`."""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from rairl_ray.cli.flags import add_command, positive
from rairl_ray.redaction import redacted


def add_commands(commands: Any) -> None:
    reward = add_command(commands, "reward", None, "Look at a learned reward.")
    actions = reward.add_subparsers(required=True, metavar="ACTION")
    summary = "Say what the expert wants, according to a run's task reward."
    add = add_command(actions, "explain", _explain, summary).add_argument
    add("path", help="a checkpoint, an export, or a folder with one run below it")
    add("--out", type=Path, metavar="FILE", help="the picture (default: beside the reward)")
    add("--json", action="store_true", help="print only a JSON object")

    summary = "Train new agents on a saved reward. Running it again finishes what is left."
    add = add_command(actions, "check", _check, summary).add_argument
    add("path", help="a checkpoint, an export, or a folder with one run below it")
    add("--out", type=Path, default="reward_check", metavar="DIR", help="(default: reward_check)")
    add("--steps", type=positive, default=100_000, metavar="N", help="(default: 100000)")
    add("--seeds", type=positive, default=1, metavar="N", help="the median counts (default: 1)")
    add(
        "--change",
        action="append",
        metavar="JSON",
        help="other dynamics, as additions to env_config; '{}' for none "
        "(default: weaker motors in MuJoCo, more gravity in Pendulum, the maze's other gap)",
    )
    add("--config", "-c", metavar="JSON", help="settings of the new agents")
    add("--env", "-e", help="the environment, if it came from a factory")
    add("--json", action="store_true", help="print only a JSON object")


def _explain(args: argparse.Namespace) -> None:
    from rairl_ray.analysis import explanation
    from rairl_ray.files import check_new, strict_json
    from rairl_ray.storage.run_folder import find_model_folder

    check_new(args.out)
    model = explanation.read_model(args.path)
    picture = args.out
    if model.terms and not (picture or args.json):
        picture = find_model_folder(args.path) / "reward_terms.png"
    if not args.json:
        print(*explanation.sentences(model), sep="\n")
    if picture:
        explanation.write_figure(model, picture)
    if args.json:
        print(strict_json(explanation.summary(model)))
    elif picture:
        print(f"Picture: {picture}")


def _check(args: argparse.Namespace) -> None:
    from rairl_ray.experiments.yaml_reader import parse_flag
    from rairl_ray.files import strict_json
    from rairl_ray.reward_check.check import Check, check_reward

    changes = args.change and [parse_flag("--change", change) for change in args.change]
    config, out = parse_flag("--config", args.config), args.out.expanduser().absolute()
    check = Check(args.path, out, args.env, args.steps, args.seeds, config, changes)
    with redirect_stdout(sys.stderr):
        result = check_reward(check)
    if args.json:
        print(strict_json(redacted(result)))
        return
    for line in result["dynamics"]:
        change = ", ".join(f"{key} {value}" for key, value in redacted(line["change"]).items())
        print(f"With {change or 'the same dynamics'}:")
        for name, label in (
            ("agent", "new agent"),
            ("policy", "run's policy"),
            ("clone", "cloning"),
        ):
            if (mean := line[f"{name}_return"]) is not None:
                score = line[f"{name}_score"]
                print(
                    f"  {label:13}return {mean:9.1f}",
                    "" if score is None else f" score {score:.2f}",
                )
    print(
        "Learned against true returns, over {episodes} episodes of mixed quality: "
        "Pearson {pearson:.2f}, Spearman {spearman:.2f}.".format(**result)
    )
    print(f"Tables and figures: {out}")
