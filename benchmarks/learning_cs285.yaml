# The learning figures on the CS285 demonstrations. docs/benchmarks.md says where to get them.
#   rairl sweep benchmarks/learning_cs285.yaml --config '{"demos": "FOLDER/{env}.npz"}'
halfcheetah-cold:
  env: HalfCheetah-v4
  stop: {env_steps: 20000}
  config: &cold
    demos: "{env}.npz"
    seed: &seeds {grid_search: [100, 101, 102]}
    q: {grid_search: [1, 2]}
    warm_start: false

hopper-scarce:
  env: Hopper-v4
  stop: {env_steps: 36000}
  config: {demos: "{env}.npz", seed: *seeds, demo_subsample: 20}

halfcheetah-dbm:
  env: HalfCheetah-v4
  stop: {env_steps: 20000}
  config: &dbm
    <<: *cold
    reward_model: dbm
    actor_hidden: [128, 128]
    critic_hidden: [128, 128]

hopper-dbm:
  env: Hopper-v4
  stop: {env_steps: 90000}
  config: {<<: *dbm, evaluation_interval: 3}
