"""`imitation`'s AIRL with its own tuned HalfCheetah settings, until it reaches a return.

    python airl.py DEMOS.npz TARGET_RETURN SEED

Prints the CPU-seconds that took, without those of its evaluations.
"""

import json
import sys
import time
from pathlib import Path

import imitation
import numpy as np
from imitation.algorithms.adversarial.airl import AIRL
from imitation.data.types import Transitions
from imitation.policies.base import FeedForward32Policy, NormalizeFeaturesExtractor
from imitation.rewards.reward_nets import BasicShapedRewardNet, NormalizedRewardNet
from imitation.util import logger
from imitation.util.networks import RunningNorm
from imitation.util.util import make_vec_env
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

ENV, ENVS, ROUNDS_BETWEEN_EVALUATIONS, MAX_SECONDS = "HalfCheetah-v4", 8, 2, 1200
TUNED = "scripts/config/tuned_hps/airl_seals_half_cheetah_best_hp_eval.json"


def main(path, target, seed):
    tuned = json.loads((Path(imitation.__file__).parent / TUNED).read_text())
    data, rng = np.load(path), np.random.default_rng(seed)
    rows = len(data["actions"])
    demos = Transitions(
        obs=data["observations"],
        acts=data["actions"].clip(-1, 1),
        next_obs=data["next_observations"],
        dones=data["dones"].astype(bool),
        infos=np.array([{}] * rows),
    )
    envs, test_envs = (make_vec_env(ENV, rng=rng, n_envs=count) for count in (ENVS, 10))
    agent = PPO(
        FeedForward32Policy,
        envs,
        n_steps=tuned["rl"]["batch_size"] // ENVS,
        policy_kwargs={"features_extractor_class": NormalizeFeaturesExtractor},
        seed=seed,
        **tuned["rl"]["rl_kwargs"],
    )
    spaces = envs.observation_space, envs.action_space
    reward = BasicShapedRewardNet(*spaces, normalize_input_layer=RunningNorm)
    trainer = AIRL(
        demonstrations=demos,
        venv=envs,
        gen_algo=agent,
        reward_net=NormalizedRewardNet(reward, RunningNorm),
        custom_logger=logger.configure(format_strs=[]),
        **tuned["algorithm_kwargs"] | {"demo_batch_size": rows},
    )
    returns, evaluating = [], 0.0
    while len(returns) < 3 or np.mean(returns[-3:]) < target:
        if time.process_time() > MAX_SECONDS:
            sys.exit(f"It did not get there in {MAX_SECONDS} CPU-seconds.")
        trainer.train(ROUNDS_BETWEEN_EVALUATIONS * trainer.gen_train_timesteps)
        started = time.process_time()
        returns.append(evaluate_policy(agent, test_envs, n_eval_episodes=10)[0])
        evaluating += time.process_time() - started
    print(agent.num_timesteps, time.process_time() - evaluating)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]))
