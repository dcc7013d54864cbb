"""Whether a cluster can run an experiment: enough nodes, enough resources, shared storage."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rairl_ray.errors import InputError

_PROBE_SECONDS = 120


def living_nodes() -> dict[str, str]:
    return {node["NodeID"]: node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]}


def wait_for_workers(workers: int, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while (present := len(living_nodes()) - 1) < workers:
        if time.monotonic() > deadline:
            raise InputError(
                f"Only {present} of {workers} workers joined within {seconds:.0f} s. "
                "'ray monitor CLUSTER.yaml' shows why; '--wait SECONDS' waits longer."
            )
        time.sleep(0.5)


def check_shared(storage: Path) -> None:
    """Every node must see a file that this one has just written."""
    nodes = living_nodes()
    if len(nodes) < 2:
        return
    storage.mkdir(parents=True, exist_ok=True)
    token = storage / f".probe-{ray.get_runtime_context().get_job_id()}-{time.time_ns()}"
    token.touch()
    probe = ray.remote(num_cpus=0)(lambda: token.exists())
    try:
        asked = [
            probe.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)
            ).remote()
            for node in nodes
        ]
        seen = ray.get(asked, timeout=_PROBE_SECONDS)
    except ray.exceptions.GetTimeoutError:
        raise InputError(f"A node did not answer within {_PROBE_SECONDS} s.") from None
    finally:
        token.unlink()
    if blind := [address for address, sees in zip(nodes.values(), seen, strict=True) if not sees]:
        raise InputError(
            f"{storage} is not shared with {', '.join(blind)}. Mount one folder at the same path "
            "on every node, and pass it as --storage-path."
        )


def call_on_trials_other_nodes(function: Callable[[], None]) -> None:
    """In a process of its own on each node that has only rollout workers of this trial."""
    table = ray.util.placement_group_table(ray.util.get_current_placement_group())
    others = set(table["bundles_to_node_id"].values()) - {ray.get_runtime_context().get_node_id()}
    call = ray.remote(num_cpus=0, max_calls=1)(lambda: function())
    placed = (NodeAffinitySchedulingStrategy(node, soft=False) for node in others)
    try:
        ray.get([call.options(scheduling_strategy=place).remote() for place in placed])
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None


def most_resources(cluster: Mapping[str, Any]) -> dict[str, float]:
    """What a cluster file's autoscaler may grow to. A running Ray does not tell."""
    kinds, most = cluster["available_node_types"], {}
    head = kinds[cluster["head_node_type"]].get("resources") or {}
    for name in {name for kind in kinds.values() for name in kind.get("resources") or {}}:
        workers = [
            (kind.get("resources") or {}).get(name, 0)
            for kind in kinds.values()
            for _ in range(kind.get("max_workers", 0))
        ]
        most[name] = head.get(name, 0) + sum(sorted(workers)[::-1][: cluster.get("max_workers")])
    return most


def capacity(most: Mapping[str, float]) -> dict[str, float]:
    present = ray.cluster_resources()
    return {name: max(present.get(name, 0), most.get(name, 0)) for name in {*present, *most}}


def check_fits(bundles: Iterable[dict[str, float]], resources: Mapping[str, float]) -> None:
    """Tune would wait for ever."""
    needed: Counter[str] = Counter()
    for bundle in bundles:
        needed.update(bundle)
    for name, amount in needed.items():
        if amount > (present := resources.get(name, 0)):
            raise InputError(f"One run needs {amount:g} {name}, but Ray has {present:g}.")
