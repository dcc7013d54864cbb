# How the bundled experts were trained. benchmarks/bundle.py turns a run into a bundled set.
halfcheetah-expert:
  run: RAC
  env: HalfCheetah-v5
  stop: {num_env_steps_sampled_lifetime: 300000}
  config:
    <<: &locomotion
      actor_hidden: [256, 256]
      critic_hidden: [256, 256]
      initial_std: 1
      num_envs_per_env_runner: 5
      num_steps_sampled_before_learning_starts: 5000
      updates_per_step: 0.5
      evaluation_interval: 10
    actor_lr: 1e-3

hopper-expert:
  run: RAC
  env: Hopper-v5
  stop: {eval_return: 3100, num_env_steps_sampled_lifetime: 600000}
  config: *locomotion

walker2d-expert:
  run: RAC
  env: Walker2d-v5
  stop: {eval_return: 3300, num_env_steps_sampled_lifetime: 900000}
  config: {<<: *locomotion, updates_per_step: 0.33}

ant-expert:
  run: RAC
  env: Ant-v5
  stop: {eval_return: 3600, num_env_steps_sampled_lifetime: 700000}
  config:
    <<: *locomotion
    num_envs_per_env_runner: 10
    updates_per_step: 0.33
    reg_weight: 0.02
    initial_std: 0.4
    lr_decay_steps: 700000
    evaluation_interval: 20
    # Contact forces slow learning down. The bundled policy gets them, with weights of zero.
    env_config: {include_cfrc_ext_in_observation: false}

pendulum-expert:
  run: RAC
  env: Pendulum-v1
  stop: {num_env_steps_sampled_lifetime: 20000}
  config: {actor_hidden: [256, 256], critic_hidden: [256, 256], initial_std: 1, actor_lr: 1e-3}

classic-control-experts:
  run: RAC
  env: {grid_search: [CartPole-v1, Acrobot-v1]}
  stop: {num_env_steps_sampled_lifetime: 40000}
  config: {reg_weight: 0.05, lr_decay_steps: 40000, evaluation_interval: 5}
