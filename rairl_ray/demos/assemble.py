"""From a recording to demonstrations."""

from typing import Any

import gymnasium as gym
import numpy as np

from rairl_ray.demos import checks
from rairl_ray.demos.boundaries import Columns, Episodes, continues, find_episodes
from rairl_ray.demos.demonstrations import Demonstrations
from rairl_ray.demos.reading import Reading
from rairl_ray.demos.recording import Recording, map_arrays
from rairl_ray.envs.facts import EnvFacts
from rairl_ray.errors import InputError


def assemble(recording: Recording, env: EnvFacts | None, reading: Reading) -> Demonstrations:
    _check_task(recording.env_id, env)
    _unstack_episodes(recording, env)
    notes = recording.notes
    columns = _in_order(_checked(recording, env, reading))
    episodes = find_episodes(columns, recording.lengths, reading.demo_boundaries, env, notes)
    lengths = episodes.lengths
    episode = np.repeat(np.arange(len(lengths)), lengths)
    terminated = np.zeros(len(episode), bool)
    terminated[episodes.last_rows] = episodes.terminated

    observations = columns["observations"]
    here, successors, there, known = _successors(columns, episodes, episode, notes)
    kept = np.flatnonzero(known | terminated)
    if not len(kept):
        raise InputError("No step in it has a known next observation.")
    # A file of whole transitions is used as it is, which saves a copy of it.
    if successors is observations or not known.all():
        observations, successors = observations[here[kept]], successors[there[kept]]
        successors[~known[kept]] = observations[~known[kept]]
    returns = np.full(len(lengths), np.nan)
    if "rewards" in columns:
        returns = np.add.reduceat(columns["rewards"], episodes.last_rows - lengths + 1)
    else:
        notes.append("There are no rewards, so results show returns without a score.")
    return Demonstrations(
        observations=observations,
        actions=columns["actions"][kept],
        next_observations=successors,
        terminated=terminated[kept],
        has_successor=known[kept],
        episode=episode[kept],
        returns=returns,
        lengths=lengths,
        finished=episodes.finished,
        episode_terminated=episodes.terminated,
        notes=tuple(notes),
    )


def _check_task(recorded: str | None, env: EnvFacts | None) -> None:
    """Some tasks have the same shapes, as Walker2d and HalfCheetah do."""
    if not (recorded and env):
        return
    specs = [gym.registry.get(name) for name in (recorded, env.name)]
    stock = {spec.name for spec in specs if spec and str(spec.entry_point).startswith("gymnasium.")}
    if len(stock) > 1:
        raise InputError(f"It was recorded on {recorded}, not {env.name}.")


def _unstack_episodes(recording: Recording, env: EnvFacts | None) -> None:
    """Arrays [episode, step, ...] become rows."""
    observations, actions = (recording.columns[role] for role in ("observations", "actions"))
    if isinstance(observations, dict) or recording.lengths is not None or np.ndim(actions) < 2:
        return
    row_axes = len(env.spaces.observation.shape or (0,)) if env else 1
    if np.ndim(observations) != row_axes + 2 or observations.shape[1] - actions.shape[1] not in (
        0,
        1,
    ):
        return
    stacked = {role: array for role, array in recording.columns.items() if np.ndim(array) > 1}
    if actions.shape[1] > 1:
        recording.lengths = np.full(len(actions), actions.shape[1])
    recording.columns = {role: a.reshape(-1, *a.shape[2:]) for role, a in stacked.items()}


def _checked(recording: Recording, env: EnvFacts | None, reading: Reading) -> Columns:
    """Takes the recording's columns one by one, so that each is freed once it is converted."""
    raw = recording.columns
    if np.ndim(raw["actions"]) == 0 or not np.size(raw["actions"]):
        raise InputError("It holds no steps.")
    rows = len(raw["actions"])
    default_range = (-1.0, 1.0) if recording.actions_normalized else None
    columns: Columns = {}
    # Observations come first: their shape says most about a file from another task.
    for role in sorted(raw, key=lambda role: role != "observations"):
        values: Any = raw.pop(role)
        if role.endswith("observations"):
            values = checks.flat_observations(role, values, env, reading.demo_drop_columns)
        elif role == "actions":
            action_range = reading.demo_action_range or default_range
            values = checks.usable_actions(values, env, action_range, recording.notes)
        elif role in ("episode_ids", "steps") and (np.ndim(values) == 0 or len(values) != rows):
            # Names such as 'steps' are also used for a file's totals.
            continue
        elif role == "episode_ids":
            values = checks.one_per_row(role, np.asarray(values))
        elif role in ("rewards", "steps"):
            values = checks.one_per_row(role, checks.finite(role, values, np.float64))
        else:
            values = checks.flags(role, values)
        if len(values) != rows and (role != "observations" or len(values) < rows):
            raise InputError(f"'{role}' has {len(values):,} rows, but 'actions' has {rows:,}.")
        columns[role] = values
    return columns


def _in_order(columns: Columns) -> Columns:
    """Logs of parallel environments interleave their episodes, and spreadsheets get sorted."""
    if "episode_ids" not in columns or len(columns["observations"]) != len(columns["actions"]):
        return columns
    ids = columns["episode_ids"]
    _, first_rows, labels = np.unique(ids, return_index=True, return_inverse=True)
    steps = columns.get("steps", np.arange(len(ids)))
    order = np.lexsort((steps, first_rows[labels]))
    repeats = (np.diff(labels[order]) == 0) & (np.diff(steps[order]) == 0)
    if repeats.any() or (np.diff(order) == 1).all():
        return columns
    return map_arrays(lambda array: array[order], columns)


def _successors(
    columns: Columns, episodes: Episodes, episode: np.ndarray, notes: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each step's observation row; a table of successors; its row there; whether that is valid."""
    observations, rows = columns["observations"], np.arange(len(episode))
    last_rows, known = episodes.last_rows, np.ones(len(episode), bool)
    if len(observations) == len(rows) + len(last_rows):
        return rows + episode, observations, rows + episode + 1, known
    if len(observations) > len(rows) + ("next_observations" not in columns):
        raise InputError(
            f"'observations' has {len(observations):,} rows, but {len(rows):,} actions in "
            f"{len(last_rows):,} episodes need {len(rows):,} or {len(rows) + len(last_rows):,}."
        )
    if "next_observations" in columns:
        leaked = continues(columns)[last_rows[:-1]]
        # In a task with few states, an episode can really end where the next one starts.
        moves = (columns["next_observations"][last_rows] != observations[last_rows]).any()
        if len(leaked) and leaked.all() and moves:
            known[last_rows] = False
            notes.append(f"{len(last_rows)} last steps have the next reset as their successor.")
        return rows, columns["next_observations"], rows, known
    known[last_rows] = False
    if "steps" in columns:
        gaps = np.diff(columns["steps"])
        if known.any() and (skips := known[:-1] & (gaps > 1.5 * np.median(gaps[known[:-1]]))).any():
            known[:-1] &= ~skips
            notes.append(f"{skips.sum()} steps are followed by missing rows.")
    notes.append(f"{len(last_rows)} last steps have no next observation.")
    return rows, observations, np.minimum(rows + 1, len(observations) - 1), known
