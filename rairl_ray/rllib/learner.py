"""The loop's updates as an RLlib Learner."""

from collections.abc import Sequence
from typing import Any

from ray.rllib.core.learner.torch.torch_learner import TorchLearner

from rairl_ray.engine.processor import use_threads
from rairl_ray.training.loop import Loop


class PackLearner(TorchLearner):
    loop: Loop

    def build(self) -> None:
        super().build()
        use_threads(self.config.num_cpus_for_main_process)

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        """None: the optimiser steps are part of the compiled update."""

    def compute_loss_for_module(self, **kwargs: Any) -> None:
        raise TypeError("This learner has no single loss. See rairl_ray.methods.")

    def update(
        self, *, training_data: Any, steps: Sequence[str] | None, **kwargs: Any
    ) -> dict[str, Any]:
        (rollout,) = training_data.batches
        self.loop.learn(rollout, steps)
        return {}
