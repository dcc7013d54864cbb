"""Rewards that were learned under one dynamics, teaching new agents under another."""

from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from rairl_ray.analysis.figures import panels
from rairl_ray.demos import load_demos
from rairl_ray.engine.processor import use_threads
from rairl_ray.envs import maze
from rairl_ray.envs.make import make_env
from rairl_ray.errors import InputError
from rairl_ray.experiments.experiment import make_experiment
from rairl_ray.experiments.launch import Launch, launch
from rairl_ray.methods import METHODS
from rairl_ray.methods.defaults import QUICK
from rairl_ray.methods.rac import EXPLORING, ON_TASK_REWARD
from rairl_ray.reproduce.request import Request
from rairl_ray.rollout.player import Played, Player
from rairl_ray.storage.models import load_policy, load_reward
from rairl_ray.storage.run_folder import RunFolder
from rairl_ray.streams import Stream


class Change(NamedTuple):
    """`scale` is about how much more the true reward pays the expert a step than the weakest."""

    env: str
    env_config: dict[str, Any]
    steps: int
    scale: float


_MAZE = "rairl/Maze-v0"
_CHANGES = {
    _MAZE: Change(_MAZE, {"gap": "right"}, 20_000, 1),
    "HalfCheetah-v5": Change("HalfCheetah-v5", {"motor_scale": 0.7}, 100_000, 5),
    "Ant-v5": Change("rairl/DisabledAnt-v0", {}, 300_000, 4),
}
_TEACHER_STEPS, _EPISODES = 10_000, 20
_POLICY, _TRUE = "RAIRL's policy", "New agent, true reward"
_TAUGHT = {"RAIRL": "New agent, RAIRL's reward", "AIRL": "New agent, AIRL's reward"}


def reproduce(request: Request) -> None:
    if odd := set(request.envs or ()) - set(_CHANGES):
        raise InputError(f"This experiment has no {odd.pop()}. It has {', '.join(_CHANGES)}.")
    if odd := set(request.config) - {*METHODS["RAIRL"].keys, *METHODS["AIRL"].keys}:
        raise InputError(f"This experiment has no setting '{odd.pop()}'.")
    use_threads(1)
    lines = []
    for env in request.envs or [_MAZE]:
        players = _train(request, env)
        played = [(name, run, _play(run, _CHANGES[env])) for name, run in players]
        lines += [
            {"env": env, "player": name, "seed": run.info()["config"]["seed"]} | _measures(episodes)
            for name, run, episodes in played
        ]
        if env == _MAZE and played:
            request.save_figure("transfer", _maze_figure(played))
    if lines:
        runs = pd.DataFrame(lines)
        request.save_table("transfer_runs", runs)
        medians = runs.drop(columns="seed").groupby(["env", "player"], sort=False).median()
        request.save_table("transfer", medians.reset_index(), show=True)


def _train(request: Request, env: str) -> list[tuple[str, RunFolder]]:
    """The runs that learn a reward, and then the new agents. Nothing for a dry run."""
    change, label = _CHANGES[env], env.removeprefix("rairl/")
    steps = request.steps or change.steps
    # AIRL's reward is meant to transfer only when it is of the state alone.
    methods: list[tuple[str, dict[str, Any]]] = [("RAIRL", {}), ("AIRL", {"state_only": True})]
    variants = [
        (run, own | {"seed": seed}) for run, own in methods for seed in range(request.seeds)
    ]
    teachers = _sweep(request, f"{label}-teachers", env, variants, min(steps, _TEACHER_STEPS))
    if not teachers:
        return []
    # Every new agent is the same one, but for the scale of its regularizer.
    agent = QUICK | ON_TASK_REWARD | EXPLORING | {"gamma": 0.99, "env_config": change.env_config}
    on_true = agent | {"reg_weight": change.scale * ON_TASK_REWARD["reg_weight"]}
    variants = [("RAC", on_true | {"seed": seed}) for seed in range(request.seeds)]
    for run in teachers:
        own = {"reward": str(run.path), "seed": run.info()["config"]["seed"]}
        # A termination's value is made for the reward's own discount.
        variants.append(("RAC", agent | own | {"gamma": load_reward(run.path).settings["gamma"]}))
    agents = _sweep(request, f"{label}-agents", change.env, variants, steps)
    names = {str(run.path): _TAUGHT[run.info()["algo"]] for run in teachers}
    taught = [(names.get(_teacher(run), _TRUE), run) for run in agents]
    policies = [(_POLICY, run) for run in teachers if run.info()["algo"] == "RAIRL"]
    return policies + sorted(taught, key=lambda pair: pair[0])


def _teacher(agent: RunFolder) -> str:
    return str(agent.info()["config"]["reward"])


def _sweep(
    request: Request, name: str, env: str, variants: list[tuple[str, dict[str, Any]]], steps: int
) -> list[RunFolder]:
    def variant(run: str, config: dict[str, Any]) -> dict[str, Any]:
        given = {key: value for key, value in request.config.items() if key in METHODS[run].keys}
        return {"run": run, "config": {"evaluation_interval": 10} | config | given}

    entry = {
        "env": env,
        "variants": [variant(*one) for one in variants],
        "stop": {"env_steps": steps},
        "storage_path": "runs",
    }
    how = Launch(resume="sweep", dry_run=request.dry_run)
    folders = launch([make_experiment(name, request.out, entry)], how)
    return [run for folder in folders for run in folder.runs()]


def _play(run: RunFolder, change: Change) -> list[Played]:
    make = partial(make_env, change.env, change.env_config)
    with closing(Player(make, [0], Stream.PLAYBACK)) as player:
        return list(player.play(load_policy(run.path).pack, _EPISODES, keep_observations=True))


def _measures(episodes: list[Played]) -> dict[str, float]:
    successes = [np.nan if one.success is None else one.success for one in episodes]
    mean_return = np.mean([sum(one.rewards) for one in episodes])
    return {"return": float(mean_return), "success_rate": float(np.mean(successes))}


def _maze_figure(played: list[tuple[str, RunFolder, list[Played]]]) -> Figure:
    """The demonstrations over the first seed's reward, and every seed's paths after the change."""
    figure, (first, *others) = panels(5, 5, (2.3, 2.7))
    grid = np.stack(np.meshgrid(*2 * [np.linspace(-1, 1, 81)]), -1)
    rewards = load_reward(played[0][1].path)(grid, np.zeros_like(grid), grid, False)
    first.imshow(rewards, origin="lower", extent=(-1, 1, -1, 1), cmap="Greens")
    demos = load_demos(_MAZE)
    paths = [demos.observations[demos.episode == number] for number in range(demos.episodes)]
    _draw_maze(first, "Demonstrations\nand the learned reward", "left", paths)
    for axes, name in zip(others, [_POLICY, *reversed(_TAUGHT.values()), _TRUE], strict=True):
        episodes = [one for own, _, some in played if own == name for one in some]
        title = f"{name}\n{_measures(episodes)['success_rate']:.0%} arrive"
        _draw_maze(axes, title, "right", [np.array(one.observations) for one in episodes[::4]])
    return figure


def _draw_maze(axes: Any, title: str, gap: str, paths: list[np.ndarray]) -> None:
    side = maze.SIDES[gap]
    axes.plot([-side, side * (1 - maze.GAP_WIDTH)], [0, 0], color="black", linewidth=4)
    for path in paths:
        axes.plot(*path.T, color="tab:blue", alpha=0.5, linewidth=1)
    axes.plot(*maze.GOAL, "r*", markersize=10)
    axes.set(xlim=(-1, 1), ylim=(-1, 1), xticks=[], yticks=[], aspect="equal")
    axes.set_title(title, fontsize=10)
