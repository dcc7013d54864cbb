"""Adam on flat weights [member, weight], with nothing shared between members."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8


class Optimized(NamedTuple):
    weights: Tensor
    momentum: Tensor
    variance: Tensor

    @classmethod
    def starting_at(cls, weights: Tensor) -> "Optimized":
        return cls(weights.clone(), torch.zeros_like(weights), torch.zeros_like(weights))

    def leaf(self) -> Tensor:
        """The weights, ready to be differentiated."""
        return self.weights.detach().requires_grad_()

    def descend(self, loss: Tensor, leaf: Tensor, lr: Tensor, step: Tensor, clip: Tensor) -> None:
        """Take the `step`-th step, counted from 1, on each member's `loss`, in place."""
        (gradient,) = torch.autograd.grad(loss.sum(), leaf)
        lr, step, clip = (value.reshape(-1, 1) for value in (lr, step, clip))
        norm = gradient.square().sum(-1, keepdim=True).sqrt()
        gradient = gradient * (clip / norm).clamp(max=1)
        # The tiny terms keep idle weights' moments out of the slow, denormal range.
        self.momentum.lerp_(gradient + 1e-30, 1 - _BETA_1)
        self.variance.lerp_(gradient.square() + 1e-30, 1 - _BETA_2)
        correction = (1 - _power(_BETA_2, step)).sqrt()
        rate = lr * correction / (1 - _power(_BETA_1, step))
        self.weights.sub_(rate * self.momentum / (self.variance.sqrt() + _EPSILON * correction))


def _power(base: float, exponent: Tensor) -> Tensor:
    """The compiler works out an exp once, where it would repeat a pow for every weight."""
    return torch.exp(math.log(base) * exponent)
