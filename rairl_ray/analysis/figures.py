"""The report's figures."""

import math
import textwrap
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from rairl_ray.analysis.statistics import interquartile_mean
from rairl_ray.analysis.tables import ALL_TASKS, MEASURES, best_measure

# Users' names are text, never mathematics; and PDFs keep fonts that publishers accept.
STYLE: Any = {"text.parse_math": False, "pdf.fonttype": 42, "font.size": 9}
_BELOW: Any = "outside lower center"
# The one measure of which less is better.
_ERROR = "held_out_error"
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
    if not entries:
        return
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
        shown = measure or best_measure(runs)
        own = rows[rows["run_id"].isin(runs["run_id"])]
        curves = own.pivot(index="env_steps", columns="run_id", values=shown).ffill()
        for setting, ids in runs[runs["setting"].isin(colors)].groupby("setting")["run_id"]:
            last = runs.loc[ids.index, "env_steps"].max()
            values = curves.loc[:last, ids].dropna(axis="columns", how="all").dropna()
            color = colors[setting]
            if values.size:
                middle = interquartile_mean(values.to_numpy())
                marker = "o" if len(values) == 1 else None
                axes.plot(values.index, middle, color=color, label=setting, marker=marker)
                quartiles = np.percentile(values, [25, 75], axis=1)
                axes.fill_between(values.index, *quartiles, color=color, alpha=0.15, linewidth=0)
        if shown in MEASURES:
            _draw_baselines(axes, runs, shown)
        axes.set(title=env, xlabel="Environment steps", ylabel=shown.removeprefix("eval_"))
        axes.locator_params(axis="x", nbins=5)
    shared_legend(figure)
    return figure


def intervals(summary: pd.DataFrame) -> Figure:
    pooled = summary[summary["env"] == ALL_TASKS]
    groups = list((pooled if len(pooled) else summary).groupby(["env", "measure"]))
    height = 1 + 0.35 * min(_MAX_SETTINGS, max(len(lines) for _, lines in groups))
    figure, all_axes = panels(len(groups), 1, (7, height))
    for axes, ((env, measure), lines) in zip(all_axes, groups, strict=True):
        best = lines.sort_values("iqm", ascending=measure != _ERROR).tail(_MAX_SETTINGS)
        best = best.assign(setting=best["setting"].map(_wrapped))
        axes.plot(best["iqm"], best["setting"], "o", label="IQM")
        axes.hlines(
            best["setting"], best["low"].fillna(best["iqm"]), best["high"].fillna(best["iqm"])
        )
        axes.plot(best["cloning"], best["setting"], "|", color="dimgray", label="Cloning")
        axes.set(title=env, xlabel=f"Final {measure}, with a 95% interval")
    shared_legend(figure)
    return figure


def heat_maps(final: pd.DataFrame) -> Figure | None:
    """The final IQM over q and k, where a sweep has a grid of them."""
    grid = final.dropna(subset=["q", "k"])
    groups = [
        (name, runs)
        for name, runs in grid.groupby(["env", "family"])
        if 1 < runs["q"].nunique() * runs["k"].nunique() <= 144
    ][:_MAX_HEAT_MAPS]
    if not groups:
        return None
    figure, all_axes = panels(len(groups))
    for axes, ((env, family), runs) in zip(all_axes, groups, strict=True):
        measure = best_measure(runs)
        measured = runs.dropna(subset=measure).groupby(["k", "q"])[measure]
        cells = measured.agg(lambda values: interquartile_mean(values.to_numpy()))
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
    merit = final["eval_return"].fillna(-final[_ERROR])
    ranks = merit.groupby(final["env"]).rank(pct=True).groupby(final["setting"]).mean().fillna(0)
    settings = sorted(ranks.nlargest(_MAX_SETTINGS).index)
    palette = matplotlib.colormaps["tab10" if len(settings) <= 10 else "tab20"]
    return {setting: palette(index) for index, setting in enumerate(settings)}


def _draw_baselines(axes: Any, runs: pd.DataFrame, measure: str) -> None:
    means = runs.reindex(columns=["demo_return", MEASURES[measure], "random_return"]).mean()
    ends = {"score": (1, 0), "eval_return": (means.iloc[0], means.iloc[2])}
    expert, random = ends.get(measure, (np.nan, np.nan))
    levels = (expert, means.iloc[1], random)
    for level, (label, style, color) in zip(levels, _BASELINES, strict=True):
        if not np.isnan(level):
            axes.axhline(level, linestyle=style, color=color, linewidth=1, label=label)
