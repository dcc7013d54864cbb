"""How each episode ended: by the task, by a time limit, or because the recording stopped."""

from typing import NamedTuple

import numpy as np

from rairl_ray.demos.dynamics.simulator import Simulator
from rairl_ray.demos.recording import END_FLAGS, Columns
from rairl_ray.demos.steps import Steps
from rairl_ray.envs.facts import EnvFacts

_NEVER_TERMINATE = ("Pendulum", "HalfCheetah", "Swimmer", "Reacher", "Pusher", "HumanoidStandup")
_COMPARED_ROWS, _COMPARED_ENDS = 5000, 100


class Witness(NamedTuple):
    """What can say more than the file. `same`: the simulator gives the file's steps exactly."""

    env: EnvFacts | None
    simulator: Simulator | None
    same: bool

    def terminates(self, steps: Steps, rows: np.ndarray) -> np.ndarray | None:
        if not self.simulator:
            return None
        ends = self.simulator.terminates(steps.observations[rows], steps.actions[rows])
        return None if ends is None else ends & steps.observed[rows]


class Endings(NamedTuple):
    terminated: np.ndarray
    finished: np.ndarray
    # Each episode's last step, which is earlier than its last row if it ran on past the end.
    last_rows: np.ndarray


def find_endings(
    steps: Steps, columns: Columns, witness: Witness, side_by_side: bool, notes: list[str]
) -> Endings:
    last_rows, lengths, env = steps.last_rows, steps.lengths, witness.env
    flags = {role: columns[role][last_rows] for role in END_FLAGS if role in columns}
    flagged = np.any([*flags.values(), np.zeros(len(lengths), bool)], axis=0)
    limit = env.time_limit if env else None
    timed_out = _timed_out(lengths, limit, flagged, witness.simulator is None)
    if side_by_side or "truncated" in flags:
        # A buffer's lanes share a length too.
        timed_out &= flagged | (lengths == limit)
    if "terminated" in flags and "truncated" in flags:
        terminated, finished = flags["terminated"], flagged | timed_out
    else:
        terminated, timed_out = _terminated(steps, columns, flags, timed_out, witness, notes)
        finished = terminated | timed_out | flags.get("truncated", False)
        finished |= flagged if limit is None else lengths >= limit
        if not (flags or witness.simulator or limit):
            # Nothing says how long an episode lasts, except the other episodes.
            finished[:-1] = True
            finished[-1] |= len(set(lengths[:-1])) != 1 or lengths[-1] >= lengths[0]
        if witness.same and not flagged.any():
            last_rows = _first_terminations(steps, terminated, witness, notes)
    if cut := (~finished).sum():
        counted = "they do not count in the mean return" if finished.any() else "none is whole"
        hint = "" if flags or witness.same else " If the task ended them, add 'terminated' flags."
        notes.append(f"{cut} episodes are cut off: {counted}.{hint}")
    return Endings(terminated, finished, last_rows)


def _timed_out(
    lengths: np.ndarray, limit: int | None, flagged: np.ndarray, alone: bool
) -> np.ndarray:
    """Also under the recorder's own limit: a round length that is the longest and the usual one."""
    longest = lengths.max()
    at_longest = lengths == longest
    shared = at_longest.sum() >= max(2, len(lengths) / 2)
    # Without a simulator to ask, so many equal lengths are a limit even if they are not round.
    uniform = alone and longest >= 10 and at_longest.sum() >= max(3, len(lengths) - 1)
    own_limit = (shared and longest % 50 in (0, 49)) or uniform
    if (limit is None or longest > limit) and longest % 50 == 0:
        own_limit |= at_longest.sum() > 1 or flagged[at_longest].all()
    return (at_longest & own_limit) | ((lengths == limit) & (longest == limit))


def _terminated(
    steps: Steps,
    columns: Columns,
    flags: dict[str, np.ndarray],
    timed_out: np.ndarray,
    witness: Witness,
    notes: list[str],
) -> tuple[np.ndarray, np.ndarray]:
    """Which episodes terminated, and which timed out."""
    env, simulator, lengths = witness.env, witness.simulator, steps.lengths
    done = flags.get("terminated", flags.get("dones"))
    replayed = witness.terminates(steps, steps.last_rows)
    longest = lengths == lengths.max()
    unexplained = longest & ~timed_out & (True if replayed is None else ~replayed)
    if simulator and unexplained.any() and simulator.truncates_after(lengths.max()):
        timed_out = timed_out | longest
    early = ~timed_out & ~flags.get("truncated", np.False_)
    if env and env.name.split("-v")[0] in _NEVER_TERMINATE:
        terminated = np.zeros_like(early)
    elif done is None:
        terminated = (
            _inferred(steps, "starts" in columns, early, witness) if replayed is None else replayed
        )
        if terminated.any():
            notes.append(f"Inferred {terminated.sum()} terminations at ends that have no flag.")
    elif replayed is None or not witness.same or "truncated" in flags:
        terminated = done & early
    else:
        # Rounding can move a step across the line, so flags that mostly hold are all believed.
        believed = replayed[done & early].sum() > 0.9 * (done & early).sum()
        terminated = done & (replayed | (early & believed))
    if done is not None and (others := (done & ~terminated).sum()):
        notes.append(f"{others} 'done' flags are time limits or stops, not terminations.")
    return terminated, timed_out


def _inferred(steps: Steps, has_starts: bool, early: np.ndarray, witness: Witness) -> np.ndarray:
    """Where no step can be replayed."""
    simulator, limit = witness.simulator, witness.env.time_limit if witness.env else None
    if limit and steps.lengths.max() > limit:
        return np.zeros_like(early)
    # Stable-Baselines sets a start flag after each 'done'. The last episode has none after it.
    not_last = np.arange(len(early)) < len(early) - 1
    if not simulator:
        return early & not_last & has_starts
    asked = np.flatnonzero(early)[-_COMPARED_ENDS:]
    if simulator.replays and len(asked):
        rows = steps.last_rows[asked]
        shown = simulator.can_terminate(steps.observations[rows], steps.actions[rows])
        usual = shown.mean() > 0.7
    elif simulator.play.terminated.any() and len(asked):
        shown = _like_endings(steps, asked, simulator)
        usual = shown.mean() > 0.5
    else:
        return np.zeros_like(early)
    # The file itself may stop anywhere, so its last episode has to show its own evidence.
    return early & np.where(not_last, has_starts or usual, usual and shown[-1])


def _like_endings(steps: Steps, episodes: np.ndarray, simulator: Simulator) -> np.ndarray:
    """Whether the nearest state to each one's last, in play or another episode, is an end too."""
    play, episode = simulator.play, np.repeat(np.arange(len(steps.lengths)), steps.lengths)
    states = steps.next_observations if steps.known[steps.last_rows].all() else steps.observations
    played = play.observations if states is steps.observations else play.next_observations
    # Whole episodes are compared, so that ends are as rare among the rows as they are in the file.
    rows = np.arange(len(episode))[-_COMPARED_ROWS:]
    left = steps.last_rows[episode[rows]] - rows
    is_end = np.append(
        (left <= steps.lengths[episode[rows]] // 8) & np.isin(episode[rows], episodes),
        play.terminated,
    )
    owner = np.append(episode[rows], np.full(len(played), -1))
    pool = np.concatenate([states[rows], played])
    scale = pool.std(0) + 1e-9
    distances = (
        np.where(
            owner == one, np.inf, np.square((pool - states[steps.last_rows[one]]) / scale).sum(1)
        )
        for one in episodes
    )
    return np.array([is_end[d == d.min()].mean() > 0.5 for d in distances])


def _first_terminations(
    steps: Steps, terminated: np.ndarray, witness: Witness, notes: list[str]
) -> np.ndarray:
    """Bisects each episode that the task had already ended one step before its last row."""
    before, last_rows = steps.first_rows - 1, steps.last_rows.copy()
    tried = last_rows - 1
    while len(open_ := np.flatnonzero(terminated & (last_rows - before > 1))):
        ended = witness.terminates(steps, tried[open_])
        assert ended is not None
        last_rows[open_[ended]], before[open_[~ended]] = tried[open_[ended]], tried[open_[~ended]]
        tried = (before + last_rows) // 2
    dropped = steps.last_rows - last_rows
    # Rounding can move the step before the last across the line.
    if dropped.max() <= 1 and dropped.mean() <= 0.5:
        return steps.last_rows
    notes.append(f"Dropped {dropped.sum():,} rows after the task had ended.")
    return last_rows
