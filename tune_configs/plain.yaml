# RAIRL with every departure from the paper's algorithm turned off. See docs/method.md.
plain:
  run: RAIRL
  env: Pendulum-v1
  stop: {num_env_steps_sampled_lifetime: 50000}
  config:
    warm_start: false
    demos_in_critic: false
    demo_fraction: 0.5
    absorbing_state: false
    fresh_negatives: false
    gradient_penalty: 0
    reward_sharpness: 0
    saturation_penalty: 0
    density_weight: 0
    density_min_std: 0.05
    critic_layer_norm: false
    standardize_observations: false
    reference_std: 0.3989422804014327 # 1 / sqrt(2 pi), the textbook form
    n_step: 1
    policy_average: 0
    t_clip: 1e30
    value_clip: 1e30
    grad_clip: 1e30
    rollout_fragment_length: 1
    fast_path: false
