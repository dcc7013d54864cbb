"""Where episodes end, and whether the task or a time limit ended each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rairl_ray.envs.facts import EnvFacts
from rairl_ray.errors import InputError

Boundaries = int | str | Sequence[int] | None
Columns = dict[str, np.ndarray]

_END_FLAGS = ("terminated", "truncated", "dones", "ends")
_NEVER_TERMINATE = ("Pendulum", "HalfCheetah", "Swimmer", "Reacher", "Pusher", "HumanoidStandup")


class Episodes(NamedTuple):
    last_rows: np.ndarray
    terminated: np.ndarray
    finished: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.last_rows, prepend=-1)


def find_episodes(
    columns: Columns,
    lengths: np.ndarray | None,
    given: Boundaries,
    env: EnvFacts | None,
    notes: list[str],
) -> Episodes:
    rows = len(columns["actions"])
    flagged = np.zeros(rows, bool)
    for role in set(_END_FLAGS) & set(columns):
        flagged |= columns[role]
    marked = _marked_ends(columns, lengths) | _given_ends(columns, given, notes)
    ends = flagged | marked | _breaks(columns, flagged | marked, notes)
    ends[-1] = True
    last_rows = np.flatnonzero(ends)
    lengths = np.diff(last_rows, prepend=-1)
    limit = env.time_limit if env else None
    if limit and lengths.max() > limit and len(lengths) == 1 and not _tells_ends(columns, given):
        raise InputError(
            f"It marks no episode ends in {rows:,} rows, but {env and env.name} ends an episode "
            f"after {limit}. Set 'demo_boundaries' to 'jumps' to find them from jumps in the "
            "observations, to every episode's length, or to a list of the episodes' first rows."
        )

    timed_out = _timed_out(lengths, limit)
    has_flags = any(role in columns for role in _END_FLAGS)
    finished = flagged[last_rows] | timed_out | (not has_flags)
    terminated = _terminated(columns, last_rows, timed_out, env, notes)
    if finished.any() and not finished.all():
        notes.append(f"{(~finished).sum()} unfinished episodes do not count in the mean return.")
    return Episodes(last_rows, terminated, finished)


def _tells_ends(columns: Columns, given: Boundaries) -> bool:
    """Whether a lone episode is one on good evidence."""
    flags = (columns[role][-1] for role in _END_FLAGS if role in columns)
    return given is not None or "next_observations" in columns or "steps" in columns or any(flags)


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
        ends[:-1] = _jumps(columns["observations"][: len(ends)], columns["actions"])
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


def _timed_out(lengths: np.ndarray, limit: int | None) -> np.ndarray:
    """Also under the recorder's own limit: a round length that is the longest and the usual one."""
    longest = lengths.max()
    at_longest = lengths == longest
    own_limit = longest % 50 in (0, 49) and at_longest.sum() >= max(2, len(lengths) / 2)
    if limit is None or longest > limit:
        return at_longest & (own_limit or longest % 50 == 0)
    return (lengths == limit) | (at_longest & own_limit)


def _terminated(
    columns: Columns,
    last_rows: np.ndarray,
    timed_out: np.ndarray,
    env: EnvFacts | None,
    notes: list[str],
) -> np.ndarray:
    flags = {role: columns[role][last_rows] for role in _END_FLAGS if role in columns}
    if "terminated" in flags and "truncated" in flags:
        return flags["terminated"]
    if env and env.name.split("-v")[0] in _NEVER_TERMINATE:
        timed_out = np.ones_like(timed_out)
    timed_out = timed_out | flags.get("truncated", False)
    done = flags.get("terminated", flags.get("dones"))
    if done is not None:
        if (done & timed_out).any():
            notes.append(f"{(done & timed_out).sum()} 'done' flags are time limits.")
        return done & ~timed_out
    # Without a flag, only the other episodes can tell an early end from the end of the file.
    terminated = ~timed_out
    terminated[-1] &= terminated[:-1].any()
    if terminated.any():
        notes.append(f"Inferred {terminated.sum()} terminations from episodes that end early.")
    return terminated
