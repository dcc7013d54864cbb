"""One wish for each quantity, and how much evidence it needs to become a term."""

from collections.abc import Iterable, Sequence

import numpy as np

from rairl_ray.rewards.task.episodes import windows
from rairl_ray.rewards.task.quantities import Quantity, Steps
from rairl_ray.rewards.task.terms import Wish, rounded

_ONE_SIDED, _EXTREME = 0.8, 0.95
# How little a quantity must vary to count as held still: at rest, and amid other motion.
_STILL_AT_REST, _STILL_IN_MOTION = 0.1, 0.015


def shape_wishes(
    quantities: Sequence[Quantity], expert: np.ndarray, weak: np.ndarray, below: np.ndarray
) -> list[Wish]:
    """`below` is the share of weak behaviour's deviation that lies below the expert's mean.

    If it all lies on one side, more is better, up to the expert's best. If the expert holds the
    quantity still, or weak behaviour errs both ways, its value is a target.
    """
    least, middle, most = np.quantile(expert, [1 - _EXTREME, 0.5, _EXTREME], axis=0)
    far = np.abs(weak - middle).mean(0)
    variation = np.median(np.abs(expert - middle), 0) / (far + 1e-12)
    at_rest = 2 * (variation < _STILL_AT_REST).sum() >= len(quantities)
    still = variation < (_STILL_AT_REST if at_rest else _STILL_IN_MOTION)

    def shape(at: int, quantity: Quantity) -> Wish:
        if quantity.kind == "distance":
            return Wish(quantity, None, 0.0)
        if still[at] or max(below[at], 1 - below[at]) < _ONE_SIDED or quantity.kind == "angle":
            return Wish(quantity, *2 * [rounded(middle[at], far[at])])
        if below[at] > 0.5:
            return Wish(quantity, rounded(most[at], far[at]), None)
        return Wish(quantity, None, rounded(least[at], far[at]))

    return [shape(*one) for one in enumerate(quantities)]


def prior_penalties(wishes: Sequence[Wish], weak: Sequence[Steps]) -> np.ndarray:
    """Higher for what is more likely a means than an end.

    A posture that comes from holding an action tells the expert from others as well as its speed
    does, but any agent can have it without doing the task. So can it move its hand, but not yet
    the object.
    """
    columns = sorted({column for wish in wishes for column in wish.quantity.columns})
    states, actions = [one.states[:, columns] for one in weak], [one.actions for one in weak]
    held = _explained(map(windows, states), map(windows, actions))
    moved = _explained((np.diff(one, axis=0) for one in states), (one[1:] for one in actions))
    rows = np.concatenate(states)
    # A flag gives an agent no slope to follow.
    flag = ((rows == rows.min(0)) | (rows == rows.max(0))).all(0)

    def penalty(wish: Wish) -> float:
        kind, own = wish.quantity.kind, np.searchsorted(columns, wish.quantity.columns)
        if wish.quantity.is_between_positions:
            return float(0.5 + 0.65 * (flag + moved)[own].max())
        base = {"angle": 0.5, "feature": 0.5}.get(kind, 1.5 if wish.low == wish.high else 1.0)
        return float(base * (1 + 2 * (flag + held)[own].max(initial=0)))

    return np.array([*map(penalty, wishes)])


def _explained(values: Iterable[np.ndarray], actions: Iterable[np.ndarray]) -> np.ndarray:
    """The share of each column's variance that is linear in the actions."""
    outputs, inputs = (np.concatenate([*parts]).astype(np.float64) for parts in (values, actions))
    if not len(outputs):
        return np.zeros(outputs.shape[1])
    outputs, inputs = outputs - outputs.mean(0), inputs - inputs.mean(0)
    return (inputs @ np.linalg.lstsq(inputs, outputs, 1e-6)[0]).var(0) / (outputs.var(0) + 1e-12)
