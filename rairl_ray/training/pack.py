"""The networks of a pack of runs: a method's recipe on the engine, fed with raw transitions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from rairl_ray.demos import Demonstrations
from rairl_ray.engine.learner import Learner
from rairl_ray.engine.processor import choose_device
from rairl_ray.engine.replay import Replay
from rairl_ray.hyperparameters import by_member
from rairl_ray.methods import Method
from rairl_ray.networks.distributions import STD_RANGE
from rairl_ray.networks.features import Features
from rairl_ray.networks.policy import PackPolicy
from rairl_ray.networks.standardizer import blocks
from rairl_ray.rollout.sampler import Rollout
from rairl_ray.settings import ActorOptions, PolicyOptions, RunOptions, Settings
from rairl_ray.spaces import Spaces
from rairl_ray.steps.cloning import clone_demos
from rairl_ray.steps.setup import Setup
from rairl_ray.transitions import Transitions


class Pack(Learner):
    def __init__(
        self,
        method: Method,
        members: Sequence[Settings],
        spaces: Spaces,
        features: Features,
        demos: Demonstrations | None,
        has_simulator: bool = True,
    ) -> None:
        self.members, self.spaces, self.features = members, spaces, features
        self._sparse = by_member([member[PolicyOptions].sparse for member in members], torch.bool)
        inputs = features.in_place_of(spaces)
        table = self._tabulate(demos, inputs, choose_device(members[0][RunOptions].num_gpus))
        self._setup = partial(Setup, members, inputs, features, table.columns, has_simulator)
        super().__init__(lambda dtype: method.recipe(self._setup(dtype)), members, table)

    def policy(self, name: str = "average_actor") -> PackPolicy:
        """A snapshot of the actor's average, or of "actor.weights" or "clone"."""
        hidden = self.members[0][PolicyOptions].actor_hidden
        # A member that has failed stays in the pack, and must not upset its environments.
        snapshot = self.features.fold(self.state[name].cpu(), hidden[0]).nan_to_num(0, 0, 0)
        return PackPolicy(self.spaces, hidden, self.features.standardizer, snapshot, self._sparse)

    def explorer(self) -> PackPolicy:
        """The actor as it samples."""
        options, (lowest, highest) = self.members[0][ActorOptions], STD_RANGE
        return replace(
            self.policy("actor.weights"),
            std_range=(max(lowest, options.exploration_std), highest),
            noise_correlation=options.exploration_correlation,
        )

    def clone_demos(self, adopt: bool) -> PackPolicy:
        """With `adopt`, learning starts from the clone."""
        self.state["clone"].copy_(clone_demos(self._setup(torch.float32)))
        for part in self.recipe.parts if adopt else ():
            part.start_from_clone(self.state)
        return self.policy("clone")

    def observe(self, rollout: Rollout) -> None:
        """Store it, with the rewards that it has."""
        checked = {"an observation": np.append(*rollout[:2], axis=-1), "a reward": rollout.rewards}
        for name, values in checked.items():
            for member in np.flatnonzero(~np.isfinite(values).all((1, 2, 3))):
                self.failures.setdefault(int(member), f"the environment gave {name} of NaN or inf")
        members, _, envs, _ = rollout.starts.shape
        columns = (column.reshape(members, -1, column.shape[-1]) for column in rollout[:5])
        starts = torch.from_numpy(rollout.starts.reshape(members, -1))
        self.replay.add(self.transitions(*columns), starts, stride=envs)

    def _tabulate(
        self, demos: Demonstrations | None, inputs: Spaces, device: torch.device
    ) -> Replay:
        rows = len(demos.actions) if demos else 0
        table = Replay(1, Transitions.widths(inputs), rows, device)
        if demos:
            table.reserve(rows)
            terminated = demos.terminated.astype(np.float32)[:, None]
            codes, rewards = self.spaces.encode(demos.actions), np.zeros_like(terminated)
            columns = (demos.observations, demos.next_observations, codes, rewards, terminated)
            starts = torch.from_numpy(np.diff(demos.episode, prepend=-1) != 0)
            for block in blocks(codes):
                part = self.transitions(*(column[None, block] for column in columns))
                table.add(part, starts[None, block], stride=1)
        return table

    def transitions(self, *raw: np.ndarray) -> Transitions:
        """From columns with raw observations."""
        return Transitions._make(map(torch.from_numpy, raw)).observed(self.features)
