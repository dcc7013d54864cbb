"""The report's figures."""

import math
import textwrap
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from rairl_ray.analysis.statistics import interquartile_mean
from rairl_ray.analysis.tables import ALL_TASKS

# Users' names are text, never mathematics; and PDFs keep fonts that publishers accept.
STYLE: Any = {"text.parse_math": False, "pdf.fonttype": 42, "font.size": 9}
_BELOW: Any = "outside lower center"
_MAX_SETTINGS, _MAX_HEAT_MAPS, _WRAP = 20, 24, 45
_BASELINES = (("Expert", "-", "black"), ("Cloning", "--", "dimgray"), ("Random", ":", "darkgray"))


def panels(
    count: int, columns: int = 2, size: tuple[float, float] = (4.6, 3.2)
) -> tuple[Figure, Any]:
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows + 0.5), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def shared_legend(figure: Figure) -> None:
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    labels = [_wrapped(label) for label in entries]
    # About 15 characters fit in an inch.
    columns = max(1, int(figure.get_figwidth() * 15 // (min(max(map(len, labels)), _WRAP) + 8)))
    lines = sum(label.count("\n") + 1 for label in labels)
    figure.set_figheight(figure.get_figheight() + 0.2 * (lines // columns))
    figure.legend(entries.values(), labels, loc=_BELOW, ncols=columns, frameon=False)


def learning_curves(final: pd.DataFrame, rows: pd.DataFrame, measure: str | None = None) -> Figure:
    """The IQM over seeds, within the range of the middle half. By default, of the score."""
    figure, all_axes = panels(final["env"].nunique())
    colors = _colors(final)
    for axes, (env, runs) in zip(all_axes, final.groupby("env"), strict=True):
        shown = measure or ("score" if runs["score"].notna().all() else "eval_return")
        own = rows[rows["run_id"].isin(runs["run_id"])]
        curves = own.pivot(index="env_steps", columns="run_id", values=shown).ffill()
        for setting, ids in runs[runs["setting"].isin(colors)].groupby("setting")["run_id"]:
            last = runs.loc[ids.index, "env_steps"].max()
            values, color = curves.loc[:last, ids].dropna(), colors[setting]
            if len(values):
                middle = interquartile_mean(values.to_numpy())
                marker = "o" if len(values) == 1 else None
                axes.plot(values.index, middle, color=color, label=setting, marker=marker)
                quartiles = np.percentile(values, [25, 75], axis=1)
                axes.fill_between(values.index, *quartiles, color=color, alpha=0.15, linewidth=0)
        if not measure:
            _draw_baselines(axes, runs, shown)
        axes.set(title=env, xlabel="Environment steps", ylabel=shown.removeprefix("eval_"))
        axes.locator_params(axis="x", nbins=5)
    shared_legend(figure)
    return figure


def intervals(summary: pd.DataFrame) -> Figure:
    pooled = summary[summary["env"] == ALL_TASKS]
    groups = list((pooled if len(pooled) else summary).groupby("env"))
    height = 1 + 0.35 * min(_MAX_SETTINGS, max(len(lines) for _, lines in groups))
    figure, all_axes = panels(len(groups), 1, (7, height))
    for axes, (env, lines) in zip(all_axes, groups, strict=True):
        best = lines.nlargest(_MAX_SETTINGS, "iqm")[::-1]
        best = best.assign(setting=best["setting"].map(_wrapped))
        axes.plot(best["iqm"], best["setting"], "o", label="IQM")
        axes.hlines(
            best["setting"], best["low"].fillna(best["iqm"]), best["high"].fillna(best["iqm"])
        )
        axes.plot(best["cloning"], best["setting"], "|", color="dimgray", label="Cloning")
        axes.set(title=env, xlabel=f"Final {best['measure'].iloc[0]}, with a 95% interval")
    shared_legend(figure)
    return figure


def heat_maps(final: pd.DataFrame) -> Figure | None:
    """The final IQM over q and k, where a sweep has a grid of them."""
    grid = final[final["algo"] != "BC"]
    groups = [
        (name, runs)
        for name, runs in grid.groupby(["env", "family"])
        if 1 < runs["q"].nunique() * runs["k"].nunique() <= 144
    ][:_MAX_HEAT_MAPS]
    if not groups:
        return None
    figure, all_axes = panels(len(groups))
    for axes, ((env, family), runs) in zip(all_axes, groups, strict=True):
        measure = "score" if runs["score"].notna().all() else "eval_return"
        cells = runs.groupby(["k", "q"])[measure].agg(lambda v: interquartile_mean(v.to_numpy()))
        table = cells.unstack()
        limits = {"vmin": 0, "vmax": 1.1} if measure == "score" else {}
        image = axes.imshow(table, origin="lower", aspect="auto", cmap="Blues", **limits)
        for (row, column), value in np.ndenumerate(table.to_numpy()):
            color = "white" if image.norm(value) > 0.6 else "black"
            text = "" if np.isnan(value) else f"{value:.2f}"
            axes.text(column, row, text, ha="center", va="center", color=color)
        axes.set_xticks(range(table.shape[1]), [f"{q:g}" for q in table.columns])
        axes.set_yticks(range(table.shape[0]), [f"{k:g}" for k in table.index])
        axes.set(
            title=_wrapped(f"{family} on {env}: {measure.removeprefix('eval_')}"),
            xlabel="q",
            ylabel="k",
        )
    return figure


def _wrapped(label: str) -> str:
    return textwrap.fill(label, _WRAP, max_lines=3)


def _colors(final: pd.DataFrame) -> dict[object, Any]:
    """For the best settings only, where there are too many to tell apart."""
    ranks = final.groupby("env")["eval_return"].rank(pct=True).groupby(final["setting"]).mean()
    settings = sorted(ranks.nlargest(_MAX_SETTINGS).index)
    palette = matplotlib.colormaps["tab10" if len(settings) <= 10 else "tab20"]
    return {setting: palette(index) for index, setting in enumerate(settings)}


def _draw_baselines(axes: Any, runs: pd.DataFrame, measure: str) -> None:
    returns = runs.reindex(columns=["demo_return", "clone_return", "random_return"]).mean()
    levels = (1, runs["clone_score"].mean(), 0) if measure == "score" else returns
    for level, (label, style, color) in zip(levels, _BASELINES, strict=True):
        if not np.isnan(level):
            axes.axhline(level, linestyle=style, color=color, linewidth=1, label=label)
