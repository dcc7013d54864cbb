# The quickest real run: a swing-up from bundled demonstrations, with no cloning.
pendulum:
  run: RAIRL
  env: Pendulum-v1
  stop: {num_env_steps_sampled_lifetime: 12000}
  config:
    demos: Pendulum-v1
    warm_start: false
    actor_hidden: [64, 64]
    critic_hidden: [64, 64]
    actor_lr: 1e-3
