"""A task reward in words and in a picture. It reads only JSON, and runs none of the user's code."""

import textwrap
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from rairl_ray.analysis.figures import STYLE, panels, shared_legend
from rairl_ray.errors import InputError
from rairl_ray.files import PathLike, atomically, reading
from rairl_ray.rewards.task.model import TaskModel
from rairl_ray.rewards.task.terms import Term
from rairl_ray.storage.run_folder import RunFolder, find_model_folder, read_reward_info

_FIRM, _ACCURATE, _MAX_PANELS = 0.8, 0.75, 9


def find_model(path: PathLike) -> TaskModel | None:
    """None if the run has another kind of reward, or none."""
    folder = find_model_folder(path)
    stored = read_reward_info(folder).get("reusable") if (folder / "reward.json").exists() else None
    with reading(folder):
        known = stored and (stored["kind"], stored["kind_version"]) == ("task", 1)
        return TaskModel.from_json(stored["model"]) if stored and known else None


def latest_model(run: RunFolder) -> TaskModel | None:
    """For overviews, which a damaged or half-pruned checkpoint must not stop."""
    try:
        return find_model(run.path)
    except InputError:
        return None


def read_model(path: PathLike) -> TaskModel:
    if model := find_model(path):
        return model
    raise InputError(
        f"{find_model_folder(path)} holds no task reward. RAIRL saves one from release 0.5.0 on; "
        "an earlier run gets one when it is trained further."
    )


def summary(model: TaskModel) -> dict[str, Any]:
    terms = [
        {
            "name": term.wish.quantity.name,
            "columns": list(term.wish.quantity.columns),
            "share": term.share,
            "wants": str(term.wish),
            "low": term.wish.low,
            "high": term.wish.high,
            "weight": term.weight,
            "support": term.support,
            "alternatives": list(term.alternatives),
        }
        for term in model.terms
    ]
    ending, doubts = _ending(model), _doubts(model)
    return {"terms": terms, "termination": ending, "accuracy": model.accuracy, "doubts": doubts}


def sentences(model: TaskModel) -> list[str]:
    terms = [
        f"Wants {term.wish}: {term.share:.0%} of the reward, in {term.support:.0%} of the refits."
        for term in model.terms
    ]
    evidence = (
        f"From {model.expert_episodes} demonstrated and {model.weakened_episodes} weakened "
        f"episodes. It ranks the expert higher in {model.accuracy:.0%} of their pairs."
    )
    return [*terms, _ending(model), evidence, *_doubts(model)]


def terms_figure(model: TaskModel) -> Figure | None:
    """Each term's shape, over the values that the expert and weak behaviour have."""
    if not model.terms:
        return None
    with matplotlib.rc_context(STYLE):
        figure, all_axes = panels(min(len(model.terms), _MAX_PANELS), 3, (3.4, 2.4))
        for axes, term in zip(all_axes, model.terms, strict=False):
            _draw(axes, term)
        lowest = min(axes.get_ylim()[0] for axes in all_axes)
        for axes in all_axes:
            axes.set(ylim=(lowest, -0.05 * lowest), ylabel="Reward")
        shared_legend(figure)
    return figure


def write_figure(model: TaskModel, path: Path) -> None:
    if path.suffix not in (".png", ".pdf", ".svg"):
        raise InputError(f"{path} must end in .png, .pdf or .svg.")
    if not (figure := terms_figure(model)):
        raise InputError("This reward has no terms to draw.")
    with matplotlib.rc_context(STYLE), atomically(path) as temporary:
        figure.savefig(temporary, dpi=120)


def _draw(axes: Any, term: Term) -> None:
    wish = term.wish
    known = [*term.expert_range, *term.weak_range, *{wish.low, wish.high} - {None}]
    ends = np.array(known, float)
    margin = 0.15 * np.ptp(ends) or 1
    least = 0 if wish.quantity.kind in ("distance", "effort") else ends.min() - margin
    values = np.linspace(least, ends.max() + margin, 400)
    axes.axvspan(*term.weak_range, color="tab:orange", alpha=0.2, label="Weak behaviour")
    axes.axvspan(*term.expert_range, color="tab:blue", alpha=0.4, label="Expert")
    axes.plot(values, -term.weight * wish.shortfall(values), color="black")
    title = textwrap.fill(f"{wish}: {term.share:.0%}", 40)
    axes.set(title=title, xlabel=textwrap.fill(wish.quantity.name, 45))


def _ending(model: TaskModel) -> str:
    if model.goal is None:
        return "A termination counts as a failure."
    if not model.goal:
        return "A termination counts as a success."
    conditions = " and ".join(map(str, model.goal))
    return f"A termination counts as a success with {conditions}, and else as a failure."


def _doubts(model: TaskModel) -> list[str]:
    if not model.terms:
        return ["The data cannot decide: no state tells the expert from weaker behaviour."]
    doubts = []
    if model.accuracy < _ACCURATE:
        doubts.append("The data cannot decide: these terms hardly tell the expert from the others.")
    for term in model.terms:
        if term.alternatives:
            others = " or ".join(term.alternatives)
            doubts.append(f"The data cannot decide between {term.wish} and {others}.")
        elif term.support < _FIRM:
            doubts.append(f"The data cannot decide whether the expert wants {term.wish}.")
    return doubts
