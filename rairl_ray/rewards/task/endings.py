"""Whether the expert wants its episodes to terminate, and in which states."""

from collections.abc import Sequence

import numpy as np

from rairl_ray.rewards.task.episodes import Trace, joined, part
from rairl_ray.rewards.task.quantities import Quantity, Steps, measure
from rairl_ray.rewards.task.terms import Wish, rounded, shortfalls

# The shares of weak episodes that the first condition of a goal, and each further one, must fail.
_FIRST, _FURTHER = 0.25, 0.03


def seeks_the_end(expert: Sequence[Trace], weak: Sequence[Trace]) -> bool:
    """It gets there sooner than weak behaviour does, or else it heads there, as in a landing.

    An expert that falls over in the end, only later than others, does neither.
    """
    ended = [trace for trace in expert if trace.terminated]
    if 2 * len(ended) <= len(expert):
        return False
    if _rate(expert) > _rate(weak):
        return True
    if len(ended) < 0.8 * len(expert):
        return False
    last = _last_steps(ended).states
    scale = joined([trace.steps for trace in (*ended, *weak)]).states.std(0) + 1e-6
    early, late = np.mean([_distances_to_end(trace, scale) for trace in ended], 0)
    always_alike = len(ended) > 1 and not np.ptp(last, axis=0).any()
    return bool(late < early / 2 or always_alike)


def goal_conditions(
    expert: Sequence[Trace], weak: Sequence[Trace], visited: Steps, quantities: Sequence[Quantity]
) -> list[Wish]:
    """The fewest wishes that the expert's last states meet and the weak ones' do not."""
    if not any(trace.terminated for trace in weak):
        return []
    # A point's coordinates say more than the distance to it.
    quantities = [one for one in quantities if one.kind != "distance" or one.is_between_positions]
    # A crash can end at rest too. The state before it tells the two apart.
    columns = [one for one in quantities if one.kind == "column"]
    quantities += [Quantity("previous", f"previous {one.name}", one.columns) for one in columns]
    ours, theirs = _last_steps(expert), _last_steps(weak)
    good, bad = measure(quantities, ours), measure(quantities, theirs)
    center = np.median(good, 0)
    # A median, since the expert may fail now and then.
    own, far = np.median(np.abs(good - center), 0), np.abs(bad - center).mean(0)
    anywhere = np.abs(measure(quantities, visited) - center).mean(0)
    slack = np.maximum(5 * own, 0.1 * np.maximum(far, anywhere))
    wishes = [
        _within(quantity, middle, reach)
        for quantity, middle, reach, distance in zip(quantities, center, slack, far, strict=True)
        if reach < distance / 2
    ]
    missed, failed = (shortfalls(wishes, side) > 0 for side in (ours, theirs))
    chosen: list[Wish] = []
    while wishes:
        # Only the first may take some of the expert's endings for failures.
        counts = failed.sum(0) * (~missed.any(0) if chosen else 1)
        best = int(counts.argmax())
        if counts[best] < (_FURTHER if chosen else _FIRST) * len(weak):
            break
        chosen.append(wishes[best])
        missed, failed = missed[~missed[:, best]], failed[~failed[:, best]]
    return chosen


def _within(quantity: Quantity, middle: float, reach: float) -> Wish:
    low = None if quantity.kind == "distance" else rounded(middle - reach, reach)
    return Wish(quantity, low, rounded(middle + reach, reach))


def _rate(traces: Sequence[Trace]) -> float:
    return sum(trace.terminated for trace in traces) / sum(trace.length for trace in traces)


def _last_steps(traces: Sequence[Trace]) -> Steps:
    return joined([part(trace.steps, slice(-1, None)) for trace in traces if trace.terminated])


def _distances_to_end(trace: Trace, scale: np.ndarray) -> tuple[float, float]:
    """The means over the episode's first and last quarters."""
    states = trace.steps.states
    distances = np.linalg.norm((states - states[-1]) / scale, axis=1)
    quarter = max(len(states) // 4, 1)
    return distances[:quarter].mean(), distances[-quarter:].mean()
