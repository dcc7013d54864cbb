"""Regularized adversarial inverse RL (Jeon et al. 2021)."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import AfterValidator

from rairl_ray import rewards, steps
from rairl_ray.methods.base import Method, Rule
from rairl_ray.methods.defaults import (
    IMITATION,
    IMITATION_RULES,
    continuous,
    discrete,
    warm_discrete,
)
from rairl_ray.options import PER_MEMBER, Options, Positive, Weight
from rairl_ray.rewards.task.options import TaskRewardOptions
from rairl_ray.settings import DiscriminatorOptions, ImitationOptions, Settings

if TYPE_CHECKING:
    from rairl_ray.demos import Demonstrations
    from rairl_ray.engine.update import Recipe
    from rairl_ray.spaces import Spaces


def _own_model(name: str) -> str:
    if name not in ("nsm", "dbm"):
        raise ValueError("Input should be nsm or dbm")
    return name


class RewardModelOptions(Options):
    reward_model: Annotated[str, AfterValidator(_own_model)] = "nsm"
    density_weight: Annotated[Weight, PER_MEMBER] = 1.0
    density_min_std: Positive = 0.1


class Adversarial(Method):
    """Repeat: a logistic step on r, then a regularized actor-critic step on r."""

    rules: ClassVar[Sequence[Rule]] = (
        *IMITATION_RULES,
        (discrete, {"reward_hidden": (64, 64), "fresh_negatives": True}),
        (continuous, {"n_step": 3, "reward_lr": 1e-3, "gradient_penalty": 5.0}),
        (warm_discrete, {"n_step": 3, "reward_lr": 1e-3, "gradient_penalty": 1.0}),
    )

    @abstractmethod
    def reward_model(self, settings: Settings) -> str:
        """One of those in `networks/reward_models.py`."""

    def recipe(self, setup: steps.Setup) -> Recipe:
        warm = steps.WarmStart(setup)
        agent = warm.agent()
        discriminator = steps.Discriminator(agent, self.reward_model(setup.settings))
        options = setup.settings[DiscriminatorOptions]
        falls_back = options.clone_fallback and setup.settings[ImitationOptions].warm_start
        return setup.recipe(
            parts=[agent, warm, discriminator],
            steps={
                "discriminator": [discriminator.update_reward],
                "actor_critic": [
                    discriminator.relabel,
                    agent.update_critics,
                    warm.pace_actor,
                    agent.update_actor,
                ],
            },
            demos_in_critic=options.demos_in_critic,
            judge=discriminator.judge if falls_back else None,
        )

    def own_rewards(self, trained: rewards.Trained) -> Sequence[rewards.Reward]:
        model = self.reward_model(trained.members[0])
        return rewards.DiscriminatorReward.of_members(trained, model)


class RAIRL(Adversarial):
    """A policy π and a reward r from demonstrations, by the discriminator D = σ(r − t(·; π))."""

    name = "RAIRL"
    groups = (*IMITATION, DiscriminatorOptions, RewardModelOptions, TaskRewardOptions)

    def reward_model(self, settings: Settings) -> str:
        return settings[RewardModelOptions].reward_model

    def reusable_rewards(self, trained: rewards.Trained) -> Sequence[rewards.Reward]:
        return rewards.TaskReward.of_members(trained)

    def check_problem(self, settings: Settings, spaces: Spaces, demos: Demonstrations) -> None:
        settings[TaskRewardOptions].check(spaces, demos)
