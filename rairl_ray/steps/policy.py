"""The actor's weights, which every method has."""

import torch
from torch import Tensor

from rairl_ray.engine.update import Part, State, Update
from rairl_ray.hyperparameters import by_member
from rairl_ray.networks.actor import Actor
from rairl_ray.networks.distributions import Distribution
from rairl_ray.settings import ActorOptions, PolicyOptions
from rairl_ray.steps.setup import Setup
from rairl_ray.streams import Stream


class PolicyWeights(Part):
    """`actor.weights` sample and learn. `average_actor` is the run's result."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.actor = Actor(setup.spaces, setup.settings[PolicyOptions].actor_hidden, setup.dtype)
        self.sparse = by_member([m[PolicyOptions].sparse for m in setup.members], torch.bool)

    def initial_weights(self) -> Tensor:
        stds = (member[PolicyOptions].initial_std for member in self.setup.members)
        rngs = self.setup.generators(Stream.ACTOR)
        return torch.stack(list(map(self.actor.initial_weights, rngs, stds)))

    def initial_state(self, state: State) -> State:
        return dict.fromkeys(("actor.weights", "average_actor"), self.initial_weights())

    def inputs(self) -> State:
        return {"sparse": self.sparse}

    def start_from_clone(self, state: State) -> None:
        state["actor.weights"].copy_(state["clone"])
        state["average_actor"].copy_(state["clone"])

    def after_updates(self, state: State, made: int, total: int) -> None:
        # A young run changes fast, and its average must not lag behind.
        horizon = min(self.setup.settings[ActorOptions].policy_average, total / 5)
        state["average_actor"].lerp_(state["actor.weights"], made / max(made, horizon))

    def on_batch(self, update: Update) -> Distribution:
        """π(·|s) for the update's batch, with gradients."""
        observations, sparse = update.batch.observations, update.hp.sparse
        return update.shared("actor", lambda weights: self.actor(weights, observations, sparse))
