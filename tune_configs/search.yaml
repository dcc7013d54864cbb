# A random search that drops weak runs early. Add `search_alg: optuna` for an adaptive one.
# It ranks by the environment's reward, so report the winner on fresh seeds.
search:
  run: RAIRL
  env: Hopper-v5
  stop: {num_env_steps_sampled_lifetime: 40000}
  num_samples: 16
  scheduler: ASHA
  scheduler_config: {max_t: 40, grace_period: 10, reduction_factor: 2}
  config:
    demo_subsample: 20
    q: {uniform: [1, 2]}
    reg_weight: {loguniform: [3e-3, 1e-1]}
    gradient_penalty: {choice: [0.1, 0.3, 1]}
