"""Numeric settings as tensors with one value per member."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rairl_ray.regularizers import GaussianTsallis, make_regularizer
from rairl_ray.settings import Settings

_MAX_EXPONENT = 15.0


class Hyperparameters(NamedTuple):
    """Each is [member, 1, 1]. As inputs of the update, they leave its compiled code the same."""

    q: Tensor
    k: Tensor
    reg_weight: Tensor
    reference_std: Tensor
    gamma: Tensor
    tau: Tensor
    actor_lr: Tensor
    critic_lr: Tensor
    reward_lr: Tensor
    saturation_penalty: Tensor
    grad_clip: Tensor
    gradient_penalty: Tensor
    value_clip: Tensor
    t_clip: Tensor
    actor_delay: Tensor
    cloning_weight: Tensor
    action_prior: Tensor
    settling_updates: Tensor
    density_weight: Tensor
    decay_updates: Tensor
    sparse: Tensor
    # Of the demonstrated action codes, and so [1, 1, code] once there are any.
    action_mean: Tensor
    action_std: Tensor

    @classmethod
    def of(cls, members: Sequence[Settings], device: torch.device) -> "Hyperparameters":
        rows = [_values(member) for member in members]
        return cls._make(
            torch.tensor(
                [row[name] for row in rows],
                dtype=torch.bool if name == "sparse" else torch.float32,
                device=device,
            ).reshape(-1, 1, 1)
            for name in cls._fields
        )

    def regularizer(self, name: str, discrete: bool) -> Any:
        """Ω, of the kind that the action distribution takes."""
        if discrete:
            return make_regularizer(name, self.q, self.k * self.reg_weight)
        return GaussianTsallis(self.q, self.k, self.reg_weight, self.reference_std, _MAX_EXPONENT)


def _values(member: Settings) -> dict[str, Any]:
    warm = member.warm_start and member.reward_model is not None
    return dict(member) | {
        "actor_delay": member.actor_delay if warm else 0,
        "cloning_weight": member.cloning_weight if warm else 0,
        "action_prior": member.action_prior if warm else 0,
        "settling_updates": member.settling_updates or torch.inf,
        "action_mean": 0,
        "action_std": 1,
        "decay_updates": member.updates_due(member.lr_decay_steps) or torch.inf,
        "sparse": member.q > 1 or member.regularizer not in ("shannon", "tsallis"),
    }
