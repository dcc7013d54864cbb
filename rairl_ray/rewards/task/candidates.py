"""The quantities that a reward might be about, found from the states alone."""

import os
import re
from collections.abc import Sequence

import numpy as np

from rairl_ray.rewards.task.quantities import Quantity, Steps
from rairl_ray.rewards.task.terms import rounded

_MAX_COLUMNS, _PAIR_ROWS = 256, 128
_CLOSE, _STILL, _ALIKE = 0.25, 0.1, 0.6
_DISTANCE = "distance from {} to {}"
# With fewer episodes, two lone columns are too often close by chance.
_EPISODES_FOR_A_LONE_PAIR = 5


def find_quantities(
    expert: Steps, weak: Steps, moves: np.ndarray, names: Sequence[str], episodes: int
) -> list[Quantity]:
    """Columns, angles in place of their cosines and sines, distances, and the user's features.

    `moves` has the sizes of each column's first and second differences in weak behaviour.
    """
    kept = _informative_columns(expert.states, weak.states)
    good, bad = (_few(side.states)[:, kept].astype(np.float64) for side in (expert, weak))
    circle = np.abs(bad[:, :, None] ** 2 + bad[:, None] ** 2 - 1).max(0) < 1e-3
    # Two columns of a one-hot code lie on a circle too.
    circle &= (np.abs(bad[:, :, None] * bad[:, None]) > 0.01).any(0)
    angles = []
    for pair in np.argwhere(np.triu(circle, 1)):
        cos, sin = sorted(kept[pair].tolist(), key=lambda column: "sin" in names[column])
        center = np.arctan2(expert.states[:, sin].mean(), expert.states[:, cos].mean())
        name = _angle_name(names[cos], names[sin])
        angles.append(Quantity("angle", name, (cos, sin), (round(float(center), 2),)))
    plain = kept[~np.triu(circle, 1).any(0) & ~np.triu(circle, 1).any(1)].tolist()
    distances = [
        Quantity(
            "distance", _DISTANCE.format(_place(names, one), _place(names, other)), (*one, *other)
        )
        for one, other in _positions(kept[np.argwhere(_brought_together(good, bad))])
        if len(one) > 1 or episodes >= _EPISODES_FOR_A_LONE_PAIR
    ]
    distances += _distances_to_points(expert.states, weak.states, moves, plain, names)
    columns = [Quantity("column", names[column], (column,)) for column in plain]
    return [*(Quantity("feature", name) for name in expert.features), *distances, *angles, *columns]


def _few(states: np.ndarray) -> np.ndarray:
    return states[np.linspace(0, len(states) - 1, _PAIR_ROWS).astype(int)]


def _informative_columns(expert: np.ndarray, weak: np.ndarray) -> np.ndarray:
    """Without constants and copies. Of very many, those in which the two sides differ most."""
    both = np.concatenate([expert, weak])
    firsts = np.unique(both, axis=1, return_index=True)[1]
    varying = np.sort(firsts[np.ptp(both[:, firsts], axis=0) > 1e-6])
    center = np.median(expert[:, varying], 0)
    near, far = (np.abs(side[:, varying] - center).mean(0) for side in (expert, weak))
    return np.sort(varying[np.argsort(near / (near + far), kind="stable")[:_MAX_COLUMNS]])


def _brought_together(expert: np.ndarray, weak: np.ndarray) -> np.ndarray:
    """The pairs of columns that vary, but that the expert, and only the expert, makes equal."""
    # The rows are in order of episode, so this pairs each with another episode's.
    elsewhere = np.roll(expert, len(expert) // 2, 0)
    gap = np.median(np.abs(expert[:, :, None] - expert[:, None]), 0)
    by_chance = np.quantile(np.abs(expert[:, :, None] - elsewhere[:, None]), 0.6, axis=0)
    weak_gap = np.abs(weak[:, :, None] - weak[:, None]).mean(0)
    center = np.median(expert, 0)
    varies = np.abs(expert - center).mean(0) > _CLOSE * np.abs(weak - center).mean(0)
    close = gap < _CLOSE * np.minimum(by_chance, weak_gap)
    return np.triu(close & varies & varies[:, None], 1)


def _positions(pairs: np.ndarray) -> list[tuple[range, range]]:
    """Up to three such pairs in a row are the coordinates of two positions."""
    left, found = {(int(one), int(other)) for one, other in pairs}, []
    while left:
        (one, other), size = min(left), 0
        while size < min(3, other - one) and (one + size, other + size) in left:
            left.remove((one + size, other + size))
            size += 1
        found.append((range(one, one + size), range(other, other + size)))
    return found


def _distances_to_points(
    expert: np.ndarray, weak: np.ndarray, moves: np.ndarray, plain: list[int], names: Sequence[str]
) -> list[Quantity]:
    """Neighbouring columns that the expert holds still, and that move alike, are one position."""
    point = np.median(expert, 0)
    far = np.abs(weak - point).mean(0)
    still = np.median(np.abs(expert - point), 0) < _STILL * far
    runs: list[list[int]] = []
    for column in (column for column in plain if still[column] and moves[:, column].all()):
        follows = runs and runs[-1][-1] == column - 1 and len(runs[-1]) < 3
        if follows and np.abs(np.log(moves[:, column] / moves[:, column - 1])).max() < _ALIKE:
            runs[-1].append(column)
        else:
            runs.append([column])
    found = []
    for run in (run for run in runs if len(run) > 1):
        origin = tuple(rounded(point[column], far[run].max()) for column in run)
        name = _DISTANCE.format(_place(names, run), f"({', '.join(f'{x:g}' for x in origin)})")
        found.append(Quantity("distance", name, tuple(run), origin))
    return found


def _angle_name(cos: str, sin: str) -> str:
    shared = re.sub(r"cos(ine)?( of)?", "", cos).strip(" _()")
    return shared if "cos" in cos and shared else f"angle of {cos} and {sin}"


def _place(names: Sequence[str], columns: Sequence[int]) -> str:
    """Such as "goal" for all of goal[0] and goal[1], "state[2:5]", or "(x, y)"."""
    own = [names[column] for column in columns]
    stem = os.path.commonprefix(own)  # noqa: RUF071 (they are not paths)
    if len(own) == 1 or "[" not in stem:
        stem = stem.strip(" _.")
        return stem if len(stem) > 2 or len(own) == 1 else f"({', '.join(own)})"
    stem, first = own[0].rstrip("]").rsplit("[", 1)
    whole = first == "0" and f"{stem}[{len(own)}]" not in names
    return stem if whole or not first.isdigit() else f"{stem}[{first}:{int(first) + len(own)}]"
