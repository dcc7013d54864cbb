"""Rows that are no steps: padding, a buffer's unfilled tail, closing rows and autoreset rows."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from rairl_ray.demos.recording import END_FLAGS, Columns, flagged


def drop_fillers(columns: Columns, notes: list[str]) -> Columns:
    """Rows that only showed an episode's last observation leave it in 'final', with 'closed'."""
    closing = _without_action(columns)
    for role in set(END_FLAGS) & set(columns):
        columns[role][:-1] |= columns[role][1:] & closing[1:]
    columns = _without(columns, closing, closing)
    for find in (_marked, _after_the_end, _constant_tails):
        if (padding := find(_Rows(columns))).any():
            notes.append(f"Dropped {padding.sum():,} rows of padding.")
            columns = _without(columns, padding)
    rows = _Rows(columns)
    if (resets := _autoresets(rows)).any():
        notes.append(f"Dropped {resets.sum():,} rows that only reset the environment.")
        return _without(columns, resets, resets)
    if _flags_come_late(rows):
        notes.append("The flags mark each episode's first row, not its last.")
        columns |= {r: np.append(columns[r][1:], False) for r in END_FLAGS if r in columns}
    return columns


def drop_frozen_tails(
    columns: Columns, moves: Callable[..., np.ndarray], notes: list[str]
) -> Columns:
    """Copies of an episode's last row, if the environment would not stand still there."""
    rows = _Rows(columns)
    ends, starts = rows.tails()
    ends, starts = ends[ends > starts], starts[ends > starts]
    if not len(ends) or rows.following is not None or rows.flagged.any() or rows.few_states:
        return columns
    padding, moving = rows.none.copy(), moves(rows.observations[ends], columns["actions"][ends])
    for start, end in zip(starts[moving], ends[moving], strict=True):
        padding[start + 1 : end + 1] = True
    if padding.any():
        notes.append(f"Dropped {padding.sum():,} rows of padding.")
    return _without(columns, padding)


class _Rows:
    def __init__(self, columns: Columns) -> None:
        self.columns, self.flagged = columns, flagged(columns)
        self.observations, self.following = (
            columns["observations"],
            columns.get("next_observations"),
        )
        self.actions = columns["actions"].reshape(len(self.flagged), -1)
        self.same_part = _before(np.diff(columns["part"]) == 0)
        self.after_flag = _before(self.flagged[:-1])
        self.none = np.zeros_like(self.flagged)

    def all_equal(self, rows: Any, others: Any) -> np.ndarray:
        wide = [self.observations, self.actions, self.following]
        return np.all([(a[rows] == a[others]).all(1) for a in wide if a is not None], axis=0)

    def tails(self) -> tuple[np.ndarray, np.ndarray]:
        """Each part's last row, and the first of the equal rows that lead up to it."""
        repeats = self.same_part & _before(self.all_equal(slice(1, None), slice(-1)))
        starts = np.maximum.accumulate(np.where(repeats, 0, np.arange(len(repeats))))
        ends = np.flatnonzero(np.append(~self.same_part[1:], True))
        return ends, starts[ends]

    def blank(self, rows: np.ndarray) -> np.ndarray:
        arrays = [self.observations, self.actions, self.following, self.columns.get("rewards")]
        used = [a[rows].reshape(len(rows), -1) for a in arrays if a is not None and len(rows)]
        return ~np.any([array.any(1) for array in used], axis=0) if used else self.none[:0]

    def joined(self, rows: np.ndarray) -> np.ndarray:
        """Whether each row starts where the one before it led."""
        before = self.observations if self.following is None else self.following
        return (self.observations[rows] == before[rows - 1]).all(1)

    def size(self, rows: np.ndarray) -> np.ndarray:
        """Of the change over each row, where 1 is large for a step."""
        return (np.abs(self._change(rows)) / self.large_change).max(1)

    @cached_property
    def few_states(self) -> bool:
        """Then rows can be equal by chance."""
        some = self.observations[~self.flagged & self.observations.any(1)][:1000]
        moves = some[np.append(True, (some[1:] != some[:-1]).any(1))[: len(some)]]
        return len(np.unique(moves, axis=0)) < max(0.9 * len(moves), 5)

    @cached_property
    def large_change(self) -> np.ndarray:
        rows = np.flatnonzero(self.same_part[1:] & ~self.flagged[:-1] & ~self.after_flag[:-1])
        change = np.nan_to_num(np.abs(self._change(rows[:: len(rows) // 5000 + 1])))
        change = change[change.any(1)]
        if not len(change):
            return np.full(self.observations.shape[1], np.inf)
        large = np.quantile(change, 0.9, axis=0)
        return np.where(large > 0, large, np.where(change.any(0), change.max(0), np.inf))

    def _change(self, rows: np.ndarray) -> np.ndarray:
        then = self.observations[rows + 1] if self.following is None else self.following[rows]
        return then - self.observations[rows]


def _before(values: np.ndarray) -> np.ndarray:
    return np.append(False, values)


def _without(columns: Columns, dropped: np.ndarray, closing: np.ndarray | None = None) -> Columns:
    if not dropped.any():
        return columns
    if closing is not None and "next_observations" not in columns:
        closed = np.append(closing[1:] & np.isfinite(columns["observations"][1:]).all(1), False)
        columns = columns | {"final": np.roll(columns["observations"], -1, 0), "closed": closed}
    # No transition leads across the gap.
    columns = columns | {"part": columns["part"] + dropped.cumsum()}
    return {role: values[~dropped] for role, values in columns.items()}


def _without_action(columns: Columns) -> np.ndarray:
    """At the ends of episodes. Anywhere else, a missing action is an error."""
    rows = _Rows(columns)
    missing: Any = np.isnan(rows.actions).all(1)
    if not missing.any() or missing.all():
        return rows.none
    last = np.flatnonzero(missing & ~np.append(missing[1:] & rows.same_part[1:], False))
    first = np.flatnonzero(missing & ~(_before(missing[:-1]) & rows.same_part))
    ends = np.append(~rows.same_part[1:], True)
    at_ends = ends[last] | rows.flagged[last] | rows.after_flag[first]
    # One episode in many that lacks its last action has lost a value.
    closed = 2 * len(last) >= ends.sum() or np.isnan(rows.observations[last]).all()
    return missing if at_ends.all() and closed else rows.none


def _marked(rows: _Rows) -> np.ndarray:
    padding = rows.columns.get("padding", rows.none)
    return rows.none if padding.all() else padding


def _after_the_end(rows: _Rows) -> np.ndarray:
    """A flag that stays on. Episodes of one step look alike, but they start afresh."""
    held = rows.flagged & rows.after_flag & rows.same_part
    if not held.any() or rows.flagged.all():
        return rows.none
    at, fresh = np.flatnonzero(held), np.flatnonzero(rows.after_flag & ~rows.flagged)
    to_the_end = not rows.same_part[fresh].any() and not rows.same_part[1:].all()
    idle = rows.blank(at) | ((rows.all_equal(at, at - 1) | rows.joined(at)) & (not rows.few_states))
    zero_is_a_state = not rows.observations[~rows.flagged].any(1).all()
    # Where episodes really start like this, it shows nothing.
    usual = len(fresh) and (rows.joined(fresh).any() or (zero_is_a_state and rows.blank(at).any()))
    return held if to_the_end or (idle.all() and not usual) else rows.none


def _constant_tails(rows: _Rows) -> np.ndarray:
    """An agent can also come to rest, so there has to be a sign that the episode was over."""
    padding, observations = rows.none.copy(), rows.observations
    if rows.flagged.all() or (observations == observations[0]).all():
        return padding
    ends, starts = rows.tails()
    blank = rows.blank(ends)
    # Nobody numbers the episodes that were never played.
    if rows.few_states and len(set(rows.columns.get("episode_ids", padding)[ends[blank]])) > 1:
        return padding
    for start, end, is_blank in np.column_stack([starts, ends, blank])[blank | (ends > starts)]:
        padding[_padding_start(rows, start, end, is_blank) : end + 1] = True
    return padding if not padding.all() else rows.none


def _padding_start(rows: _Rows, start: int, end: int, blank: bool) -> int:
    observations, following = rows.observations, rows.following
    if rows.flagged[end] and not rows.flagged[start]:
        return end + 1
    if rows.few_states and rows.same_part[1:].all() and not (blank and end - start > 5):
        return end + 1
    if following is not None and (following[end] != observations[end]).any():
        # The last step was repeated: each copy starts from before it.
        return start + 1
    if not rows.same_part[start]:
        unused = blank and not rows.flagged[end] and (end > start or observations[0].any())
        return start if unused else end + 1
    # The first row of padding can still hold the last observation.
    bridge = bool(
        following is not None
        and rows.same_part[start - 1]
        and not rows.flagged[start - 1]
        and rows.joined(np.array([start - 1, start])).all()
        and (rows.actions[start - 1] == rows.actions[end]).all()
    )
    if rows.after_flag[start] and (end > start or observations[0].any()):
        return start
    if bridge and rows.after_flag[start - 1]:
        return start - 1
    leaps = (np.abs(observations[start - 1]) / rows.large_change).max() > 2
    broken = following is not None and not rows.joined(np.array([start]))[0]
    return start - bridge if blank and (leaps or broken) and not rows.flagged[end] else end + 1


def _autoresets(rows: _Rows) -> np.ndarray:
    """Gymnasium's vector environments spend the step after an end on the reset."""
    ends = rows.flagged & ~rows.after_flag
    at = np.flatnonzero(_before(ends[:-1]) & ~rows.flagged)
    at = at[(at < len(ends) - 1) | (rows.following is not None)]
    if rows.following is not None:
        at = at[rows.same_part[at] | rows.joined(at)]
    elif rows.same_part[at].any():
        at = at[rows.same_part[at]]
    rewards = rows.columns.get("rewards", np.zeros(len(ends)))
    if (
        not len(at)
        or rewards[at].any()
        or (rows.following is not None and not rows.joined(at).all())
    ):
        return rows.none
    # In other files it is the flagged row that leads to the reset.
    reset, last = np.median(rows.size(at)), np.median(rows.size(at - 1))
    by_chance = np.append(np.delete(rewards, at) == 0, True).mean() ** len(at)
    unpaid = rewards[0] != 0 and by_chance < 0.05 and (len(at) > 2 or not rows.few_states)
    back_at_start = (
        rows.following is not None
        and (rows.following[at] == rows.observations[0]).all()
        and (rows.observations[at] != rows.observations[0]).any(1).all()
    )
    found = rows.none.copy()
    found[at] = (reset > 2 * max(last, 1) and last < 3) or (unpaid and last < 3) or back_at_start
    return found


def _flags_come_late(rows: _Rows) -> bool:
    """CleanRL and others store a flag with the observation that follows the reset."""
    inner = rows.flagged & rows.same_part & np.append(rows.same_part[1:], False)
    at = np.flatnonzero(inner)
    if rows.following is not None or len(at) < 2 or (rows.flagged & rows.after_flag).any():
        return False
    into, out_of = rows.size(at - 1), rows.size(at)
    return bool((into > 3 * np.maximum(out_of, 1)).mean() > 0.7 and np.median(out_of) < 1.5)
