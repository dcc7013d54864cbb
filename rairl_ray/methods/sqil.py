"""Soft Q imitation learning (Reddy et al. 2020)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rairl_ray import steps
from rairl_ray.methods.base import Method
from rairl_ray.methods.defaults import IMITATION, IMITATION_RULES, always

if TYPE_CHECKING:
    from rairl_ray.engine.update import Recipe, Update


class SQIL(Method):
    """Reinforcement learning with a reward of 1 for demonstrated steps, and 0 for the agent's."""

    name = "SQIL"
    groups = IMITATION
    rules = (*IMITATION_RULES, (always, {"demo_fraction": 0.5}))

    def recipe(self, setup: steps.Setup) -> Recipe:
        warm = steps.WarmStart(setup)
        agent = warm.agent()
        learn = [label_rows, agent.update_critics, warm.pace_actor, agent.update_actor]
        return setup.recipe(parts=[agent, warm], steps={"actor_critic": learn})


def label_rows(update: Update) -> None:
    """r = 1 on demonstrated rows, and for ever after a demonstrated termination.

    Were that worth 0, an expert who reaches a goal would teach the agent to put it off.
    """
    window, gamma = update.window, update.hp.gamma
    steps_paid = 1 + window.terminated * gamma / (1 - gamma)
    update.window = window._replace(rewards=update.demonstrated * steps_paid)
