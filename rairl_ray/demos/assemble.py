"""From a recording to demonstrations."""

from dataclasses import replace

import gymnasium as gym
import numpy as np

from rairl_ray.demos import checks
from rairl_ray.demos.boundaries import find_steps, number_parts, split_observations
from rairl_ray.demos.columns import checked_columns, headers
from rairl_ray.demos.demonstrations import Demonstrations
from rairl_ray.demos.dynamics.referee import Referee, Verdict
from rairl_ray.demos.endings import Endings, Witness, find_endings
from rairl_ray.demos.fillers import drop_fillers, drop_frozen_tails
from rairl_ray.demos.order import in_order
from rairl_ray.demos.reading import Reading
from rairl_ray.demos.recording import Columns, Recording
from rairl_ray.demos.roles import listed
from rairl_ray.demos.stacked import unstack
from rairl_ray.demos.steps import Steps
from rairl_ray.envs.facts import EnvFacts
from rairl_ray.errors import InputError

_MOST_CLIPPED = 0.95


def assemble(
    recording: Recording, env: EnvFacts | None, reading: Reading, referee: Referee
) -> Demonstrations:
    _check_task(recording.env_id, env)
    unstack(recording, env)
    notes, may_leak = recording.notes, "next_observations" in recording.columns
    columns = drop_frozen_tails(_step_columns(recording, env, reading), referee.moves, notes)
    steps = find_steps(columns, reading.demo_boundaries, may_leak, env, notes)
    assumed = (-1.0, 1.0) if recording.actions_normalized else None
    verdict = referee.decide(steps, assumed, [*recording.parts.get("observations", {}).values()])
    notes += verdict.notes
    steps = _in_box(verdict.meaning.applied(steps), verdict, env, reading, notes)
    witness = Witness(env, referee.simulator if verdict.related else None, verdict.same)
    endings = find_endings(steps, columns, witness, recording.side_by_side, notes)
    rewards = columns.get("rewards")
    if rewards is None or not (rewards.any() or recording.rewards_measured):
        lack = "There are no rewards" if rewards is None else "Every reward is 0"
        notes.append(f"{lack}, so results show returns without a score.")
        rewards = np.full(len(steps.actions), np.nan)
    if recording.unused:
        notes.append(f"Not used: {listed(recording.unused)}.")
    names = headers(recording, env, reading.demo_drop_columns, verdict.meaning.order)
    return replace(_demonstrations(steps, endings, rewards, notes), names=names)


def _check_task(recorded: str | None, env: EnvFacts | None) -> None:
    """Some tasks have the same shapes, as Walker2d and HalfCheetah do."""
    if not (recorded and env):
        return
    specs = [gym.registry.get(name) for name in (recorded, env.name)]
    stock = {spec.name for spec in specs if spec and str(spec.entry_point).startswith("gymnasium.")}
    if len(stock) > 1:
        raise InputError(f"It was recorded on {recorded}, not {env.name}.")


def _step_columns(recording: Recording, env: EnvFacts | None, reading: Reading) -> Columns:
    """One row for each step, in order."""
    notes, whole = recording.notes, np.asarray(recording.columns["actions"]).dtype.kind in "iu"
    columns = checked_columns(recording, env, reading.demo_drop_columns)
    columns["row"] = np.arange(len(columns["actions"]))
    columns = in_order(columns, "steps" in reading.demo_columns, notes)
    columns["part"] = number_parts(columns, recording.lengths, reading.demo_boundaries, notes)
    split_observations(columns)
    columns = drop_fillers(columns, notes)
    for role in ("observations", "next_observations", "actions", "rewards"):
        if role in columns:
            checks.check_finite(role, columns[role], columns["row"])
    return columns | {"actions": checks.shaped_actions(columns["actions"], whole, env)}


def _in_box(
    steps: Steps, verdict: Verdict, env: EnvFacts | None, reading: Reading, notes: list[str]
) -> Steps:
    recorded = verdict.meaning.action_range
    actions = checks.boxed_actions(steps.actions, env, recorded, notes)
    if env and not env.spaces.discrete and not reading.demo_action_range:
        space = env.spaces.action
        if (share := checks.share_outside(steps.actions, env.spaces, recorded)) > _MOST_CLIPPED:
            raise InputError(
                f"{share:.0%} of its actions are outside {space}, and would be clipped. They run "
                f"from {steps.actions.min():g} to {steps.actions.max():g}. Set "
                "'demo_action_range' to the range in the file that stands for that box."
            )
        small = np.abs(actions).max() <= 1 < (space.high - space.low).min() / 2
        if small and not (recorded or verdict.same):
            notes.append(
                "All actions lie in [-1, 1]. If they are normalised, set 'demo_action_range'."
            )
    return replace(steps, actions=actions)


def _demonstrations(
    steps: Steps, endings: Endings, rewards: np.ndarray, notes: list[str]
) -> Demonstrations:
    episode = np.repeat(np.arange(len(steps.last_rows)), steps.lengths)
    played = np.arange(len(episode)) <= endings.last_rows[episode]
    terminated = np.zeros(len(episode), bool)
    terminated[endings.last_rows] = endings.terminated
    kept = played & steps.observed & (steps.known | terminated)
    if not kept.any():
        raise InputError("No step in it has a known next observation.")
    if steps.chained and (unknown := (~steps.known[endings.last_rows]).sum()):
        notes.append(f"{unknown} last steps have no next observation.")
    observations, successors, known = steps.observations, steps.next_observations, steps.known[kept]
    # A file of whole transitions is used as it is, which saves a copy of it.
    if not (kept.all() and known.all()):
        observations, successors = observations[kept], successors[kept]
        successors[~known] = observations[~known]
    return Demonstrations(
        observations=observations,
        actions=steps.actions[kept],
        next_observations=successors,
        terminated=terminated[kept],
        has_successor=known,
        episode=episode[kept],
        returns=np.add.reduceat(np.where(played, rewards, 0), steps.first_rows),
        lengths=endings.last_rows - steps.first_rows + 1,
        finished=endings.finished,
        episode_terminated=endings.terminated,
        notes=tuple(notes),
    )
