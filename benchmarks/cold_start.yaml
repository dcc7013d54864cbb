# Learning with no cloning. Put the CS285 files that docs/benchmarks.md names in benchmarks/demos/cs285.
#   rairl sweep benchmarks/cold_start.yaml
classic-control:
  run: {grid_search: [SQIL, IQLearn]}
  env: {grid_search: [CartPole-v1, Pendulum-v1]}
  stop: {env_steps: 12000}
  config: &cold
    seed: {grid_search: [700, 701, 702]}
    warm_start: false

halfcheetah:
  run: {grid_search: [RAIRL, IQLearn]}
  env: HalfCheetah-v4
  stop: {env_steps: 12000}
  config: &cs285 {<<: *cold, demos: "demos/cs285/{env}.npz"}

hopper:
  run: IQLearn
  env: Hopper-v4
  stop: {env_steps: 30000}
  config: {<<: *cs285, evaluation_interval: 5}
