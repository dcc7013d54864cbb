"""Inverse soft Q-learning (Garg et al. 2021), under any regularizer.

Any Q implies the reward r = Q(s, a) − γ V(s'), with V(s) = E Q(s, a) − Ω(π(·|s)). So the critics
alone can play the part of a reward and its discriminator.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated

from rairl_ray import rewards, steps
from rairl_ray.methods.base import Method, Task
from rairl_ray.methods.defaults import IMITATION, IMITATION_RULES, always
from rairl_ray.options import PER_MEMBER, Options, Positive
from rairl_ray.settings import SpaceOptions

if TYPE_CHECKING:
    from torch import Tensor

    from rairl_ray.engine.update import Recipe, Step, Update


class IQOptions(Options):
    reward_penalty: Annotated[Positive, PER_MEMBER] = 0.5


def _offline(task: Task) -> bool:
    return not task.has_simulator


class IQLearn(Method):
    """A policy and a reward from the critics alone, with or without a simulator."""

    name = "IQLearn"
    groups = (*IMITATION, SpaceOptions, IQOptions)
    rules = (
        *IMITATION_RULES,
        (always, {"demo_fraction": 0.5}),
        (_offline, {"num_steps_sampled_before_learning_starts": 0}),
    )

    def recipe(self, setup: steps.Setup) -> Recipe:
        warm = steps.WarmStart(setup)
        agent = warm.agent()
        learn: list[Step] = [
            value_terminations,
            partial(update_critics, agent),
            warm.pace_actor,
            agent.update_actor,
        ]
        return setup.recipe(parts=[agent, warm], steps={"actor_critic": learn})

    def own_rewards(self, trained: rewards.Trained) -> Sequence[rewards.Reward]:
        return rewards.ImplicitReward.of_members(trained)


def value_terminations(update: Update) -> None:
    """After a termination, each side earns for ever the r that the loss gives its own rows.

    Were that worth 0, the agent would end its episodes to escape their negative rewards.
    """
    window, side, hp = update.window, update.demonstrated, update.hp
    absorbing = (side / side.mean() - 1) / (2 * hp.reward_penalty)
    value = window.terminated * absorbing / (1 - hp.gamma)
    update.window = window._replace(rewards=hp.gamma * value)


def update_critics(agent: steps.ActorCritic, update: Update) -> None:
    # With no other reward in the window, the target is γ V(s').
    batch, future = agent.target(update)
    # The loss pushes V below what r explains, and the agent's own endings must be no way out.
    escapes = batch.terminated * (1 - update.demonstrated[: future.shape[1]])
    future = future.lerp(future.amin(1, keepdim=True), escapes)
    q = agent.q_values(update, batch.observations, agent.taken(batch))
    value = agent.state_values(update)
    loss = iq_loss(q - future, value - future, agent.setup.demo_rows, update.hp.reward_penalty)
    update.metrics["reward_mean"] = agent.mean(q[0] - future)
    agent.descend_critics(update, loss.sum(0), q)


def iq_loss(reward: Tensor, value_drop: Tensor, demo_rows: int, penalty: Tensor) -> Tensor:
    """−E_expert r + E (V(s) − γ V(s')) + penalty · E r², over the axis of rows.

    The middle term is the agent's own return, from any stream of transitions. The last one makes
    the distance between the two sides a χ² divergence, and bounds r.
    """
    expert = reward[..., :demo_rows, :].mean(-2, keepdim=True)
    return (value_drop + penalty * reward.square()).mean(-2, keepdim=True) - expert
