"""What the discriminator learns: RAIRL's two reward models, AIRL's and GAIL's."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rairl_ray.learning.distributions import Actions, Categorical, Distribution, Gaussian
from rairl_ray.learning.hyperparameters import Hyperparameters
from rairl_ray.learning.mlp import Mlp
from rairl_ray.learning.networks import Actor, action_value_sizes
from rairl_ray.learning.transitions import Transitions
from rairl_ray.settings import Settings
from rairl_ray.spaces import Spaces

# A lone number under Adam moves far more slowly than a network's output; this evens it out.
_ABSORBING_GAIN = 10.0


class RewardModel(ABC):
    """Its flat weights are those of `networks` in turn, then the absorbing state's score."""

    networks: dict[str, Mlp]

    def __init__(self, spaces: Spaces, settings: Settings, dtype: torch.dtype) -> None:
        self.spaces, self.settings, self.dtype = spaces, settings, dtype
        hidden = settings.reward_hidden
        self.action_net = Mlp(action_value_sizes(spaces, hidden), product_dtype=dtype)
        self.state_net = Mlp((spaces.observation_size, *hidden, 1), product_dtype=dtype)

    @abstractmethod
    def score(
        self, parts: dict[str, Tensor], batch: Transitions, hp: Hyperparameters
    ) -> tuple[Tensor, Distribution | None]:
        """Values [member, row, K], and the model's own policy if it has one."""

    def logit(self, score: Tensor, policy_reward: Tensor) -> Tensor:
        """The log odds of 'expert', given t(s, a; π)."""
        return score - policy_reward

    def reward(self, score: Tensor) -> Tensor:
        return score

    def initial_weights(self, rng: np.random.Generator, actor: Tensor) -> Tensor:
        parts = [
            actor if name == "density" else network.initial_weights(rng)
            for name, network in self.networks.items()
        ]
        return torch.cat([*parts, torch.zeros(1)])

    def split(self, weights: Tensor) -> dict[str, Tensor]:
        sizes = [network.num_weights for network in self.networks.values()]
        chunks = weights.split([*sizes, 1], -1)
        return dict(zip([*self.networks, "absorbing"], chunks, strict=True))

    def absorbing_score(self, parts: dict[str, Tensor]) -> Tensor:
        return _ABSORBING_GAIN * parts["absorbing"].unsqueeze(-1)

    def actions(self, batch: Transitions) -> Actions:
        return Actions(batch.codes, self.spaces.discrete)

    def squared_slope(self, parts: dict[str, Tensor], inputs: Tensor, weights: Tensor) -> Tensor:
        """‖∇‖² of the networks that give a value, at inputs that begin with the observation."""
        total = torch.zeros_like(inputs[..., :1])
        for name, network in self.networks.items():
            if name != "density":
                own = weights if network is self.action_net else torch.ones_like(total)
                slope = network.input_gradient(parts[name], inputs[..., : network.sizes[0]], own)
                total = total + slope.square().sum(-1, keepdim=True)
        return total


class NonStructured(RewardModel):
    """r = f(s, a)."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.networks = {"reward": self.action_net}

    def score(
        self, parts: dict[str, Tensor], batch: Transitions, hp: Hyperparameters
    ) -> tuple[Tensor, None]:
        inputs = self.actions(batch).inputs(batch.observations)
        return self.action_net(parts["reward"], inputs), None


class Classifier(NonStructured):
    """GAIL: D = σ(f), and r = −log(1 − D)."""

    def logit(self, score: Tensor, policy_reward: Tensor) -> Tensor:
        return score

    def reward(self, score: Tensor) -> Tensor:
        return torch.nn.functional.softplus(score)


class Shaped(RewardModel):
    """AIRL: r = g(s, a) + γ h(s') − h(s), or with g(s) alone."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        reward = self.state_net if self.settings.state_only else self.action_net
        self.networks = {"reward": reward, "potential": self.state_net}

    def score(
        self, parts: dict[str, Tensor], batch: Transitions, hp: Hyperparameters
    ) -> tuple[Tensor, None]:
        reward = self.networks["reward"]
        inputs = self.actions(batch).inputs(batch.observations)[..., : reward.sizes[0]]
        both = torch.cat([batch.observations, batch.next_observations], 1)
        here, there = self.state_net(parts["potential"], both).chunk(2, 1)
        shaping = hp.gamma * (1 - batch.terminated) * there - here
        return reward(parts["reward"], inputs) + shaping, None


class DensityBased(RewardModel):
    """r = t(s, a; π_θ) + B(s), with a policy π_θ of its own."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        density = Actor(self.spaces, self.settings.actor_hidden, self.dtype).mlp
        self.networks = {"density": density, "baseline": self.state_net}

    def score(
        self, parts: dict[str, Tensor], batch: Transitions, hp: Hyperparameters
    ) -> tuple[Tensor, Distribution]:
        outputs = self.networks["density"](parts["density"], batch.observations)
        density: Distribution
        if self.spaces.discrete:
            density = Categorical(outputs, outputs.softmax(-1), torch.zeros_like(hp.sparse))
        else:
            density = Gaussian.from_outputs(outputs, math.log(self.settings.density_min_std))
        omega = hp.regularizer(self.settings.regularizer, self.spaces.discrete)
        baseline = self.state_net(parts["baseline"], batch.observations)
        return density.reward(omega, self.actions(batch)) + baseline, density


REWARD_MODELS: dict[str, type[RewardModel]] = {
    "nsm": NonStructured,
    "dbm": DensityBased,
    "shaped": Shaped,
    "classifier": Classifier,
}
