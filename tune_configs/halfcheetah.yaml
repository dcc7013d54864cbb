# Learns to run from five bundled episodes, with no cloning: all that it reaches is IRL's doing.
halfcheetah:
  run: RAIRL
  env: HalfCheetah-v5
  stop: {num_env_steps_sampled_lifetime: 40000}
  config:
    demos: HalfCheetah-v5
    q: 2
    warm_start: false
    evaluation_interval: 4
