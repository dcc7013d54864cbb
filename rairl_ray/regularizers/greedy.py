"""Maximising ⟨p, scores⟩ − Σ_a f(p_a) over distributions p.

At the optimum each action with mass has f'(p_a) = score_a − τ for one threshold τ.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from rairl_ray.errors import InputError

Elementwise = Callable[[Tensor], Tensor]


def bisect_threshold(scores: Tensor, mass_at: Elementwise, slope: Elementwise) -> Tensor:
    """Solve for convex f, where `mass_at` inverts `slope` = f' and the best score is 0."""
    ones = torch.ones_like(scores[..., :1])
    low, high = -slope(ones), -slope(ones / scores.shape[-1])
    for _ in range(56):
        middle = (low + high) / 2
        too_much = mass_at(scores - middle).sum(-1, keepdim=True) > 1
        low, high = torch.where(too_much, middle, low), torch.where(too_much, high, middle)
    # Where f' is flat at 0, rounding alone would give mass to an action on the support's edge.
    p = mass_at(scores - high - 1e-15 * (1 + high.abs()))
    return p / p.sum(-1, keepdim=True)


class TabulatedSolver:
    """Solves for any f that is convex up to x = 1/2, by inverting a table of f'."""

    def __init__(self, term: Elementwise, slope: Elementwise, name: str) -> None:
        self._term, self._slope = term, slope
        # Dense towards both ends, which keeps the interpolation error near 1e-9.
        inner = torch.linspace(-36, 36, 2**18, dtype=torch.float64).sigmoid()
        masses = torch.cat([inner.new_zeros(1), inner, inner.new_ones(1)])
        slopes = slope(masses)
        rising = slopes.cummax(0).values
        falls = slopes < rising - 1e-9
        if slopes.isnan().any() or falls[masses <= 0.5].any():
            raise InputError(f"{name}: x·φ(x) must be defined on (0, 1] and concave up to x = 1/2.")
        self._convex = not falls.any()
        self._masses, self._slopes = masses[~falls], rising[~falls]

    def solve(self, scores: Tensor) -> Tensor:
        on_cpu = scores.cpu()
        if self._convex:
            return bisect_threshold(on_cpu, self._mass_at, self._slope).to(scores.device)
        return self._search_threshold(on_cpu).to(scores.device)

    def _mass_at(self, slope: Tensor) -> Tensor:
        upper = torch.searchsorted(self._slopes, slope.contiguous()).clamp(1, len(self._slopes) - 1)
        below, above = self._slopes[upper - 1], self._slopes[upper]
        share = ((slope - below) / (above - below).clamp(min=1e-300)).clamp(0, 1)
        return torch.lerp(self._masses[upper - 1], self._masses[upper], share)

    def _search_threshold(self, scores: Tensor) -> Tensor:
        """Only the best action can hold over half the mass, so only it can sit where f is concave.

        It takes what τ leaves over. The objective can have several peaks in τ, hence a grid.
        """
        best = torch.nn.functional.one_hot(scores.argmax(-1), scores.shape[-1]).bool().unsqueeze(-2)
        scores = scores.unsqueeze(-2)
        low = -self._slopes[-1].expand_as(scores[..., :1])
        high = -self._slopes[0].expand_as(low)
        for points in (257, *[9] * 12):
            grid = torch.linspace(0, 1, points, dtype=scores.dtype).unsqueeze(-1)
            thresholds = torch.lerp(low, high, grid)
            others = self._mass_at(scores - thresholds).masked_fill(best, 0)
            left = 1 - others.sum(-1, keepdim=True)
            p = torch.where(best, left.clamp(min=0), others)
            objective = (torch.where(p > 0, p * scores, 0) - self._term(p)).sum(-1, keepdim=True)
            peak = objective.masked_fill(left < 0, -torch.inf).argmax(-2, keepdim=True)
            low = thresholds.take_along_dim((peak - 1).clamp(min=0), -2)
            high = thresholds.take_along_dim((peak + 1).clamp(max=points - 1), -2)
        return p.take_along_dim(peak, -2).squeeze(-2)
