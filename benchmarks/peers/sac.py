"""A peer's SAC on HalfCheetah at 256x256, batch 256 and one update a step.

    python sac.py rllib|sb3|sbx SECONDS

Prints updates per CPU-second, after a warm-up that takes in all start-up and compiling.
"""

import sys
import time

ENV, HIDDEN, BATCH, WARM_UP = "HalfCheetah-v5", [256, 256], 256, 1000


def rllib():
    import ray
    from ray.rllib.algorithms.sac import SACConfig

    ray.init(num_cpus=1, include_dashboard=False)
    config = SACConfig().environment(ENV).env_runners(num_env_runners=0)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=50)
    config.training(
        train_batch_size_per_learner=BATCH,
        num_steps_sampled_before_learning_starts=WARM_UP,
        replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": 100_000},
    )
    # Its critics read their sizes from a key of their own.
    config.rl_module(model_config={"fcnet_hiddens": HIDDEN, "head_fcnet_hiddens": []})
    algorithm = config.build_algo()
    return lambda: algorithm.train()["num_env_steps_sampled_lifetime"]


def stable_baselines(kind):
    model = kind(
        "MlpPolicy",
        ENV,
        batch_size=BATCH,
        learning_starts=WARM_UP,
        buffer_size=100_000,
        train_freq=64,
        gradient_steps=64,
        policy_kwargs={"net_arch": HIDDEN},
    )
    return lambda: model.learn(128, reset_num_timesteps=False).num_timesteps


def main(peer, seconds):
    if peer == "rllib":
        advance = rllib()
    else:
        advance = stable_baselines(__import__({"sb3": "stable_baselines3"}.get(peer, peer)).SAC)
    while (first := advance()) < WARM_UP + 200:
        pass
    started = time.process_time()
    while time.process_time() - started < seconds:
        last = advance()
    print((last - first) / (time.process_time() - started))


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
