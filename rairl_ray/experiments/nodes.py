"""Whether a cluster can run an experiment: enough nodes, enough resources, shared storage."""

import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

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


def check_fits(bundles: Iterable[dict[str, float]]) -> None:
    """Tune would wait for ever."""
    needed: Counter[str] = Counter()
    for bundle in bundles:
        needed.update(bundle)
    for name, amount in needed.items():
        if amount > (present := ray.cluster_resources().get(name, 0)):
            raise InputError(f"One run needs {amount:g} {name}, but Ray has {present:g}.")
