"""The tables of docs/reward.md: what new agents learn from the rewards of finished runs.

    .ci/offline python benchmarks/rewards.py small OUT
    .ci/offline python benchmarks/rewards.py mujoco OUT RESULTS/all-data [ENV ...]

The first trains its own runs. The second takes those of learning_cs285.yaml with q = 1: every
seed of RAIRL, and the first seed of AIRL and of GAIL. Running either again finishes what is left.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from rairl_ray import load_policy, load_reward, tabular
from rairl_ray.demos.write import write_episodes
from rairl_ray.envs.make import make_env
from rairl_ray.experiments.experiment import make_experiment
from rairl_ray.experiments.launch import Launch, launch
from rairl_ray.regularizers import make_regularizer
from rairl_ray.reproduce import bermuda
from rairl_ray.reward_check.check import Check, check_reward
from rairl_ray.rllib.local_ray import start_ray
from rairl_ray.rollout.player import Player, sampling_from
from rairl_ray.storage.run_folder import RunFolder, find_runs

SEEDS = [400, 401, 402]
BERMUDA, RANDOM_MDP = "rairl/BermudaWorld-v0", "rairl/RandomMdp-v0"
EXACT = ["rairl/DenseBandit-v0", "rairl/SparseBandit-v0", RANDOM_MDP]
# Each new agent's steps, and the changes of dynamics.
AGENTS = {
    "Pendulum-v1": (10_000, [{"g": 15}]),
    "CartPole-v1": (10_000, []),
    BERMUDA: (10_000, []),
    "Hopper-v4": (60_000, []),
    "HalfCheetah-v4": (40_000, [{"motor_scale": 0.7}]),
    "Walker2d-v4": (100_000, []),
    "Ant-v4": (80_000, []),
}


def check(run: RunFolder, out: Path) -> list[dict[str, object]]:
    info = run.info()
    steps, changes = AGENTS[info["env"]]
    folder = out / "checks" / info["run_id"]
    result = check_reward(Check(str(run.path), folder, None, steps, 1, {}, changes))
    facts = {"env": info["env"], "algo": info["algo"], "spearman": result["spearman"]}
    if info["env"] == BERMUDA:
        (agent,) = find_runs(folder)
        paths = bermuda.play(load_policy(agent.path).pack, 0)
        facts["relative_q1"] = bermuda.measure(agent, paths)["relative_q1"]
    return [facts | line | {"change": str(line["change"])} for line in result["dynamics"]]


def exact_distance(run: RunFolder) -> dict[str, object]:
    """The largest total variation, over states, between the expert and the reward's optimum."""
    info, reward = run.info(), load_reward(run.path)
    env, own = make_env(info["env"]).unwrapped, reward.settings
    if info["env"] == RANDOM_MDP:
        states, actions = np.indices(env.expert.shape)
        transitions, expert = env.mdp.transitions, env.expert
    else:
        states, actions = np.zeros((1, 4, 1)), np.arange(4)[None]
        transitions, expert = torch.zeros(1, 4, 1).double(), env.expert_probabilities(states[:, 0])
    # AIRL's reward depends on the next state.
    rewards = sum(
        transitions[..., after] * torch.tensor(reward(states, actions, 0 * states + after, False))
        for after in range(len(transitions))
    )
    if not transitions.any():
        rewards = torch.tensor(reward(states, actions, states, True)).double()
    mdp = tabular.FiniteMdp(transitions, torch.zeros(len(transitions)).double(), own["gamma"])
    omega = make_regularizer(own["regularizer"], own["q"], own["k"] * own["reg_weight"])
    best = tabular.value_iteration(mdp, rewards, omega).policy.numpy()
    distance = np.abs(best - expert).sum(-1).max() / 2
    return {"env": info["env"], "algo": info["algo"], "change": "{}", "total_variation": distance}


def small(out: Path) -> list[dict[str, object]]:
    player = Player(partial(make_env, RANDOM_MDP), [0])
    expert = sampling_from(player.env.unwrapped.expert_probabilities)
    demos = out / "random_mdp.npz"
    if not demos.exists():
        write_episodes(demos, list(player.play(expert, 400, keep_observations=True)), RANDOM_MDP)
    envs = [*EXACT, *list(AGENTS)[:3]]
    entry = {
        "run": {"grid_search": ["RAIRL", "AIRL", "GAIL"]},
        "env": {"grid_search": envs},
        "config": {
            "seed": {"grid_search": SEEDS},
            "demos": {env: str(demos) if env == RANDOM_MDP else env for env in envs},
            "evaluation_interval": 0,
        },
        "stop": {"env_steps": 6000},
        "storage_path": ".",
    }
    (folder,) = launch([make_experiment("teachers", out, entry)], Launch(resume="sweep"))
    exact = [exact_distance(run) for run in folder.runs() if run.info()["env"] in EXACT]
    return exact + checks(folder.runs(), out, list(AGENTS))


def mujoco(out: Path, results: str, *envs: str) -> list[dict[str, object]]:
    return checks(find_runs(results), out, list(envs or AGENTS))


def checks(runs: list[RunFolder], out: Path, envs: list[str]) -> list[dict[str, object]]:
    first_seed = min(run.info()["config"]["seed"] for run in runs)

    def wanted(info: dict) -> bool:
        counted = info["algo"] == "RAIRL" or info["config"]["seed"] == first_seed
        return counted and info["env"] in envs and info["config"]["q"] == 1

    return [line for run in runs[::-1] if wanted(run.info()) for line in check(run, out)]


if __name__ == "__main__":
    start_ray(num_cpus=1)
    part, out = {"small": small, "mujoco": mujoco}[sys.argv[1]], Path(sys.argv[2]).absolute()
    table = pd.DataFrame(part(out, *sys.argv[3:])).set_index(["env", "change", "algo"])
    table = table.astype(float).filter(regex="^(?!.*_return)").round(3).sort_index()
    print(
        table.to_string(),
        "\nMedians:",
        table.groupby(level=[0, 1, 2]).median().to_string(),
        sep="\n",
    )
