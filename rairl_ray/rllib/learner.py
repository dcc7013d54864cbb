"""The pack as an RLlib Learner."""

from typing import Any

import numpy as np
from ray.rllib.core.learner.torch.torch_learner import TorchLearner

from rairl_ray.learning.fast_path import use_threads
from rairl_ray.learning.pack import Pack


class PackLearner(TorchLearner):
    pack: Pack

    def build(self) -> None:
        super().build()
        use_threads(self.config.num_cpus_for_main_process)

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        """None: the optimiser steps are part of the pack's compiled update."""

    def compute_loss_for_module(self, **kwargs: Any) -> None:
        raise TypeError("This learner has no single loss. See rairl_ray.learning.update.")

    def update(self, *, training_data: Any, updates: int, **kwargs: Any) -> dict[str, np.ndarray]:
        """Store the rollouts in `training_data.batches`, then make `updates` updates."""
        for rollout in training_data.batches:
            self.pack.observe(rollout)
        return self.pack.learn(updates)
