"""Where episodes end, and which row follows which."""

from collections.abc import Sequence

import numpy as np

from rairl_ray.demos.recording import Columns, flagged
from rairl_ray.demos.steps import Steps
from rairl_ray.envs.facts import EnvFacts
from rairl_ray.errors import InputError

Boundaries = int | str | Sequence[int] | None


def number_parts(
    columns: Columns, lengths: np.ndarray | None, given: Boundaries, notes: list[str]
) -> np.ndarray:
    """A number for each row, which rises wherever something but an end flag parts the rows."""
    ends = _marked_ends(columns, lengths) | _given_ends(columns, given, notes)
    return np.append(0, ends[:-1].cumsum())


def split_observations(columns: Columns) -> None:
    """Each episode may have one observation more than it has actions."""
    observations, rows = columns["observations"], np.arange(len(columns["actions"]))
    if len(observations) == len(rows):
        return
    for ends in (_part_ends(columns), _part_ends(columns) | flagged(columns)):
        if len(observations) == len(rows) + ends.sum():
            here = rows + ends.cumsum() - ends
            columns["observations"] = observations[here]
            columns["next_observations"] = observations[here + 1]
            return
    if len(observations) > len(rows) + ("next_observations" not in columns):
        raise InputError(
            f"'observations' has {len(observations):,} rows, but {len(rows):,} actions in "
            f"{ends.sum():,} episodes need {len(rows):,} or {len(rows) + ends.sum():,}."
        )
    columns["observations"] = observations[:-1]


def find_steps(
    columns: Columns, given: Boundaries, may_leak: bool, env: EnvFacts | None, notes: list[str]
) -> Steps:
    observations, rows = columns["observations"], len(columns["actions"])
    ends = _part_ends(columns) | flagged(columns)
    last_rows = np.flatnonzero(ends | _breaks(columns, ends, notes))
    limit = env.time_limit if env else None
    if limit and rows > limit and len(last_rows) == 1 and not _tells_ends(columns, given):
        raise InputError(
            f"It marks no episode ends in {rows:,} rows, but {env and env.name} ends an episode "
            f"after {limit}. Set 'demo_boundaries' to 'jumps' to find them from jumps in the "
            "observations, to every episode's length, or to a list of the episodes' first rows."
        )
    known = np.ones(rows, bool)
    if (following := columns.get("next_observations")) is not None:
        leaked = continues(columns)[last_rows[:-1]]
        # In a task with few states, an episode can really end where the next one starts.
        moves = (following[last_rows] != observations[last_rows]).any()
        if may_leak and len(leaked) and leaked.all() and moves:
            known[last_rows] = False
            notes.append(f"{len(last_rows)} last steps have the next reset as their successor.")
    else:
        following = columns["final"] if "final" in columns else np.roll(observations, -1, axis=0)
        known[last_rows] = columns["closed"][last_rows] if "closed" in columns else False
        if "steps" in columns and (inner := known[:-1] & ~ends[:-1]).any():
            gaps = np.diff(columns["steps"])
            if (skips := inner & (gaps > 1.5 * np.median(gaps[inner]))).any():
                known[:-1] &= ~skips
                notes.append(f"{skips.sum()} steps are followed by missing rows.")
    chained = "next_observations" not in columns and "final" not in columns
    observed = np.ones(rows, bool)
    return Steps(observations, columns["actions"], following, observed, known, last_rows, chained)


def _part_ends(columns: Columns) -> np.ndarray:
    return np.append(np.diff(columns["part"]) != 0, True)


def _tells_ends(columns: Columns, given: Boundaries) -> bool:
    """Whether a lone episode is one on good evidence."""
    told = {"next_observations", "steps"} & set(columns)
    return given is not None or bool(told) or flagged(columns)[-1]


def _marked_ends(columns: Columns, lengths: np.ndarray | None) -> np.ndarray:
    ends = np.zeros(len(columns["actions"]), bool)
    if lengths is not None:
        ends[lengths.cumsum() - 1] = True
    if "starts" in columns:
        ends[:-1] |= columns["starts"][1:]
    if "episode_ids" in columns:
        ends[:-1] |= columns["episode_ids"][1:] != columns["episode_ids"][:-1]
    if "steps" in columns:
        ends[:-1] |= columns["steps"][1:] <= columns["steps"][:-1]
    return ends


def _given_ends(columns: Columns, given: Boundaries, notes: list[str]) -> np.ndarray:
    ends = np.zeros(len(columns["actions"]), bool)
    if given == "jumps":
        ends[:-1] = _jumps(
            *(np.nan_to_num(columns[r][: len(ends)]) for r in ("observations", "actions"))
        )
        notes.append(f"Inferred {ends.sum()} episode ends from jumps in the observations.")
    elif isinstance(given, int) and given > 0:
        ends[given - 1 :: given] = True
    elif isinstance(given, list | tuple) and all(0 <= row < len(ends) for row in given):
        ends[np.array(given, int) - 1] = True
    elif given is not None:
        raise InputError(
            f"'demo_boundaries' is {given!r}. Use 'jumps', an episode length, or a list of "
            f"first rows below {len(ends)}."
        )
    return ends


def _jumps(observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Steps that a linear model of the dynamics misses by far more than it misses the rest."""
    steps = len(observations) - 1
    inputs = np.column_stack([observations[:-1], actions[:-1].reshape(steps, -1), np.ones(steps)])
    change = np.diff(observations, axis=0)
    fitted = np.ones(steps, bool)
    for _ in range(3):
        model = np.linalg.lstsq(inputs[fitted], change[fitted], rcond=None)[0]
        error = np.abs(change - inputs @ model)
        usual = np.quantile(error, 0.9, axis=0) + 1e-3 * np.abs(change).mean(0) + 1e-9
        surprise = (error / usual).max(1)
        fitted = surprise <= np.quantile(surprise, 0.9)
    return surprise > 20


def _breaks(columns: Columns, known: np.ndarray, notes: list[str]) -> np.ndarray:
    """Unmarked rows after which the next row does not start where this one led."""
    breaks = np.zeros_like(known)
    if "next_observations" not in columns:
        return breaks
    breaks[:-1] = ~continues(columns) & ~known[:-1]
    if breaks.sum() > (~known[:-1]).sum() / 2:
        notes.append("The rows are not consecutive steps, so episodes and returns are uncertain.")
        return np.zeros_like(known)
    if breaks.any():
        notes.append(f"Inferred {breaks.sum()} episode ends from breaks in the observations.")
    return breaks


def continues(columns: Columns) -> np.ndarray:
    """For each row but the last, whether its next observation is the next row's observation."""
    return (columns["next_observations"][:-1] == columns["observations"][1:]).all(1)
