"""The Tsallis regularizer of a diagonal Gaussian, in closed form."""

import math

import torch
from torch import Tensor

from rairl_ray.regularizers.deformed import (
    Parameter,
    check_positive,
    check_q,
    expm1_over,
    like,
    log1p_over,
)

TEXTBOOK_STD = 1 / math.sqrt(2 * math.pi)


class GaussianTsallis:
    """Ω(π) = λ k (E_π[(π/c)^(q−1)] − 1) / (q − 1), with Shannon's entropy as its limit q = 1.

    c is the peak density of a Gaussian with deviation `reference_std`; the default makes c = 1.
    The last axis of every argument runs over action dimensions, and is reduced.
    """

    def __init__(
        self,
        q: Parameter = 2.0,
        k: Parameter = 1.0,
        weight: Parameter = 1.0,
        reference_std: Parameter = TEXTBOOK_STD,
        max_exponent: float = math.inf,
    ) -> None:
        check_q(q)
        check_positive(k=k, weight=weight, reference_std=reference_std)
        self.q, self.k, self.weight = q, k, weight
        self.reference_std, self.max_exponent = reference_std, max_exponent

    def value(self, log_std: Tensor) -> Tensor:
        """Ω(π)."""
        return (self.weight * self.k * self._unit_value(log_std)).squeeze(-1)

    def reward(self, u: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
        """t(u; π)."""
        spread = ((u - mean) * torch.exp(-log_std)).square()
        return self._reward(spread, log_std)

    def divergence(
        self, mean: Tensor, log_std: Tensor, expert_mean: Tensor, expert_log_std: Tensor
    ) -> Tensor:
        """D(π ‖ π_E) = Ω(π) − E_{u∼π} t(u; π_E)."""
        m = like(self.q - 1, log_std)
        ratio = torch.exp(2 * (log_std - expert_log_std))
        gap = ((mean - expert_mean) * torch.exp(-expert_log_std)).square()
        spread = log1p_over(ratio, m) + gap / (1 + m * ratio)
        return self.value(log_std) - self._reward(spread, expert_log_std)

    def _reward(self, spread: Tensor, log_std: Tensor) -> Tensor:
        unit = self.q * self._deformed_log_density(spread, log_std)
        unit = unit - (self.q - 1) * self._unit_value(log_std)
        return (self.weight * self.k * unit).squeeze(-1)

    def _unit_value(self, log_std: Tensor) -> Tensor:
        m = like(self.q - 1, log_std)
        return self._deformed_log_density(log1p_over(torch.ones_like(m), m), log_std)

    def _deformed_log_density(self, spread: Tensor, log_std: Tensor) -> Tensor:
        """((π/c)^m − 1) / m at the point whose squared z-scores are `spread`.

        Its mean under any Gaussian has the same form, with another `spread`.
        """
        log_ratio = like(self.reference_std, log_std).log() - log_std - spread / 2
        m = like(self.q - 1, log_std)
        return expm1_over(log_ratio.sum(-1, keepdim=True), m, self.max_exponent)
