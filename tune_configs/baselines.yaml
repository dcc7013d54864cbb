# RAIRL beside AIRL and GAIL. Every run also reports what cloning alone reaches.
baselines:
  env: Pendulum-v1
  stop: {num_env_steps_sampled_lifetime: 20000}
  num_samples: 3 # seeds 0, 1 and 2
  config:
    warm_start: false
  variants:
    - {run: RAIRL, config: {q: {grid_search: [1, 2]}}}
    - {run: AIRL}
    - {run: GAIL}
