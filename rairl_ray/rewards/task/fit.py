"""From episodes of all skill levels to a task reward. `docs/reward.md` gives the reasons."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rairl_ray.rewards.task import ranking
from rairl_ray.rewards.task.candidates import find_quantities
from rairl_ray.rewards.task.endings import goal_conditions, seeks_the_end
from rairl_ray.rewards.task.episodes import Trace, drawn, joined, part, windows
from rairl_ray.rewards.task.model import TaskModel
from rairl_ray.rewards.task.quantities import EFFORT, Quantity, Steps, measure
from rairl_ray.rewards.task.terms import Term, Wish, rounded, shortfalls
from rairl_ray.rewards.task.wishes import prior_penalties, shape_wishes

_ROWS, _PAIRS, _START_PAIRS, _MAX_CANDIDATES = 1024, 2000, 300, 48
# Of the penalty at which no term would be left.
_SPARSITY = 0.12
_MIN_GAP, _MIN_SUPPORT, _ALIKE = 0.1, 0.6, 0.9
_UNIFORM_EFFORT = 1 / 3
# A failure is this much worse than the weakest behaviour, or a dash and a fall would pay.
_FAILURE_MARGIN = 0.5


class _Pairs(NamedTuple):
    """The worse window's shortfalls less the better one's, and the two episodes' numbers."""

    gaps: np.ndarray
    episodes: np.ndarray


def fit_model(
    expert: Sequence[Trace],
    weakened: Sequence[Trace],
    names: Sequence[str],
    discrete: bool,
    rng: np.random.Generator,
) -> TaskModel:
    weak = [trace for trace in weakened if trace.weakness > 0.5]
    seeks = seeks_the_end(expert, weak)
    settled = [_settled(trace, seeks) for trace in expert]
    good, bad = drawn(settled, _ROWS, rng), drawn([trace.steps for trace in weak], _ROWS, rng)
    moves = [sum(np.abs(np.diff(t.steps.states, n, 0)).sum(0) for t in weak) for n in (1, 2)]
    quantities = find_quantities(good, bad, np.asarray(moves), names, len(expert))
    wishes = [*_wishes(quantities, good, bad, weakened), Wish(EFFORT, None, 0.0)]
    pairs = _pairs(wishes, settled, weakened, rng)

    penalties = prior_penalties(wishes[:-1], [trace.steps for trace in weak])
    lead = shortfalls(wishes, bad).mean(0) - shortfalls(wishes, good).mean(0)
    weights, support = np.zeros((2, len(wishes)))
    weights[:-1], support[:-1] = _select(pairs, penalties, lead[:-1] > 0, rng)
    if not discrete and lead[-1] > 0 and _works_gently(expert):
        weights[-1], support[-1] = _weigh_effort(pairs, weights, weights @ lead, rng)

    costs = np.concatenate([windows(shortfalls(wishes, t.steps) @ weights) for t in weak])
    own_cost = (shortfalls(wishes, good) @ weights).mean()
    worst = max(np.quantile(costs, 0.9), own_cost + weights @ lead)
    unit = worst - own_cost if weights.any() else 1.0
    terms = [
        Term(
            wishes[index],
            float(weights[index] / unit),
            float(weights[index] * lead[index] / (weights @ lead)),
            float(support[index]),
            _alternatives(wishes, pairs.gaps, index, weights),
            *(_usual_range(wishes[index].quantity(side)) for side in (good, bad)),
        )
        for index in sorted(
            np.flatnonzero(weights).tolist(), key=lambda at: -weights[at] * lead[at]
        )
    ]
    floor = float(worst / unit)
    # Where episodes end by failing, steps must earn something, or short ones would sum to more.
    # Elsewhere they cost something, so that a new critic's zeros draw its agent to the unknown.
    survives = not seeks and any(trace.terminated for trace in weakened)
    best = floor if survives else 0.0
    failure = best - floor - _FAILURE_MARGIN
    margins = pairs.gaps[pairs.episodes[:, 0] < len(expert)] @ weights
    accuracy = float((1 + np.sign(margins)).mean() / 2)
    goal = goal_conditions(expert, weak, bad, quantities) if seeks else None
    return TaskModel(terms, best, goal, best + 1, failure, accuracy, len(expert), len(weakened))


def _settled(trace: Trace, seeks_end: bool) -> Steps:
    """Where the expert gets to says what it wants. How it gets there depends on the dynamics."""
    rows = len(trace.steps.states)
    kept = rows // 10 if seeks_end and trace.terminated else rows // 2
    return part(trace.steps, slice(-max(kept, 1), None))


def _wishes(
    quantities: Sequence[Quantity], good: Steps, bad: Steps, weakened: Sequence[Trace]
) -> list[Wish]:
    ours, theirs = measure(quantities, good), measure(quantities, bad)
    deviations = np.concatenate(
        [t.weakness * (windows(measure(quantities, t.steps)) - ours.mean(0)) for t in weakened]
    )
    below = np.maximum(-deviations, 0).sum(0) / (np.abs(deviations).sum(0) + 1e-12)
    return shape_wishes(quantities, ours, theirs, below)


def _pairs(
    wishes: Sequence[Wish],
    settled: Sequence[Steps],
    weakened: Sequence[Trace],
    rng: np.random.Generator,
) -> _Pairs:
    """The expert above any other, and the less weakened above the more, by how far apart they are.

    The expert also beats the first states, which keeps an agent from staying where it starts.
    """
    means = [windows(shortfalls(wishes, one)) for one in (*settled, *(t.steps for t in weakened))]
    levels = np.array([0] * len(settled) + [trace.weakness for trace in weakened])
    ways = np.array([-1] * len(settled) + [trace.way for trace in weakened])
    apart = np.maximum(levels - levels[:, None], 0)
    of_expert, in_order = apart * (ways[:, None] < 0), apart * (ways == ways[:, None])
    chances = (of_expert / of_expert.sum() + in_order / in_order.sum()).ravel() / 2
    episodes = np.column_stack(np.divmod(rng.choice(apart.size, _PAIRS, p=chances), len(levels)))
    episodes[:_START_PAIRS, 0] = rng.integers(len(settled), size=_START_PAIRS)
    counts = np.array([*map(len, means)])
    chosen = (counts.cumsum() - counts)[episodes] + rng.integers(counts[episodes])
    better, worse = np.concatenate(means)[chosen.T]
    starts = shortfalls(wishes, joined([part(trace.steps, slice(1)) for trace in weakened]))
    worse[:_START_PAIRS] = starts[episodes[:_START_PAIRS, 1] - len(settled)]
    return _Pairs(worse - better, episodes)


def _select(
    pairs: _Pairs, penalties: np.ndarray, allowed: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The weight and the support of each wish but the last."""
    scale = np.sqrt(np.square(pairs.gaps[:, :-1]).mean(0)) + 1e-12
    gaps = pairs.gaps[:, :-1] / scale
    weights, support = np.zeros((2, len(scale)))
    merit = allowed * (gaps.mean(0) > _MIN_GAP) * gaps.mean(0) / penalties
    tried = np.argsort(-merit, kind="stable")[: min(np.count_nonzero(merit), _MAX_CANDIDATES)]
    if len(tried):
        penalties = penalties * _SPARSITY * merit.max() / 2
        support[tried] = ranking.support(gaps[:, tried], penalties[tried], pairs.episodes, rng)
        kept = tried[support[tried] >= min(_MIN_SUPPORT, support.max())]
        weights[kept] = ranking.fit_weights(gaps[:, kept], penalties[kept]) / scale[kept]
    return weights, support


def _works_gently(expert: Sequence[Trace]) -> bool:
    """Whether it acts less than a random policy does while it moves. Resting says nothing."""
    efforts = np.concatenate([EFFORT(trace.steps)[1:] for trace in expert])
    moves = [np.linalg.norm(np.diff(trace.steps.states, axis=0), axis=1) for trace in expert]
    return bool((efforts - _UNIFORM_EFFORT) @ np.concatenate(moves) < 0)


def _weigh_effort(
    pairs: _Pairs, weights: np.ndarray, most: float, rng: np.random.Generator
) -> tuple[float, float]:
    """After the states' terms, and never above their worth: noise alone would make it the best."""
    choices = np.linspace(0, most, 41)
    margins = (pairs.gaps @ weights)[:, None] + pairs.gaps[:, -1:] * choices
    slopes = pairs.gaps[:, -1] * (1 - np.tanh(margins[:, 0] / 2))
    support = float((slopes @ ranking.resampled(pairs.episodes, rng) > 0).mean())
    return choices[ranking.loss(margins).argmin()] * (support >= _MIN_SUPPORT), support


def _alternatives(
    wishes: Sequence[Wish], gaps: np.ndarray, index: int, weights: np.ndarray
) -> list[str]:
    """Up to three unused wishes, about other columns, that could stand in for this one."""
    units = gaps / (np.linalg.norm(gaps, axis=0) + 1e-12)
    likeness = units[:, index] @ units * (weights == 0)
    alike = (wishes[other] for other in np.argsort(-likeness) if likeness[other] > _ALIKE)
    own = set(wishes[index].quantity.columns)
    return [str(wish) for wish in alike if not own & set(wish.quantity.columns)][:3]


def _usual_range(values: np.ndarray) -> list[float]:
    low, high = np.quantile(values, [0.1, 0.9])
    return [rounded(bound, max(high - low, 0.01 * abs(high))) for bound in (low, high)]
