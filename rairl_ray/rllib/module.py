"""The policy as an RLModule."""

from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule

from rairl_ray.learning.distributions import Gaussian
from rairl_ray.learning.policy import Policy


class PolicyModule(TorchRLModule):
    """Takes a batch of raw observations. `actions` are in the environment's units.

    `action_dist_inputs` holds log probabilities, or the mean and log deviation before squashing.
    """

    policy: Policy

    def _forward(
        self, batch: dict[str, Any], explore: bool = False, **kwargs: Any
    ) -> dict[str, Any]:
        observations, pack = batch[Columns.OBS], self.policy.pack
        distribution = pack.distribution(pack.spaces.flatten(observations)[None])
        if isinstance(distribution, Gaussian):
            inputs = torch.cat([distribution.mean, distribution.log_std], -1)
        else:
            inputs = distribution.probs.log()
        actions = torch.from_numpy(np.asarray(self.policy.act(observations, explore)))
        return {Columns.ACTIONS: actions, Columns.ACTION_DIST_INPUTS: inputs[0]}

    def _forward_exploration(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self._forward(batch, explore=True)
