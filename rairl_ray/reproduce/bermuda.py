"""Bermuda World: reward maps, and each regularizer's policy measured under every other."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

from rairl_ray.analysis.figures import panels
from rairl_ray.demos import load_demos
from rairl_ray.engine.processor import use_threads
from rairl_ray.envs.bermuda import HIGH, LOW, MOVES, TARGETS, BermudaWorld, nearest_target
from rairl_ray.envs.make import make_env
from rairl_ray.networks.policy import PackPolicy
from rairl_ray.regularizers import make_regularizer
from rairl_ray.reproduce.request import DISCRETE_REGULARIZERS, Request, regularizer_name
from rairl_ray.rollout.divergences import DISCRETE_MEASURES, divergences, smoothed
from rairl_ray.rollout.player import Chooser, Player, sampling_from
from rairl_ray.storage.models import load_policy, load_reward
from rairl_ray.storage.run_folder import RunFolder
from rairl_ray.streams import Stream

_ENV = "rairl/BermudaWorld-v0"
_STEPS, _EPISODES = 20_000, 1000
_CONFIG = {
    "reg_weight": 1,
    "gradient_penalty": 0,
    "actor_lr": 1e-3,
    "reward_lr": 3e-3,
    # With a long horizon or old replay, the policy chases stale visit counts to a single target.
    "gamma": 0.7,
    "replay_capacity": 2000,
    "evaluation_interval": 5,
}
_SHARES = ("share_left", "share_middle", "share_right")
_DIRECTIONS = "→↗↑↖←↙↓↘"
_CELLS = 41
_expert = BermudaWorld().expert_probabilities


def reproduce(request: Request) -> None:
    steps = request.steps or _STEPS
    config = _CONFIG | {"total_steps": steps, "lr_decay_steps": steps}
    folder = request.train("bermuda", [_ENV], config, list(DISCRETE_REGULARIZERS.values()))
    if not folder:
        return
    use_threads(1)
    runs = {(regularizer_name(c := run.info()["config"]), c["seed"]): run for run in folder.runs()}
    rollouts = {key: play(load_policy(run.path).pack, key[1]) for key, run in runs.items()}
    table = pd.DataFrame(
        [
            {"trained_under": key[0], "seed": key[1]} | measure(runs[key], rollouts[key])
            for key in runs
        ]
    )
    request.save_table("bermuda_runs", table)
    expert_paths = play(sampling_from(_expert), 0)
    means = table.drop(columns="seed").groupby("trained_under", sort=False).mean().reset_index()
    expert_line = pd.DataFrame([{"trained_under": "expert", **_shares(expert_paths)}])
    request.save_table("bermuda", pd.concat([means, expert_line]), show=True)
    first_seed = min(seed for _, seed in runs)
    names = [name for name, seed in runs if seed == first_seed]
    paths = {"expert": expert_paths} | {name: rollouts[name, first_seed] for name in names}
    request.save_figure("bermuda_paths", _paths_figure(paths))
    for name in names:
        request.save_figure(f"bermuda_reward_{name}", _reward_figure(runs[name, first_seed]))


def play(policy: PackPolicy | Chooser, seed: int) -> list[np.ndarray]:
    player = Player(partial(make_env, _ENV), [seed], Stream.PLAYBACK)
    return [
        np.array(e.observations) for e in player.play(policy, _EPISODES, keep_observations=True)
    ]


def _shares(paths: list[np.ndarray]) -> dict[str, float]:
    reached = nearest_target(np.array([path[-1] for path in paths]))
    return {name: float((reached == target).mean()) for target, name in enumerate(_SHARES)}


def measure(run: RunFolder, paths: list[np.ndarray]) -> dict[str, Any]:
    """Each divergence as a share of the uniform policy's, on the states that the policy visits."""
    policy, visited = load_policy(run.path).pack, np.concatenate([path[:-1] for path in paths])
    own = divergences(policy, _expert, visited)
    target = smoothed(torch.tensor(_expert(visited)))
    uniform = torch.full_like(target, 1 / len(MOVES))
    relative = {
        key.replace("divergence", "relative"): own[key]
        / omega.divergence(uniform, target).mean().item()
        for key, omega in DISCRETE_MEASURES.items()
    }
    return relative | _shares(paths)


def _paths_figure(paths: dict[str, list[np.ndarray]]) -> Figure:
    figure, all_axes = panels(len(paths), len(paths), (2.1, 1.8))
    for axes, (name, own) in zip(all_axes, paths.items(), strict=True):
        for path in own[:150]:
            axes.plot(*path.T, color="tab:blue", alpha=0.1, linewidth=1)
        axes.plot(*TARGETS.T, "r*")
        axes.set(title=name, aspect="equal", xticks=[], yticks=[])
    return figure


def _reward_figure(run: RunFolder) -> Figure:
    config = run.info()["config"]
    omega = make_regularizer(config["regularizer"], config["q"], config["k"] * config["reg_weight"])
    axes_values = np.linspace(LOW, HIGH, _CELLS).T
    states = np.stack(np.meshgrid(*axes_values), -1).reshape(-1, 2)
    exact = omega.reward(smoothed(torch.tensor(_expert(states)))).numpy()
    reward = load_reward(run.path, discriminator=True)
    actions = range(len(MOVES))
    learned = np.stack(
        [reward(states, np.full(len(states), a), states, False) for a in actions], -1
    )
    shown = np.unique(load_demos(_ENV).observations.round(1), axis=0)
    far = np.square(states[:, None] - shown).sum(-1).min(-1) > 0.75**2
    learned += np.median((exact - learned)[~far][_expert(states[~far]) > 0.05])
    learned[far] = np.nan

    figure, all_axes = panels(2 * len(MOVES), len(MOVES), (1.5, 1.5))
    style = {"origin": "lower", "vmin": exact.min(), "vmax": exact.max()}
    for index, axes in enumerate(all_axes):
        row, action = divmod(index, len(MOVES))
        image = axes.imshow((exact, learned)[row][:, action].reshape(_CELLS, _CELLS), **style)
        label = "" if action else ("exact t", "learned r")[row]
        axes.set(title="" if row else _DIRECTIONS[action], ylabel=label, xticks=[], yticks=[])
    figure.colorbar(image, ax=all_axes)
    figure.suptitle(f"{regularizer_name(config)}: each action's reward (white: no demonstration)")
    return figure
