"""Pieces that the discrete and Gaussian Tsallis forms share."""

import math

import torch
from torch import Tensor

from rairl_ray.errors import InputError

# A tensor holds one value per pack member and broadcasts over the action axis.
Parameter = float | Tensor


def expm1_over(x: Tensor, m: Tensor, cap: float = math.inf) -> Tensor:
    """expm1(m x) / m, and its limit x at m = 0. The exponent is capped at `cap`."""
    safe = torch.where(m == 0, 1.0, m)
    return torch.where(m == 0, x, torch.expm1((safe * x).clamp(max=cap)) / safe)


def log1p_over(x: Tensor, m: Tensor) -> Tensor:
    """log1p(m x) / m, and its limit x at m = 0."""
    safe = torch.where(m == 0, 1.0, m)
    return torch.where(m == 0, x, torch.log1p(m * x) / safe)


def like(value: Parameter, other: Tensor) -> Tensor:
    return torch.as_tensor(value, dtype=other.dtype, device=other.device)


def check_positive(**values: Parameter) -> None:
    for name, value in values.items():
        if not isinstance(value, Tensor) and not 0 < value < math.inf:
            raise InputError(f"{name} must be greater than 0, not {value}.")


def check_q(q: Parameter) -> None:
    if not isinstance(q, Tensor) and not 1 <= q < math.inf:
        raise InputError(f"q must be at least 1, not {q}.")
