"""The tables of docs/reward.md: what a learned reward says, and what new agents learn from it.

    python benchmarks/rewards.py fit OUT Hopper-v4 Ant-v4 --demos 'cs285/{env}.npz'
    python benchmarks/rewards.py teach OUT Hopper-v5 --steps 60000 --rewards RAIRL AIRL true
    python benchmarks/rewards.py exact OUT rairl/DenseBandit-v0 rairl/RandomMdp-v0

The runs that learn the rewards are kept in OUT, and used again.
"""

import argparse
import json
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from rairl_ray import Trainer, load_policy, load_results, load_reward, tabular
from rairl_ray.demos.write import write_episodes
from rairl_ray.engine.processor import use_threads
from rairl_ray.envs.make import make_env
from rairl_ray.methods.defaults import QUICK
from rairl_ray.methods.rac import EXPLORING, ON_TASK_REWARD
from rairl_ray.regularizers import make_regularizer
from rairl_ray.reproduce import bermuda
from rairl_ray.rollout.evaluation import score
from rairl_ray.rollout.player import Player, sampling_from, weakened
from rairl_ray.storage.run_folder import RunFolder
from rairl_ray.streams import Stream

BERMUDA, RANDOM_MDP = "rairl/BermudaWorld-v0", "rairl/RandomMdp-v0"
TEST_STEPS = 500
Line = dict[str, object]


def teacher(args: argparse.Namespace, method: str, env: str, seed: int) -> Path:
    path = args.out / f"{method}-{env.replace('/', '-')}-{args.run_steps}-{seed}"
    if not path.exists():
        demos = random_mdp_demos(args.out) if env == RANDOM_MDP else args.demos
        config = {"demos": demos and demos.replace("{env}", env), "evaluation_interval": 0}
        run = Trainer(method, env, seed=seed, evaluation_duration=2, **config)
        if args.run_steps:
            run.train(args.run_steps, progress=False)
        _, start = run.policy, time.process_time()
        run.save(path)
        (path / "save_seconds").write_text(str(time.process_time() - start))
    return path


def fit(args: argparse.Namespace, env: str, seed: int) -> list[Line]:
    """On new episodes, which are weakened in another way than those of the fit."""
    path = teacher(args, "RAIRL", env, seed)
    reward, policy = load_reward(path), load_policy(path).pack
    with closing(Player(partial(make_env, env), [seed], Stream.PLAYBACK)) as player:
        sources = ((weakened(policy, 1), 16 * args.waves), (policy, 4 * args.waves))
        episodes = [one for source in sources for one in player.play(*source, 0, True, TEST_STEPS)]
    steps, returns = [], []
    for one in episodes:
        states, ended = np.array(one.observations), np.zeros(len(one.actions), bool)
        transitions = (states[:-1], np.array(one.actions), states[1:])
        steps.append(np.c_[reward(*transitions, False), one.rewards])
        ended[-1] = one.terminated
        returns.append((reward(*transitions, ended).sum(), sum(one.rewards)))
    learned, won = np.array(returns)[:, 0], np.array([bool(one.success) for one in episodes])
    pairs = learned[won, None] > learned[~won]
    line = {
        "step_correlation": pd.DataFrame(np.concatenate(steps)).corr().iloc[0, 1],
        "return_correlation": pd.DataFrame(returns).corr().iloc[0, 1],
        "success_above_failure": pairs.mean() if pairs.size else np.nan,
        "save_seconds": float((path / "save_seconds").read_text()),
        "run_seconds": load_results(path)["cpu_seconds"].iloc[-1],
        "terms": "; ".join(f"{term.wish} {term.share:.0%}" for term in reward.model.terms),
    }
    return [{"reward": "RAIRL"} | line]


def teach(args: argparse.Namespace, env: str, seed: int) -> list[Line]:
    """The same agent on each reward. On the true one, λ follows that reward's scale."""
    base = load_results(teacher(args, "RAIRL", env, seed)).iloc[-1]
    scale = base["random_return"], base["demo_return"]
    lines = []
    for name in args.rewards:
        config = {"seed": seed, "env_config": args.change, "evaluation_interval": 10}
        if name != "RAIRL":
            config |= QUICK | ON_TASK_REWARD | EXPLORING
        if name == "true":
            config["reg_weight"] *= (scale[1] - scale[0]) / make_env(env).spec.max_episode_steps
        else:
            config["reward"] = teacher(args, name, env, seed)
        agent = Trainer("RAC", env, evaluation_duration=5, **config)
        returns = agent.train(args.steps, progress=False)["eval_return"]
        scores = [round(float(score(one, *scale)), 2) for one in returns]
        lines.append({"reward": name, "score": scores[-1], "every_10000": str(scores[1:])})
    return lines


def exact(args: argparse.Namespace, env: str, seed: int) -> list[Line]:
    """How near to the expert the optimum under t(s, a; π) is, or on Bermuda World a new agent."""
    path = teacher(args, "RAIRL", env, seed)
    if env == BERMUDA:
        agent = Trainer("RAC", env, reward=path, exact_reward=True, seed=seed)
        agent.train(args.steps, progress=False)
        run = RunFolder(agent.save(path.with_name(f"agent-{time.time_ns()}")))
        distance = bermuda.measure(run, bermuda.play(agent.policy.pack, 0))["relative_q1"]
        return [{"reward": "t", "relative_kl": distance}]
    reward, task = load_reward(path, exact=True), make_env(env).unwrapped
    if env == RANDOM_MDP:
        states, actions = np.indices(task.expert.shape)
        transitions, expert = task.mdp.transitions, task.expert
    else:
        states, actions = np.zeros((1, 4, 1)), np.arange(4)[None]
        transitions, expert = torch.zeros(1, 4, 1).double(), task.expert_probabilities(states[:, 0])
    own, table = reward.settings, torch.tensor(reward(states, actions, states, False)).double()
    mdp = tabular.FiniteMdp(transitions, torch.zeros(len(transitions)).double(), own["gamma"])
    omega = make_regularizer(own["regularizer"], own["q"], own["k"] * own["reg_weight"])
    best = tabular.value_iteration(mdp, table, omega).policy.numpy()
    return [{"reward": "t", "total_variation": np.abs(best - expert).sum(-1).max() / 2}]


def random_mdp_demos(out: Path) -> str:
    if not (path := out / "random_mdp.npz").exists():
        player = Player(partial(make_env, RANDOM_MDP), [0])
        expert = sampling_from(player.env.unwrapped.expert_probabilities)
        write_episodes(path, list(player.play(expert, 400, keep_observations=True)), RANDOM_MDP)
    return str(path)


if __name__ == "__main__":
    parts = {"fit": fit, "teach": teach, "exact": exact}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("out", type=Path)
    parser.add_argument("envs", nargs="+")
    parser.add_argument("--demos", help="a path, with {env} for the task (default: bundled)")
    parser.add_argument("--seeds", type=int, nargs="+", default=[500, 501, 502])
    parser.add_argument("--run-steps", type=int, default=0, help="0 fits the reward to the clone")
    parser.add_argument("--waves", type=int, default=1, help="of 20 new episodes, for `fit`")
    parser.add_argument("--steps", type=int, default=10_000, help="of each new agent")
    parser.add_argument("--rewards", nargs="+", default=["RAIRL"], help="also AIRL, GAIL, true")
    parser.add_argument("--change", type=json.loads, default={}, help="the agents' env_config")
    args = parser.parse_args()
    use_threads(1)
    lines = []
    for env in args.envs:
        for seed in args.seeds:
            for line in parts[args.part](args, env, seed):
                lines.append({"env": env, "seed": seed} | line)
                print(lines[-1], flush=True)
    table = pd.DataFrame(lines).drop(columns="seed").groupby(["env", "reward"], sort=False)
    print(table.median(numeric_only=True).round(3).to_string())
