"""The policy as an RLModule."""

from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule

from rairl_ray.networks.distributions import Gaussian
from rairl_ray.networks.policy import PackPolicy, Policy
from rairl_ray.spaces import Spaces


class PolicyModule(TorchRLModule):
    """Takes a batch of raw observations. `actions` are in the environment's units.

    `action_dist_inputs` holds log probabilities, or the mean and log deviation before squashing.
    """

    policy: Policy

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, np.ndarray]:
        """Empty until the algorithm's `get_module` has given it a policy."""
        if not hasattr(self, "policy"):
            return {}
        info, arrays = self.policy.pack.to_stored()
        return arrays | {name: np.array(value) for name, value in info.items()}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        if state:
            info = {name: state[name].tolist() for name in ("hidden", "sparse", "std_range")}
            spaces = Spaces(self.observation_space, self.action_space)
            self.policy = Policy(PackPolicy.from_stored(spaces, info, state))

    def _forward(
        self, batch: dict[str, Any], explore: bool = False, **kwargs: Any
    ) -> dict[str, Any]:
        observations, pack = batch[Columns.OBS], self.policy.pack
        distribution = pack.distribution(pack.spaces.as_flat(observations)[None])
        if isinstance(distribution, Gaussian):
            inputs = torch.cat([distribution.mean, distribution.log_std], -1)
        else:
            inputs = distribution.probs.log()
        actions = torch.from_numpy(np.asarray(self.policy.act(observations, explore)))
        return {Columns.ACTIONS: actions, Columns.ACTION_DIST_INPUTS: inputs[0]}

    def _forward_exploration(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self._forward(batch, explore=True)
