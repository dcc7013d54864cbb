# The learning figures on the CS285 demonstrations. docs/benchmarks.md says where to get them.
#   rairl sweep benchmarks/learning_cs285.yaml --config '{"demos": "FOLDER/{env}.npz"}'
all-data:
  env: {grid_search: [Hopper-v4, Walker2d-v4, HalfCheetah-v4, Ant-v4]}
  stop: {env_steps: 30000}
  config:
    demos: "{env}.npz"
    seed: {grid_search: [600, 601, 602]}
    evaluation_interval: 5
    # With 10, noise alone would put the worst of five evaluations about 0.1 below cloning.
    evaluation_duration: 32
  variants:
    - {run: RAIRL, config: {q: {grid_search: [1, 1.5, 2]}}}
    - {run: AIRL}
    - {run: GAIL}

# 100 transitions.
scarce:
  env: {grid_search: [Hopper-v4, HalfCheetah-v4]}
  stop: {env_steps: 40000}
  config: &scarce
    demos: "{env}.npz"
    seed: {grid_search: [500, 501, 502]}
    q: {grid_search: [1, 2]}
    demo_subsample: 20

scarce-ant:
  env: Ant-v4
  stop: {env_steps: 80000}
  config: {<<: *scarce, evaluation_interval: 4}

scarce-walker2d:
  env: Walker2d-v4
  stop: {env_steps: 120000}
  config: {<<: *scarce, evaluation_interval: 4}

cold-dbm:
  env: HalfCheetah-v4
  stop: {env_steps: 20000}
  config:
    demos: "{env}.npz"
    seed: {grid_search: [400, 401, 402]}
    q: {grid_search: [1, 2]}
    warm_start: false
    reward_model: dbm
