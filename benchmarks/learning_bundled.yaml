# The learning figures on the bundled demonstrations, with no cloning.
#   rairl sweep benchmarks/learning_bundled.yaml
classic-control:
  env: {grid_search: [CartPole-v1, Acrobot-v1]}
  stop: {env_steps: 12000}
  config: &cold
    seed: {grid_search: [400, 401, 402]}
    warm_start: false

pendulum:
  run: {grid_search: [RAIRL, AIRL, GAIL]}
  env: Pendulum-v1
  stop: {env_steps: 8000}
  config: *cold
