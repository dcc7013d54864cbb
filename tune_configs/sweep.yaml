# The default sweep: q x k x four MuJoCo tasks x seeds, from 1 in 20 of the bundled transitions.
sweep:
  run: RAIRL
  env: {grid_search: [Hopper-v5, Walker2d-v5, HalfCheetah-v5, Ant-v5]}
  stop: {num_env_steps_sampled_lifetime: 100000}
  config:
    demos: "{env}"
    demo_subsample: 20
    q: {grid_search: [1, 1.5, 2]}
    k: {grid_search: [0.5, 1, 2]}
    seed: {grid_search: [0, 1, 2]}
    evaluation_interval: 5
