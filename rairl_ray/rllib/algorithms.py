"""RAIRL, the actor-critic inside it, and the baselines."""

from collections.abc import Sequence
from typing import Any, ClassVar

from ray import tune

from rairl_ray.envs.make import env_name
from rairl_ray.files import plain
from rairl_ray.learning.evaluation import Row
from rairl_ray.learning.reusable_reward import ReusableReward, reusable_rewards
from rairl_ray.rllib.checkpointing import CheckpointedAlgorithm
from rairl_ray.rllib.config import PackConfig
from rairl_ray.settings import METHODS, RAIRL_REWARD_MODELS
from rairl_ray.storage.models import load_reward
from rairl_ray.storage.reward_task import read_reward_info


class _NamedConfig(PackConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or ALGORITHMS[self.method.name])


class RAIRLConfig(_NamedConfig):
    method = METHODS["RAIRL"]


class AIRLConfig(_NamedConfig):
    method = METHODS["AIRL"]


class GAILConfig(_NamedConfig):
    method = METHODS["GAIL"]


class RACConfig(_NamedConfig):
    method = METHODS["RAC"]


class BCConfig(_NamedConfig):
    method = METHODS["BC"]


class RAIRL(CheckpointedAlgorithm):
    """Regularized adversarial inverse RL: a policy and a reward from demonstrations."""

    config_class: ClassVar[type[PackConfig]] = RAIRLConfig

    def training_step(self) -> None:
        """Sample in parallel, then make a discriminator and an actor-critic update per step."""
        self.learn(self.sample())

    def reusable_rewards(self) -> Sequence[ReusableReward | None]:
        # The baselines keep their own rewards, which is what they are compared by.
        if self.settings.reward_model not in RAIRL_REWARD_MODELS:
            return super().reusable_rewards()
        assert self.demos
        policy, player = self.pack.average_policy(), self.evaluator.player
        return reusable_rewards(policy, self.pack.members, self.demos, player, self.env_steps)


class AIRL(RAIRL):
    """RAIRL with the reward g(s, a) + γ h(s') − h(s)."""

    config_class = AIRLConfig


class GAIL(RAIRL):
    """RAIRL with a plain classifier D, and the reward −log(1 − D)."""

    config_class = GAILConfig


class RAC(CheckpointedAlgorithm):
    """Regularized actor-critic, on the environment's reward or on a saved one."""

    config_class = RACConfig

    def setup(self, config: Any) -> None:
        super().setup(config)
        self._reward = load_reward(self.settings.reward) if self.settings.reward else None
        if self._reward:
            self._reward.spaces.check_same(self.pack.spaces, "reward")
            if self.settings.standardize_observations:
                self.pack.standardizer = self._reward.standardizer

    def measure_baselines(self) -> list[Row]:
        """On the task that its reward is from, an agent is scored as that reward's run was."""
        path = self.settings.reward
        task = read_reward_info(path).get("task", {}) if path else {}
        here = plain([env_name(self.config.env), self.config.env_config])
        if task.get("baselines") and [task["env"], task["env_config"]] == here:
            return [task["baselines"]] * len(self.pack.members)
        return super().measure_baselines()

    def training_step(self) -> None:
        rollouts = self.sample()
        if reward := self._reward:
            rollouts = [r._replace(rewards=reward.of_codes(*r[:3], r.terminated)) for r in rollouts]
        self.learn(rollouts)


class BC(CheckpointedAlgorithm):
    """Behavioural cloning. It takes no steps, and is done after one iteration."""

    config_class = BCConfig

    def training_step(self) -> None:
        """`prepare` has cloned already, as it does for every imitation run."""

    def step(self) -> dict[str, Any]:
        return super().step() | {"done": True}


ALGORITHMS: dict[str, type[CheckpointedAlgorithm]] = {
    kind.__name__: kind for kind in (RAIRL, AIRL, GAIL, RAC, BC)
}
for _name, _kind in ALGORITHMS.items():
    tune.register_trainable(_name, _kind)
