"""`rllib train`, with the flags of RLlib's old command."""

import argparse
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rairl_ray.cli.flags import add_command, positive, refuse, whole
from rairl_ray.errors import InputError
from rairl_ray.imports import collector_paused
from rairl_ray.merging import merged

if TYPE_CHECKING:
    from rairl_ray.experiments.experiment import Experiment

_PATH_KEYS = ("demos", "expert", "reward")


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "train", _train, "Train from a config file, or from flags.")
    parser.add_argument("file", nargs="*", metavar="[file] CONFIG", help="a YAML or Python file")
    parser.add_argument("--resume", action="store_true", help="continue from the last checkpoint")
    parser.add_argument("--restore", metavar="CHECKPOINT", help="start a new run from a checkpoint")
    add_experiment_flags(parser)


def add_experiment_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--algo", "--run", "-a", "-r", help="such as RAIRL (the default), AIRL, GAIL or BC")
    add("--env", "-e", help="a Gymnasium id, module:id, module:Class or module:factory")
    add("--config", "-c", metavar="JSON", help="settings that replace the file's")
    add("--stop", "-s", metavar="JSON", help="""such as '{"env_steps": 50000}'""")
    add("--experiment-name", "-n", metavar="NAME")
    add("--num-samples", type=positive, metavar="N", help="repeat with new seeds and draws")
    add("--storage-path", metavar="DIR", help="where results go (default: ~/ray_results)")
    add("--dry-run", action="store_true", help="list the runs and estimate the time")
    add(
        "--checkpoint-freq",
        type=whole,
        metavar="N",
        help="in iterations (default: 10, or rarer if slow)",
    )
    add("--checkpoint-at-end", action="store_true", help="always on")
    add("--keep-checkpoints-num", type=positive, metavar="N", help="(default: 2)")
    add("--scheduler", help="FIFO, ASHA, HyperBand or MedianStoppingRule")
    add("--scheduler-config", metavar="JSON")
    add("--framework", choices=["torch"])
    add("--wandb-project", metavar="NAME")
    add("--wandb-run-name", metavar="NAME")
    add("--ray-address", metavar="ADDRESS", help="join this Ray instead of starting one")
    add("--ray-num-cpus", type=positive, metavar="N", help="to start with, or a cluster's most")
    add("--ray-num-gpus", type=whole, metavar="N")
    add("-v", action="count", default=0, dest="verbosity", help="show Ray's logs (-vv: more)")
    refuse(parser, "Put the key in the WANDB_API_KEY environment variable.", "--wandb-key")
    refuse(parser, "The newest checkpoints are kept: IRL ranks none.", "--checkpoint-score-attr")
    refuse(parser, "They follow from num_env_runners and num_gpus.", "--resources-per-trial")
    refuse(parser, "There is one way to run, on torch.", "--local-mode", "--trace", "--ray-ui")
    refuse(parser, "Use a cluster file.", "--ray-num-nodes", "--ray-object-store-memory")
    refuse(parser, "Use a mounted folder as --storage-path.", "--upload-dir", "--local-dir")


def _train(args: argparse.Namespace) -> None:
    with collector_paused():
        from rairl_ray.experiments.launch import Launch, launch

    files = args.file[1:] if args.file[:1] == ["file"] else args.file
    if files[1:] or not (files or args.env or args.config):
        raise InputError("Give one config file, or --env, as in 'rllib train --env Pendulum-v1'.")
    experiments = experiments_from(Path(files[0]) if files else None, args)
    for experiment in experiments:
        if args.restore:
            experiment.restore = Path(args.restore).expanduser().absolute()
    launch(experiments, Launch(resume="runs" if args.resume else None, **launch_flags(args)))


def launch_flags(args: argparse.Namespace) -> dict[str, Any]:
    return {
        "dry_run": args.dry_run,
        "address": args.ray_address or os.environ.get("RAY_ADDRESS"),
        "num_cpus": args.ray_num_cpus,
        "num_gpus": args.ray_num_gpus,
        "verbosity": args.verbosity,
    }


def experiments_from(path: Path | None, args: argparse.Namespace) -> list["Experiment"]:
    from rairl_ray.experiments.experiment import Experiment, make_experiment, read_experiments
    from rairl_ray.experiments.variants import overlaid
    from rairl_ray.experiments.yaml_reader import parse_flag
    from rairl_ray.options import parse

    name = re.sub(r"[^\w-]+", "-", f"{args.algo or 'RAIRL'}_{args.env or 'experiment'}")
    found = read_experiments(path) if path else [make_experiment(name, Path.cwd(), {})]
    config = parse_flag("--config", args.config)
    config |= {key: _from_here(config[key]) for key in _PATH_KEYS if key in config}
    storage = args.storage_path
    changes = {
        "name": args.experiment_name,
        "run": args.algo,
        "env": args.env or config.pop("env", None),
        "stop": parse_flag("--stop", args.stop),
        "num_samples": args.num_samples,
        "storage_path": storage if "://" in (storage or "://") else _from_here(storage),
        "scheduler": args.scheduler,
    }
    scheduling = parse_flag("--scheduler-config", args.scheduler_config)
    checkpoints = {
        "checkpoint_frequency": args.checkpoint_freq,
        "num_to_keep": args.keep_checkpoints_num,
    }
    wandb = {"project": args.wandb_project, "name": args.wandb_run_name}
    return [
        parse(
            Experiment,
            dict(one)
            | _given(changes)
            | {
                "config": overlaid(one, config, changes["env"]),
                "scheduler_config": _scheduler_config(one, args.scheduler, scheduling),
                "variants": [_overridden(variant, config, changes) for variant in one.variants],
                "checkpoint_config": dict(one.checkpoint_config) | _given(checkpoints),
                "wandb": dict(one.wandb) | _given(wandb),
            },
        )
        for one in found
    ]


def _overridden(variant: dict[str, Any], config: dict[str, Any], flags: dict[str, Any]) -> Any:
    kept = {key: value for key, value in variant.items() if not flags.get(key)}
    return kept | {"config": merged(variant.get("config") or {}, config)}


def _scheduler_config(one: "Experiment", scheduler: str | None, given: dict[str, Any]) -> Any:
    other = scheduler and scheduler.lower() != one.scheduler.lower()
    return given if given and other else one.scheduler_config | given


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in (None, {})}


def _from_here(value: Any) -> Any:
    """Paths in flags are relative to the working directory, not to the config file."""
    from rairl_ray.bundled import bundled_demos

    if isinstance(value, list):
        return [_from_here(part) for part in value]
    if isinstance(value, dict):
        return {key: _from_here(part) for key, part in value.items()}
    if not isinstance(value, str) or value in (*bundled_demos(), "{env}"):
        return value
    return str(Path(value).expanduser().absolute())
