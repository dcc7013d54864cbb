"""Making environments, and the small tasks with known experts. Importing this registers them."""

import gymnasium as gym

gym.register("rairl/DenseBandit-v0", "rairl_ray.envs.bandit:Bandit", kwargs={"expert": "dense"})
gym.register("rairl/SparseBandit-v0", "rairl_ray.envs.bandit:Bandit", kwargs={"expert": "sparse"})
gym.register("rairl/BermudaWorld-v0", "rairl_ray.envs.bermuda:BermudaWorld", max_episode_steps=100)
gym.register("rairl/RandomMdp-v0", "rairl_ray.envs.finite:RandomMdp", max_episode_steps=50)
gym.register("rairl/Maze-v0", "rairl_ray.envs.maze:Maze", max_episode_steps=100)
gym.register(
    "rairl/DisabledAnt-v0", "rairl_ray.envs.disabled_ant:DisabledAnt", max_episode_steps=1000
)
