"""The GPU computes what the processor does, and a run moves between the two."""

import numpy as np
import pytest
import torch
from helpers import Run, assert_same_arrays, tiny

from rairl_ray import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.mark.parametrize(("algo", "env"), [("RAIRL", "Pendulum-v1"), ("IQLearn", "Acrobot-v1")])
def test_the_cuda_graph_matches_the_processor(algo, env, monkeypatch):
    monkeypatch.setattr("rairl_ray.engine.learner.product_dtype", lambda _: torch.float32)
    config = {"algo": algo, "updates_per_step": 0.2, "actor_delay": 0}
    cpu, gpu = (
        Run(env, [{}, {"seed": 1}], fast_path=bool(gpus), num_gpus=gpus, **config).train(150).pack
        for gpus in (0, 1)
    )
    assert gpu.notice is None and gpu._compiled
    for name, array in cpu.arrays(1).items():
        np.testing.assert_allclose(gpu.arrays(1)[name], array, atol=1e-4, rtol=1e-3, err_msg=name)


def test_a_run_resumes_exactly(tmp_path):
    unbroken = Trainer("RAIRL", "Pendulum-v1", **tiny(num_gpus=1, fast_path=True))
    unbroken.train(100, progress=False)
    resumed = Trainer.load(unbroken.save(tmp_path))
    for trainer in (unbroken, resumed):
        trainer.train(100, progress=False)
    assert resumed.loop.pack.device.type == "cuda" and resumed.loop.pack.notice is None
    assert_same_arrays(resumed.loop.pack.arrays(0), unbroken.loop.pack.arrays(0))


@pytest.mark.parametrize("gpus", [0, 1])
def test_a_checkpoint_goes_on_with_the_other_device(gpus, tmp_path):
    first = Trainer("RAIRL", "Pendulum-v1", **tiny(num_gpus=gpus, reward_model="dbm"))
    first.train(100, progress=False)
    second = Trainer.load(first.save(tmp_path), num_gpus=1 - gpus)
    assert second.loop.pack.device != first.loop.pack.device
    assert_same_arrays(second.loop.pack.arrays(0), first.loop.pack.arrays(0))
    for trainer in (first, second):
        trainer.train(100, progress=False)
    observation = [1, 0, 0.5]
    assert second.policy.act(observation) == pytest.approx(first.policy.act(observation), abs=1e-3)
