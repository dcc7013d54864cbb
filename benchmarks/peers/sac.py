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
    from ray.rllib.algorithms.sac.sac_catalog import SACCatalog
    from ray.rllib.core.rl_module.rl_module import RLModuleSpec
    from torch import cat, nn

    class PlainCritic(nn.Sequential):
        def forward(self, batch):
            return {"encoder_out": super().forward(cat([batch["obs"], batch["actions"]], -1))}

    class PlainCatalog(SACCatalog):
        """RLlib's own critics are several times larger than 256x256, and so slower."""

        def build_qf_encoder(self, framework):
            inputs = self.observation_space.shape[0] + self.action_space.shape[0]
            first, second = nn.Linear(inputs, HIDDEN[0]), nn.Linear(*HIDDEN)
            return PlainCritic(first, nn.ReLU(), second, nn.ReLU())

    ray.init(num_cpus=1, include_dashboard=False)
    config = SACConfig().environment(ENV).env_runners(num_env_runners=0)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=50)
    config.training(
        train_batch_size_per_learner=BATCH,
        num_steps_sampled_before_learning_starts=WARM_UP,
        replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": 100_000},
    )
    config.rl_module(
        rl_module_spec=RLModuleSpec(catalog_class=PlainCatalog),
        model_config={"fcnet_hiddens": HIDDEN, "head_fcnet_hiddens": []},
    )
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
