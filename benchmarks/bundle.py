"""Rebuild a bundled expert and its demonstrations.

python benchmarks/bundle.py RUN_OR_CHECKPOINT    a policy trained with tune_configs/experts.yaml
python benchmarks/bundle.py rairl/BermudaWorld-v0    an environment with an analytic expert
"""

import sys
from functools import partial
from pathlib import Path

import rairl_ray.bundled
from rairl_ray.demos.write import write_episodes
from rairl_ray.envs.make import make_env
from rairl_ray.experiments.playback import Playback
from rairl_ray.learning.player import Player, sampling_from
from rairl_ray.learning.streams import Stream
from rairl_ray.storage.files import write_json
from rairl_ray.storage.models import write_policy

BUNDLED = Path(rairl_ray.bundled.__file__).parent
EXPERT_STD = 0.1
EPISODES = 5
# Pendulum's return depends on where it starts, so five episodes would misjudge the expert.
MORE_EPISODES = {"Pendulum-v1": 25, "rairl/BermudaWorld-v0": 100}
BANDIT_EPISODES = 10_000


def bundle_trained(path: str) -> None:
    playback = Playback(path, None, None, seed=0)
    env, policy = playback.info["env"], playback.policy.pack
    std = None if policy.spaces.discrete else EXPERT_STD
    if std:
        policy.actor.set_std(policy.weights, std)
    write_policy(BUNDLED / env, policy)
    write_json(BUNDLED / env / "task.json", {"algo": "RAC", "env": env, "env_config": {}})
    played = playback.record(MORE_EPISODES.get(env, EPISODES), BUNDLED / env / "demos.npz", std)
    print(env, playback.summarize(played))


def bundle_analytic(env: str) -> None:
    player = Player(partial(make_env, env), [0], Stream.RECORDING)
    expert = sampling_from(player.env.unwrapped.expert_probabilities)
    played = player.play(expert, MORE_EPISODES.get(env, BANDIT_EPISODES), keep_observations=True)
    write_episodes(BUNDLED / env.replace("/", "-") / "demos.npz", list(played), env)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        (bundle_analytic if name.startswith("rairl/") else bundle_trained)(name)
