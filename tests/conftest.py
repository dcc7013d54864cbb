import os

import pytest

from rairl_ray.engine.processor import use_threads

os.environ["WANDB_MODE"] = "offline"
os.environ["WANDB_ERROR_REPORTING"] = "false"
os.environ["PYTHONPATH"] = os.pathsep.join(
    [os.path.dirname(__file__), os.environ.get("PYTHONPATH", "")]
).strip(os.pathsep)
use_threads(1)


@pytest.fixture(scope="module")
def local_ray():
    import ray

    from rairl_ray.rllib.local_ray import start_ray

    start_ray(num_cpus=4)
    yield
    ray.shutdown()


def pytest_collection_modifyitems(items):
    """The slowest files start first, so that no worker is left with one at the end."""
    slow = ("cluster", "train_command", "sweeps", "reproduce", "engine", "methods", "algorithms")
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in slow)
