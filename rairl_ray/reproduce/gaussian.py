"""How tightly each q matches a Gaussian expert's mean and variance."""

import numpy as np
import pandas as pd
import torch

from rairl_ray.analysis.figures import panels
from rairl_ray.regularizers import GaussianTsallis
from rairl_ray.reproduce.request import Request

_QS = (1, 1.25, 1.5, 1.75, 2)
_EXPERT_LOG_STD = -3.0


def reproduce(request: Request) -> None:
    print("This takes a few seconds, and trains nothing.")
    if request.dry_run:
        return
    means, log_stds = np.meshgrid(np.linspace(-0.3, 0.3, 61), np.linspace(-4.5, -0.5, 81))
    mean, log_std = (torch.tensor(grid).unsqueeze(-1) for grid in (means, log_stds))
    expert = torch.zeros_like(mean), torch.full_like(log_std, _EXPERT_LOG_STD)
    figure, all_axes = panels(len(_QS), len(_QS), (2.5, 2.4))
    tables = []
    for q, axes in zip(_QS, all_axes, strict=True):
        divergence = GaussianTsallis(q).divergence(mean, log_std, *expert).numpy()
        normalised = divergence / divergence.max()
        image = axes.contourf(means, log_stds, normalised, np.linspace(-1e-9, 1, 21))
        axes.plot(0, _EXPERT_LOG_STD, "w+")
        axes.set(title=f"q = {q:g}", xlabel="μ", ylabel="log σ" if q == _QS[0] else "")
        grids = {"mean": means, "log_std": log_stds, "divergence": divergence}
        columns = {name: grid.ravel() for name, grid in grids.items()}
        tables.append(pd.DataFrame({"q": q, **columns, "normalised": normalised.ravel()}))
    figure.colorbar(image, ax=all_axes, ticks=[0, 0.5, 1], label="Divergence / panel's maximum")
    request.save_figure("gaussian", figure)
    request.save_table("gaussian", pd.concat(tables))
