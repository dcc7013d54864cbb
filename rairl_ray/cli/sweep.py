"""`rairl sweep`, which `cluster/tune_sweep.py` also runs on a cluster's head."""

import argparse
import os
from pathlib import Path
from typing import Any

from rairl_ray.cli.flags import add_command, positive
from rairl_ray.cli.train import add_experiment_flags, experiments_from, launch_flags
from rairl_ray.errors import InputError
from rairl_ray.imports import collector_paused

DEFAULT_SWEEP = "tune_configs/sweep.yaml"
# `ray up` leaves its config here on the head, and `cluster/sync_proxy.py` the checkout.
_CLUSTER_CONFIG, _SYNCED_CHECKOUT = "~/ray_bootstrap_config.yaml", "~/rairl-ray"


def add_commands(commands: Any) -> None:
    summary = "Run a sweep here or on this cluster. Running it again finishes what is left."
    parser = add_command(commands, "sweep", _sweep, summary)
    parser.add_argument("file", nargs="?", help=f"(default: {DEFAULT_SWEEP})")
    parser.add_argument("--checkout", type=Path, default=Path(), help=argparse.SUPPRESS)
    parser.add_argument(
        "--wait", type=positive, default=900, metavar="SECONDS", help="for the workers to join"
    )
    add_experiment_flags(parser)


def _sweep(args: argparse.Namespace) -> None:
    with collector_paused():
        from rairl_ray.experiments.launch import Launch, launch
    from rairl_ray.experiments.nodes import most_resources
    from rairl_ray.experiments.yaml_reader import read_yaml

    flags, cluster = launch_flags(args), Path(_CLUSTER_CONFIG).expanduser()
    path = Path(args.file or args.checkout / DEFAULT_SWEEP)
    if cluster.exists():
        path = _on_head(args.file or DEFAULT_SWEEP)
        described = read_yaml(cluster)
        flags |= {"address": flags["address"] or "auto", "workers": _workers(described)}
        flags |= {"most_resources": most_resources(described)}
    experiments = experiments_from(path, args)
    synced = Path(_SYNCED_CHECKOUT).expanduser().resolve()
    if cluster.exists() and any(one.storage.is_relative_to(synced) for one in experiments):
        raise InputError(f"Results cannot go below {synced}: every 'ray submit' replaces it.")
    launch(experiments, Launch(resume="sweep", wait_seconds=args.wait, **flags))


def _on_head(file: str) -> Path:
    """`ray submit` may have been typed in the checkout or in its `cluster` folder."""
    checkout = Path(_SYNCED_CHECKOUT).expanduser()
    for start in (checkout, checkout / "cluster"):
        if (path := Path(os.path.normpath(start / file))).is_file():
            return path
    raise InputError(
        f"The head has no {file}. Keep sweep files in tune_configs/, which every 'ray submit' "
        "brings up to date, and give the path from the checkout."
    )


def _workers(cluster: dict[str, Any]) -> int:
    kinds = cluster["available_node_types"].values()
    return sum(kind.get("min_workers", 0) for kind in kinds)
