import os
import socket

import pytest
import torch

os.environ["WANDB_MODE"] = "offline"
os.environ["WANDB_ERROR_REPORTING"] = "false"
os.environ["PYTHONPATH"] = os.pathsep.join(
    [os.path.dirname(__file__), os.environ.get("PYTHONPATH", "")]
).strip(os.pathsep)
torch.set_num_threads(1)


def pytest_sessionstart(session):
    if {name for _, name in socket.if_nameindex()} - {"lo", "lo0"} and os.environ.get("CI"):
        pytest.exit(
            "In CI, run the tests through .ci/offline: Ray probes cloud metadata addresses.", 2
        )


@pytest.fixture(scope="module")
def local_ray():
    import ray

    from rairl_ray.rllib.local_ray import start_ray

    start_ray(num_cpus=4)
    yield
    ray.shutdown()
