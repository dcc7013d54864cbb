"""Starting or joining Ray, quietly."""

import logging
import math
import os
import warnings
from functools import partial
from typing import Any
from unittest.mock import patch

import ray
from ray._private import parameter, ray_constants
from ray._private.utils import get_num_cpus

from rairl_ray.errors import InputError, describe

# Statistics that only Ray's dashboard reads, and workers that nothing would use.
_QUIET = {
    "enable_metrics_collection": False,
    "event_stats": False,
    "task_events_report_interval_ms": 0,
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
}
_PRIVATE: dict[str, Any] = {"object_store_memory": 2**29, "_system_config": _QUIET}


def local_cpus(needed: float = 1) -> int:
    """This machine's cores, or more: rollout workers and their learner take turns on them."""
    # Ray counts a container's share, but not the cores that a batch system pins this process to.
    pinned = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else math.inf
    return max(int(min(get_num_cpus(), pinned)), math.ceil(needed))


def start_ray(
    address: str | None = None,
    num_cpus: int | None = None,
    num_gpus: int | None = None,
    verbose: bool = False,
) -> None:
    """Join `address`, or start a private Ray: no usage statistics, and a token by default."""
    if ray.is_initialized():
        return
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Ray's default would let any other process starve a command that the user is waiting for.
    os.environ.setdefault("RAY_worker_niceness", "0")
    address = address or "local"
    local = _PRIVATE | {"num_cpus": num_cpus, "num_gpus": num_gpus}
    lean = parameter.RayParams
    if address == "local":
        # With Ray's own jemalloc in the workers, a small update is a fifth faster.
        os.environ.setdefault("RAY_LD_PRELOAD_ON_WORKERS", "1")
        lean = partial(lean, no_monitor=True, include_log_monitor=verbose)
        # Ray's switch for a single machine: it then listens on loopback alone. This process has
        # read the variable already, on import.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        ray_constants.ENABLE_RAY_CLUSTER = False
    try:
        with (
            warnings.catch_warnings(action="ignore", category=FutureWarning),
            # A private Ray has nothing to autoscale, and only a verbose one has logs to forward.
            # `ray.init` has no argument for either, and the two cost 1.5 CPU-seconds and 85 MB.
            patch.object(parameter, "RayParams", lean),
        ):
            ray.init(
                address,
                include_dashboard=False,
                log_to_driver=verbose,
                logging_level=logging.INFO if verbose else logging.ERROR,
                **(local if address == "local" else {}),
            )
    except ConnectionError as error:
        raise InputError(f"Cannot reach Ray at '{address}'. {describe(error)}") from error
