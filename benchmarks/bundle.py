"""Rebuild a bundled expert and its demonstrations.

python benchmarks/bundle.py RUN_OR_CHECKPOINT    a policy trained with tune_configs/experts.yaml
python benchmarks/bundle.py rairl/BermudaWorld-v0    an environment with an analytic expert
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch

import rairl_ray.bundled
from rairl_ray.demos.write import write_episodes
from rairl_ray.envs.facts import EnvFacts
from rairl_ray.envs.make import make_env
from rairl_ray.experiments.playback import Playback
from rairl_ray.files import write_json
from rairl_ray.networks.policy import PackPolicy
from rairl_ray.networks.standardizer import Standardizer
from rairl_ray.rollout.player import Player, sampling_from
from rairl_ray.spaces import Spaces
from rairl_ray.storage.models import write_policy
from rairl_ray.streams import Stream

BUNDLED = Path(rairl_ray.bundled.__file__).parent
EXPERT_STD = 0.1
EPISODES = 5
# Pendulum's return depends on where it starts, so five episodes would misjudge the expert.
MORE_EPISODES = {"Pendulum-v1": 25, "rairl/BermudaWorld-v0": 100, "rairl/Maze-v0": 10}
BANDIT_EPISODES = 10_000


def widened(policy: PackPolicy, spaces: Spaces) -> PackPolicy:
    """The same policy, ignoring the last observation columns if it was trained without them."""
    width, missing = policy.hidden[0], spaces.observation_size - policy.spaces.observation_size
    first, rest = policy.weights.tensor_split([policy.spaces.observation_size * width], -1)
    weights = torch.cat([first, torch.zeros(1, missing * width), rest], -1)
    identity = Standardizer.identity(spaces.observation_size)
    return PackPolicy(spaces, policy.hidden, identity, weights, policy.sparse)


def bundle_trained(path: str) -> None:
    trained = Playback(path, None, None, seed=0)
    env = trained.info["env"]
    policy = widened(trained.policy.pack, EnvFacts.of(env).spaces)
    std = None if policy.spaces.discrete else EXPERT_STD
    if std:
        policy.actor.set_std(policy.weights, std)
    write_policy(BUNDLED / env, policy)
    write_json(BUNDLED / env / "task.json", {"algo": "RAC", "env": env, "env_config": {}})
    playback = Playback(str(BUNDLED / env), None, None, seed=0)
    played = playback.record(MORE_EPISODES.get(env, EPISODES), BUNDLED / env / "demos.npz", std)
    print(env, playback.summarize(played))


def bundle_analytic(env: str) -> None:
    player = Player(partial(make_env, env), [0], Stream.RECORDING)
    task = player.env.unwrapped

    def scripted(observations: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return player.spaces.encode(np.apply_along_axis(task.expert_action, -1, observations))

    expert = sampling_from(task.expert_probabilities) if player.spaces.discrete else scripted
    played = player.play(expert, MORE_EPISODES.get(env, BANDIT_EPISODES), keep_observations=True)
    write_episodes(BUNDLED / env.replace("/", "-") / "demos.npz", list(played), env)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        (bundle_analytic if name.startswith("rairl/") else bundle_trained)(name)
