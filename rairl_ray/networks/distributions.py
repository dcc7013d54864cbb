"""Action distributions behind one interface, so that each loss is written once.

A function of state and action gives [member, row, K] values: K is the number of actions if they
are discrete, and 1 otherwise. An `Actions` says where to evaluate it and how to average over K.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from rairl_ray.regularizers import GaussianTsallis, Regularizer

STD_RANGE = (0.05, 1.0)
_NEGLIGIBLE_PROBABILITY = 1e-6


class Actions(NamedTuple):
    code: Tensor
    discrete: bool

    def inputs(self, observations: Tensor) -> Tensor:
        return observations if self.discrete else torch.cat([observations, self.code.tanh()], -1)

    @property
    def weights(self) -> Tensor:
        return self.code if self.discrete else torch.ones_like(self.code[..., :1])

    def average(self, values: Tensor) -> Tensor:
        return (self.code * values if self.discrete else values).sum(-1, keepdim=True)


ActionValues = Callable[[Actions], Tensor]


@dataclass(frozen=True)
class Gaussian:
    """A diagonal Gaussian over action codes."""

    mean: Tensor
    log_std: Tensor
    unclamped_log_std: Tensor

    @classmethod
    def from_outputs(cls, outputs: Tensor, log_std_range: tuple[float, float]) -> "Gaussian":
        mean, log_std = outputs.chunk(2, -1)
        return cls(mean, log_std.clamp(*log_std_range), log_std)

    def part(self, rows: slice) -> "Gaussian":
        return Gaussian(self.mean[:, rows], self.log_std[:, rows], self.unclamped_log_std[:, rows])

    def sample(self, noise: Tensor) -> Tensor:
        return torch.addcmul(self.mean, self.log_std.exp(), noise)

    def actions(self, noise: Tensor) -> Actions:
        """Actions whose average estimates the expectation under this distribution."""
        return Actions(self.sample(noise), discrete=False)

    def penalty(self, omega: GaussianTsallis) -> Tensor:
        return omega.value(self.log_std).unsqueeze(-1)

    def reward(self, omega: GaussianTsallis, actions: Actions) -> Tensor:
        return omega.reward(actions.code, self.mean, self.log_std).unsqueeze(-1)

    def improvement_loss(self, omega: GaussianTsallis, q: ActionValues, noise: Tensor) -> Tensor:
        return self.penalty(omega) - q(self.actions(noise))

    def cloning_loss(self, code: Tensor, squashed: bool) -> Tensor:
        """The squared gap between codes or, if `squashed`, between actions.

        Near a bound, a wide gap in codes is a narrow one in actions, and wastes the network's fit.
        The gradient skips tanh, so that a mean which is saturated on the wrong side can return.
        """
        gap = self.mean.tanh() - code.tanh() if squashed else self.mean - code
        return _with_gradient(gap, self.mean).square().sum(-1, keepdim=True)

    def likelihood_loss(self, code: Tensor) -> Tensor:
        z_score = (code - self.mean) * torch.exp(-self.log_std)
        return (z_score.square() / 2 + self.log_std).sum(-1, keepdim=True)


@dataclass(frozen=True)
class Categorical:
    """The softmax of logits or, for the members marked sparse, their sparsemax.

    Sparsemax has no gradient where it is zero, and an action that it dropped could never return.
    So each loss names a target distribution, and its gradient on the logits is p − target: that of
    cross-entropy for softmax, and of the matching loss for sparsemax.
    """

    logits: Tensor
    probs: Tensor
    sparse: Tensor

    @classmethod
    def from_outputs(cls, logits: Tensor, sparse: Tensor) -> "Categorical":
        fixed = logits.detach()
        return cls(logits, torch.where(sparse, _sparsemax(fixed), fixed.softmax(-1)), sparse)

    @classmethod
    def from_probs(cls, probs: Tensor) -> "Categorical":
        return cls(probs.log(), probs, probs.new_zeros((), dtype=torch.bool))

    def sample(self, noise: Tensor) -> Tensor:
        """One-hot codes, by a race of exponential clocks made from normal `noise`."""
        winner = (self.probs / -torch.special.log_ndtr(noise)).argmax(-1)
        return torch.nn.functional.one_hot(winner, self.probs.shape[-1]).float()

    def actions(self, noise: Tensor) -> Actions:
        return Actions(self.probs, discrete=True)

    def penalty(self, omega: Regularizer) -> Tensor:
        return omega.value(self.probs).unsqueeze(-1)

    def reward(self, omega: Regularizer, actions: Actions) -> Tensor:
        return omega.reward(self.probs.clamp(min=_NEGLIGIBLE_PROBABILITY))

    def improved(self, omega: Regularizer, values: Tensor) -> "Categorical":
        """One mirror-descent step on Ω − E Q, which stays put only at the optimum.

        For Shannon and for q = 2, that step lands on the greedy policy itself.
        """
        gain = (values - self.reward(omega, Actions(self.probs, discrete=True))) / omega.weight
        log_probs = self.probs.clamp(min=_NEGLIGIBLE_PROBABILITY).log()
        moved = torch.where(self.sparse, self.probs + gain / 2, log_probs + gain)
        return self.from_outputs(moved, self.sparse)

    def improvement_loss(self, omega: Regularizer, q: ActionValues, noise: Tensor) -> Tensor:
        actions = self.actions(noise)
        values = q(actions)
        target = self.improved(omega, values).probs
        return self._towards(target, self.penalty(omega) - actions.average(values))

    def cloning_loss(self, code: Tensor, squashed: bool) -> Tensor:
        return self.likelihood_loss(code)

    def likelihood_loss(self, code: Tensor) -> Tensor:
        return self._towards(code, (self.probs - code).square().sum(-1, keepdim=True))

    def _towards(self, target: Tensor, shown: Tensor) -> Tensor:
        """A loss with the value `shown`."""
        pull = (self.logits * (self.probs - target).detach()).sum(-1, keepdim=True)
        return _with_gradient(shown, pull)


Distribution = Gaussian | Categorical


def _with_gradient(value: Tensor, through: Tensor) -> Tensor:
    """`value`, but with the gradient of `through`."""
    return value.detach() + (through - through.detach())


def _sparsemax(logits: Tensor) -> Tensor:
    counts = torch.arange(1, logits.shape[-1] + 1, device=logits.device)
    sums = logits.sort(-1, descending=True).values.cumsum(-1)
    return (logits - ((sums - 1) / counts).amax(-1, keepdim=True)).relu()
