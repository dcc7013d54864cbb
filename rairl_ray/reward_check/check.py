"""Training new agents on a saved reward, and setting them beside its run's policy and clone."""

import json
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rairl_ray.analysis.results import write_csv
from rairl_ray.demos import Demonstrations
from rairl_ray.engine.processor import use_threads
from rairl_ray.envs.body import is_mujoco_task
from rairl_ray.envs.make import choose_env, make_env
from rairl_ray.errors import InputError
from rairl_ray.experiments.experiment import make_experiment
from rairl_ray.experiments.launch import Launch, launch
from rairl_ray.files import plain
from rairl_ray.methods import METHODS
from rairl_ray.networks.features import Features
from rairl_ray.networks.policy import PackPolicy
from rairl_ray.reward_check.agreement import returns_of_mixed_quality
from rairl_ray.reward_check.figures import returns_figure, reward_map
from rairl_ray.rollout.evaluation import score
from rairl_ray.rollout.player import Player
from rairl_ray.storage.checkpoint import Checkpoint
from rairl_ray.storage.models import load_policy, load_reward
from rairl_ray.storage.run_folder import RunFolder, find_model_folder, read_task
from rairl_ray.streams import Stream
from rairl_ray.training.pack import Pack

_EPISODES = 20
_WEAKER_MOTORS = {"motor_scale": 0.7}
_USUAL_CHANGES: dict[str, Any] = {"Pendulum-v1": [{"g": 15}], "rairl/Maze-v0": [{"gap": "right"}]}


@dataclass(frozen=True)
class Check:
    """`changes` are additions to `env_config`; None takes the usual one for the environment."""

    path: str
    out: Path
    env: str | None
    steps: int
    seeds: int
    config: dict[str, Any]
    changes: list[dict[str, Any]] | None


def check_reward(check: Check) -> dict[str, Any]:
    """Write the tables and figures to `check.out`, and return the summary."""
    use_threads(1)
    source = find_model_folder(check.path).absolute()
    exact, features = bool(check.config.get("exact_reward")), check.config.get("reward_features")
    reward = load_reward(source, exact=exact, features=features)
    policy, task = load_policy(source).pack, read_task(source)
    env, stored = choose_env(task, check.env, source)
    if taken := {"reward", "seed", "env"} & set(check.config):
        raise InputError(f"A check sets '{taken.pop()}' itself.")
    own_config = stored | check.config.get("env_config", {})
    usual = [_WEAKER_MOTORS] if is_mujoco_task(env) else _USUAL_CHANGES.get(env, [])
    changes = [{}, *filter(None, usual if check.changes is None else check.changes)]
    runs = _train(check, source, env, [own_config | change for change in changes])
    known = {"policy": policy} | _clone(source, policy)

    lines = []
    for change in changes:
        env_config = plain(own_config | change)
        agents = [load_policy(r.path).pack for r in runs if r.info()["env_config"] == env_config]
        with closing(Player(partial(make_env, env, env_config), [0], Stream.PLAYBACK)) as player:
            lines.append({"change": change} | _compare(player, agents, known, task))
            if not change:
                returns = returns_of_mixed_quality(player, reward, policy, agents)

    table = pd.DataFrame(lines).assign(change=[json.dumps(change) for change in changes])
    write_csv(table, check.out / "check.csv")
    write_csv(returns, check.out / "returns.csv")
    returns_figure(returns).savefig(check.out / "returns.png")
    if figure := reward_map(reward, policy, env):
        figure.savefig(check.out / "reward_map.png")
    both = returns[["learned_return", "true_return"]]
    correlations = {kind: both.corr(kind).iloc[0, 1] for kind in ("pearson", "spearman")}
    return {"dynamics": lines, "episodes": len(returns), **correlations}


def _train(check: Check, source: Path, env: str, env_configs: list[Any]) -> list[RunFolder]:
    seeds = {"grid_search": list(range(check.seeds))}
    entry = {
        "run": "RAC",
        "env": env,
        "config": {"evaluation_interval": 10, **check.config, "reward": str(source), "seed": seeds},
        "variants": [{"config": {"env_config": env_config}} for env_config in env_configs],
        "stop": {"env_steps": check.steps},
        "storage_path": ".",
    }
    (folder,) = launch([make_experiment("agents", check.out, entry)], Launch(resume="sweep"))
    return folder.runs()


def _clone(source: Path, policy: PackPolicy) -> dict[str, PackPolicy]:
    """The run's cloning baseline, made again. An export has no demonstrations to make it from."""
    if not (source / "state.json").exists():
        return {}
    state = (checkpoint := Checkpoint.read(source)).info
    demos = Demonstrations.read(source / state["inputs"]["demos"])
    method = METHODS["BC"]
    given = {key: value for key, value in state["config"].items() if key in method.keys}
    settings = method.resolve(given | {"num_gpus": 0}, policy.spaces.discrete)
    pack = Pack(method, [settings], policy.spaces, Features.from_arrays(checkpoint.arrays), demos)
    return {"clone": pack.clone_demos(adopt=False)}


def _compare(
    player: Player, agents: list[PackPolicy], known: dict[str, PackPolicy], task: dict[str, Any]
) -> dict[str, float | None]:
    """All play the same episodes. Scores stay on the scale of the run's own dynamics."""

    def mean_return(policy: PackPolicy) -> float:
        return float(np.mean([sum(one.rewards) for one in player.play(policy, _EPISODES)]))

    returns = {name: mean_return(policy) for name, policy in known.items()}
    returns["agent"] = float(np.median([mean_return(agent) for agent in agents]))
    base = task.get("baselines") or {}
    scale = base.get("random_return"), base.get("demo_return")
    line: dict[str, float | None] = {}
    for name in ("agent", "policy", "clone"):
        line[f"{name}_return"] = returns.get(name)
        line[f"{name}_score"] = score(returns[name], *scale) if name in returns else None
    return line
