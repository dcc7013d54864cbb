"""Pins what `start_ray` takes from Ray's insides, for want of a public way."""

import ipaddress
import os

import psutil
import pytest
import ray
from ray._private import ray_constants, services

from rairl_ray.rllib.local_ray import local_cpus


def test_a_private_ray_has_no_monitors_and_listens_on_loopback_alone(monkeypatch, request):
    # The tests have no other interface, so Ray must not even look for one.
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setattr(
        services, "node_ip_address_from_perspective", lambda *_: pytest.fail("Ray looked outside.")
    )
    request.getfixturevalue("local_ray")
    assert ray.get(ray.remote(lambda: 1).remote()) == 1
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    words = {os.path.basename(word) for process in processes for word in process.cmdline()}
    assert "raylet" in words and not {"monitor.py", "log_monitor.py"} & words
    sockets = [one for process in processes for one in process.net_connections()]
    hosts = {one.laddr.ip.removeprefix("::ffff:") for one in sockets if one.status == "LISTEN"}
    assert hosts and all(ipaddress.ip_address(host).is_loopback for host in hosts), hosts


def test_only_the_cores_that_the_process_is_pinned_to_count():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert (local_cpus(), local_cpus(2.5)) == (1, 3)
    finally:
        os.sched_setaffinity(0, cores)
