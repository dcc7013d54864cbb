"""An Algorithm class and an AlgorithmConfig class for each method."""

from typing import Any

from ray import tune

from rairl_ray.methods import METHODS, Method
from rairl_ray.rllib.checkpointing import CheckpointedAlgorithm
from rairl_ray.rllib.config import PackConfig


class _NamedConfig(PackConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or ALGORITHMS[self.method.name])


class RAIRLConfig(_NamedConfig):
    method = METHODS["RAIRL"]


class RAIRL(CheckpointedAlgorithm):
    """Regularized adversarial inverse RL: a policy and a reward from demonstrations."""

    config_class = RAIRLConfig

    def training_step(self) -> None:
        """Sample in parallel. Then, for each step sampled, run these two as one compiled graph."""
        rollout = self.sample()
        self.learn(rollout, steps=["discriminator", "actor_critic"])


def _define(method: Method) -> type[CheckpointedAlgorithm]:
    """As names of this module, which is where pickle looks for them."""
    here: dict[str, Any] = {"__module__": __name__}
    config = type(f"{method.name}Config", (_NamedConfig,), here | {"method": method})
    about = {"config_class": config, "__doc__": method.__doc__}
    algorithm = type(method.name, (CheckpointedAlgorithm,), here | about)
    globals().update({config.__name__: config, method.name: algorithm})
    return algorithm


ALGORITHMS = {name: globals().get(name) or _define(method) for name, method in METHODS.items()}
for _name, _kind in ALGORITHMS.items():
    tune.register_trainable(_name, _kind)
