"""The figures of a reward's check."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from rairl_ray.analysis.figures import panels, shared_legend
from rairl_ray.networks.policy import PackPolicy, Policy
from rairl_ray.rewards import Reward, TaskReward
from rairl_ray.spaces import choices

_CELLS, _MAX_PANELS, _DEVIATIONS = 61, 16, 4


def returns_figure(returns: pd.DataFrame) -> Figure:
    figure, (axes,) = panels(1)
    for source, own in returns.groupby("source", sort=False):
        axes.scatter(own["true_return"], own["learned_return"], s=12, label=source)
    axes.set(xlabel="True return", ylabel="Learned return")
    shared_legend(figure)
    return figure


def reward_map(reward: Reward, policy: PackPolicy, env: str) -> Figure | None:
    """The reward for staying at each point of a two-dimensional state, if it has two."""
    spaces, pendulum = reward.spaces, env == "Pendulum-v1"
    if not pendulum and spaces.observation.shape != (2,):
        return None
    low, high = ([-np.pi, -8], [np.pi, 8]) if pendulum else _bounds(reward)
    x, y = np.meshgrid(*np.linspace(low, high, _CELLS).T)
    states = np.stack([np.cos(x), np.sin(x), y] if pendulum else [x, y], -1)
    if spaces.discrete and not isinstance(reward, TaskReward):
        shown = choices(spaces.action)[:_MAX_PANELS]
        actions = {f"Action {action}": np.full(x.shape, action) for action in shown}
    else:
        actions = {"The policy's action": Policy(policy).act(states)}
    maps = {name: reward(states, action, states, False) for name, action in actions.items()}
    limits = {"vmin": np.min([*maps.values()]), "vmax": np.max([*maps.values()])}
    labels = ("Angle", "Angular velocity") if pendulum else ("Observation 0", "Observation 1")
    figure, all_axes = panels(len(maps), 4, (3.2, 2.6))
    for axes, (name, values) in zip(all_axes, maps.items(), strict=True):
        image = axes.pcolormesh(x, y, values, **limits)
        axes.set(title=name, xlabel=labels[0], ylabel=labels[1])
    figure.colorbar(image, ax=all_axes)
    return figure


def _bounds(reward: Reward) -> tuple[np.ndarray, np.ndarray]:
    """The observation box, or where that is open, the demonstrations' surroundings."""
    box, mean = reward.spaces.observation, reward.standardizer.mean
    reach = _DEVIATIONS * reward.standardizer.scale
    low, high = (getattr(box, side) for side in ("low", "high"))
    # Some environments write the largest float for no bound.
    bounded = np.maximum(np.abs(low), np.abs(high)) < 1e6 * reach
    return np.where(bounded, low, mean - reach), np.where(bounded, high, mean + reach)
