"""What the discriminator learns: RAIRL's two reward models, AIRL's and GAIL's."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from rairl_ray.hyperparameters import Hyperparameters
from rairl_ray.networks.actor import Actor
from rairl_ray.networks.critics import action_value_sizes
from rairl_ray.networks.distributions import STD_RANGE, Actions, Categorical, Distribution, Gaussian
from rairl_ray.networks.mlp import Mlp
from rairl_ray.spaces import MAX_SQUASHED, Spaces
from rairl_ray.transitions import Transitions

# A lone number under Adam moves far more slowly than a network's output; this evens it out.
_ABSORBING_GAIN = 10.0


@dataclass(frozen=True)
class RewardSpec:
    """All that shapes a reward model. It is stored with the weights."""

    reward_model: str
    reward_hidden: tuple[int, ...]
    actor_hidden: tuple[int, ...]
    regularizer: str
    state_only: bool = False
    reward_sharpness: float = 0.0
    density_min_std: float = STD_RANGE[0]
    # The share of the box to which `dbm` clips an action, as demonstrated ones are.
    density_action_limit: float = MAX_SQUASHED

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "RewardSpec":
        return cls(**{f.name: settings[f.name] for f in fields(cls) if f.name in settings})

    def build(self, spaces: Spaces, dtype: torch.dtype) -> "RewardModel":
        return _MODELS[self.reward_model](spaces, self, dtype)


class RewardModel(ABC):
    """Its flat weights are those of `networks` in turn, then the absorbing state's score."""

    networks: dict[str, Mlp]

    def __init__(self, spaces: Spaces, spec: RewardSpec, dtype: torch.dtype) -> None:
        self.spaces, self.spec, self.dtype = spaces, spec, dtype
        hidden = spec.reward_hidden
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

    def row_rewards(
        self, parts: dict[str, Tensor], batch: Transitions, hp: Hyperparameters
    ) -> Tensor:
        """What the critics learn from."""
        rewards = self.reward(self.actions(batch).average(self.score(parts, batch, hp)[0]))
        return rewards.clamp(-hp.value_clip, hp.value_clip)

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

    def sharpened(self, inputs: Tensor, hp: Hyperparameters) -> Tensor:
        """gains · asinh(sharpness · inputs): fine near the expert's mean, and coarse far from it.

        The features' gains apply once more, since single positions only tell episodes apart.
        """
        if not (sharpness := self.spec.reward_sharpness):
            return inputs
        gains = pad(hp.column_gains, (0, inputs.shape[-1] - hp.column_gains.shape[-1]), value=1)
        return gains * (sharpness * inputs).asinh()

    def inputs(self, batch: Transitions, hp: Hyperparameters) -> Tensor:
        return self.sharpened(self.actions(batch).inputs(batch.observations), hp)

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
        return self.action_net(parts["reward"], self.inputs(batch, hp)), None


class Classifier(NonStructured):
    """GAIL: D = σ(f), and r = −log(1 − D)."""

    def logit(self, score: Tensor, policy_reward: Tensor) -> Tensor:
        return score

    def reward(self, score: Tensor) -> Tensor:
        return softplus(score)


class Shaped(RewardModel):
    """AIRL: r = g(s, a) + γ h(s') − h(s), or with g(s) alone."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        reward = self.state_net if self.spec.state_only else self.action_net
        self.networks = {"reward": reward, "potential": self.state_net}

    def score(
        self, parts: dict[str, Tensor], batch: Transitions, hp: Hyperparameters
    ) -> tuple[Tensor, None]:
        reward = self.networks["reward"]
        inputs = self.inputs(batch, hp)[..., : reward.sizes[0]]
        both = self.sharpened(torch.cat([batch.observations, batch.next_observations], 1), hp)
        here, there = self.state_net(parts["potential"], both).chunk(2, 1)
        shaping = hp.gamma * (1 - batch.terminated) * there - here
        return reward(parts["reward"], inputs) + shaping, None


class DensityBased(RewardModel):
    """r = t(s, a; π_θ) + B(s), with a policy π_θ of its own."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        std_range = (self.spec.density_min_std, STD_RANGE[1])
        self.density = Actor(self.spaces, self.spec.actor_hidden, self.dtype, std_range)
        self.networks = {"density": self.density.mlp, "baseline": self.state_net}

    def score(
        self, parts: dict[str, Tensor], batch: Transitions, hp: Hyperparameters
    ) -> tuple[Tensor, Distribution]:
        outputs = self.networks["density"](parts["density"], batch.observations)
        density: Distribution
        if self.spaces.discrete:
            dense = outputs.new_zeros((), dtype=torch.bool)
            density = Categorical(outputs, outputs.softmax(-1), dense)
        else:
            density = Gaussian.from_outputs(outputs, self.density.log_std_range)
            limit = math.atanh(self.spec.density_action_limit)
            batch = batch._replace(codes=batch.codes.clamp(-limit, limit))
        omega = hp.omega(self.spec.regularizer, self.spaces.discrete)
        baseline = self.state_net(parts["baseline"], self.sharpened(batch.observations, hp))
        return density.reward(omega, self.actions(batch)) + baseline, density


_MODELS: dict[str, type[RewardModel]] = {
    "nsm": NonStructured,
    "dbm": DensityBased,
    "shaped": Shaped,
    "classifier": Classifier,
}
