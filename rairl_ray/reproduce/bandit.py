"""The learned reward beside the exact one, on a four-armed bandit."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

from rairl_ray.analysis.figures import panels, shared_legend
from rairl_ray.envs.bandit import EXPERTS
from rairl_ray.regularizers import make_regularizer
from rairl_ray.reproduce.request import DISCRETE_REGULARIZERS, Request, regularizer_name
from rairl_ray.storage.models import load_policy, load_reward
from rairl_ray.storage.run_folder import RunFolder

_ENVS = {"rairl/DenseBandit-v0": "dense", "rairl/SparseBandit-v0": "sparse"}
_STEPS = 3000
_CONFIG = {
    "reg_weight": 5,
    "gamma": 0,
    "gradient_penalty": 0,
    "demo_fraction": 0.5,
    "train_batch_size": 512,
    "actor_hidden": [16],
    "critic_hidden": [16],
    "reward_hidden": [16],
    "actor_lr": 3e-3,
    "critic_lr": 1e-2,
    "reward_lr": 1e-2,
    "num_steps_sampled_before_learning_starts": 100,
    "cloning_steps": 300,
    "evaluation_interval": 1,
}
_RUN = ["expert", "regularizer", "reward_model", "seed"]


def reproduce(request: Request) -> None:
    steps = request.steps or _STEPS
    config = _CONFIG | {"total_steps": steps, "lr_decay_steps": steps}
    variants = [
        regularizer | {"reward_model": model}
        for regularizer in DISCRETE_REGULARIZERS.values()
        for model in ("nsm", "dbm")
    ]
    if folder := request.train("bandit", list(_ENVS), config, variants):
        arms = pd.concat(map(_arms, folder.runs()))
        request.save_table("bandit_arms", arms)
        request.save_table("bandit", arms.groupby(_RUN).apply(_errors).reset_index(), show=True)
        request.save_figure("bandit", _figure(arms))


def _arms(run: RunFolder) -> pd.DataFrame:
    info = run.info()
    config, expert = info["config"], np.array(EXPERTS[_ENVS[info["env"]]])
    omega = make_regularizer(config["regularizer"], config["q"], config["k"] * config["reg_weight"])
    exact = omega.reward(torch.tensor(expert)).numpy()
    states = np.zeros((len(expert), 1))
    reward = load_reward(run.path, discriminator=True)
    learned = reward(states, np.arange(len(expert)), states, False)
    gap = (learned - exact)[expert > 0]
    return pd.DataFrame(
        {
            "expert": _ENVS[info["env"]],
            "regularizer": regularizer_name(config),
            "reward_model": config["reward_model"],
            "seed": config["seed"],
            "arm": range(len(expert)),
            "expert_probability": expert,
            "probability": load_policy(run.path).probabilities(states[0]),
            "exact_reward": exact,
            # Rewards that differ by a constant are the same reward.
            "reward": learned - (gap.max() + gap.min()) / 2,
        }
    )


def _errors(arms: pd.DataFrame) -> Any:
    support = arms[arms["expert_probability"] > 0]
    worst = (support["reward"] - support["exact_reward"]).abs().max()
    return pd.Series(
        {
            "total_variation": (arms["probability"] - arms["expert_probability"]).abs().sum() / 2,
            "reward_error": worst / np.ptp(support["exact_reward"]),
        }
    )


def _figure(arms: pd.DataFrame) -> Figure:
    groups = list(arms.groupby(["expert", "regularizer"]))
    figure, all_axes = panels(len(groups), arms["regularizer"].nunique(), (2.4, 2.3))
    for axes, ((expert, regularizer), own) in zip(all_axes, groups, strict=True):
        exact = own.groupby("arm")["exact_reward"].first().replace(-np.inf, np.nan)
        axes.bar(exact.index - 0.27, exact, 0.27, color="dimgray", label="exact t")
        for offset, model, color in ((0, "nsm", "tab:blue"), (0.27, "dbm", "tab:orange")):
            learned = own[own["reward_model"] == model].groupby("arm")["reward"].mean()
            axes.bar(learned.index + offset, learned, 0.27, color=color, label=model)
        for arm in exact.index[exact.isna()]:
            axes.text(arm - 0.3, 0, "−∞", ha="center", va="top", fontsize=8)
        axes.set(
            title=f"{regularizer}, {expert}", xticks=exact.index, xlabel="Arm", xlim=(-0.6, 3.6)
        )
    shared_legend(figure)
    return figure
