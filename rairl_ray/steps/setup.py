"""What a method's parts are built for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from rairl_ray.engine.update import Judge, Part, Recipe, Step
from rairl_ray.networks.features import Features
from rairl_ray.settings import (
    CriticOptions,
    EngineOptions,
    ImitationOptions,
    RunOptions,
    Settings,
)
from rairl_ray.spaces import Spaces
from rairl_ray.streams import Stream, generator
from rairl_ray.transitions import Transitions


@dataclass(frozen=True)
class Setup:
    """`spaces` and `demos`, as columns [1, row, width], have `features` for observations.

    `dtype` is for matrix products.
    """

    members: Sequence[Settings]
    spaces: Spaces
    features: Features
    demos: Transitions
    has_simulator: bool
    dtype: torch.dtype

    @property
    def settings(self) -> Settings:
        """For all that the members share. Their own numbers are in `Update.hp`."""
        return self.members[0]

    @property
    def demo_rows(self) -> int:
        """A batch has this many demonstrated rows, and then replayed ones."""
        size = self.settings[EngineOptions].train_batch_size
        if ImitationOptions not in self.settings:
            return 0
        share = self.settings[ImitationOptions].demo_fraction if self.has_simulator else 1
        return max(1, int(share * size))

    def generators(self, stream: Stream) -> list[np.random.Generator]:
        return [generator(member[RunOptions].seed, stream) for member in self.members]

    def recipe(
        self,
        parts: Sequence[Part],
        steps: Mapping[str, Sequence[Step]],
        demos_in_critic: bool = True,
        judge: Judge | None = None,
    ) -> Recipe:
        if not steps:
            return Recipe(parts, steps)
        size = self.settings[EngineOptions].train_batch_size
        replay_rows = size - self.demo_rows if demos_in_critic else size
        n_step = self.settings[CriticOptions].n_step
        # Expectations over discrete actions are exact, and need no noise.
        noise_size = 0 if self.spaces.discrete else self.spaces.action_size
        return Recipe(parts, steps, self.demo_rows, replay_rows, n_step, noise_size, judge)
