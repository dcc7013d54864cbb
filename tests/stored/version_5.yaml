# Wrote version_5/, which stays as it is so that every later release is tested against it.
version_5:
  env: Pendulum-v1
  stop: {env_steps: 100}
  config:
    demo_subsample: 100
    q: 2
    actor_hidden: [4]
    critic_hidden: [4]
    reward_hidden: [4]
    train_batch_size: 8
    cloning_steps: 300
    num_steps_sampled_before_learning_starts: 50
    min_sample_timesteps_per_iteration: 100
    evaluation_duration: 1
  checkpoint_config: {num_to_keep: 1}
