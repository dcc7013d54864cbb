"""The episodes that a task reward is fitted to: the expert's, and the policy's when weakened."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rairl_ray.demos import Demonstrations
from rairl_ray.rewards.task.quantities import Describe, Steps
from rairl_ray.spaces import Spaces
from rairl_ray.streams import Stream, generator

if TYPE_CHECKING:
    from rairl_ray.networks.policy import PackPolicy
    from rairl_ray.rollout.player import Chooser, Played, Player

# Random actions now and then; a pull to a random action that is held; a pull to no action.
# Together they move most quantities both ways, and leave the expert extreme in few.
NOISE, DRIFT, FADE = range(3)
_WAVE, _MAX_WAVES, _HELD_STEPS, _WINDOW = 16, 10, 25, 25
_HORIZON, _HORIZON_TO_END = 200, 400
_MAX_EXPERT_EPISODES, _MAX_EXPERT_STEPS = 200, 2000
EDGE = 1 - 1e-6


class Trace(NamedTuple):
    """One episode. `weakness` runs from 0 to 1, and is comparable within one `way` to weaken."""

    steps: Steps
    terminated: bool
    length: int
    weakness: float = 0.0
    way: int = -1


def expert_traces(demos: Demonstrations, spaces: Spaces, describe: Describe) -> list[Trace]:
    episodes = np.split(np.arange(len(demos.episode)), np.flatnonzero(np.diff(demos.episode)) + 1)
    traces = []
    for rows in episodes[:: -(-len(episodes) // _MAX_EXPERT_EPISODES)]:
        rows, number = rows[-_MAX_EXPERT_STEPS:], demos.episode[rows[0]]
        codes = spaces.encode(demos.actions[rows], EDGE)
        steps = describe(demos.observations[rows], demos.next_observations[rows], codes)
        ended, length = demos.episode_terminated[number], demos.lengths[number]
        traces.append(Trace(steps, bool(ended), int(length)))
    return traces


def weakened_traces(
    player: "Player",
    policy: "PackPolicy",
    seeds: Sequence[int],
    demos: Demonstrations,
    budget: int,
    describe: Describe,
) -> list[list[Trace]]:
    """For each member, waves of episodes until it has `budget` steps."""
    longest = int(demos.lengths.max())
    horizon = min(2 * longest, _HORIZON_TO_END) if demos.terminations else min(longest, _HORIZON)
    ways = np.arange(_WAVE) % (2 if policy.spaces.discrete else 3)
    traces: list[list[Trace]] = [[] for _ in seeds]
    for wave in range(_MAX_WAVES):
        wanting = [sum(trace.length for trace in own) < budget for own in traces]
        if not any(wanting):
            break
        rngs = [generator(seed, Stream.TASK_REWARD, wave) for seed in seeds]
        levels = np.array([(np.arange(_WAVE) + rng.random(_WAVE)) / _WAVE for rng in rngs])
        choose = _weakened(policy, levels, ways, rngs)
        for index, played in enumerate(player.play(choose, _WAVE, wave, True, horizon)):
            member, slot = played.member, index % _WAVE
            if wanting[member]:
                steps = _steps(played, policy.spaces, describe)
                how = (levels[member, slot], ways[slot])
                traces[member].append(Trace(steps, played.terminated, len(played.actions), *how))
    return traces


def _weakened(
    policy: "PackPolicy", levels: np.ndarray, ways: np.ndarray, rngs: list[np.random.Generator]
) -> "Chooser":
    size, level, way = policy.spaces.action_size, levels[..., None], ways[:, None]
    held, step = np.zeros(()), 0

    def choose(observations: np.ndarray, noise: np.ndarray) -> np.ndarray:
        nonlocal held, step
        uniform = np.array([rng.random((_WAVE, size + 1)) for rng in rngs])
        fresh, replaced = 2 * uniform[..., :size] - 1, uniform[..., size:] < level
        held, step = (held if step % _HELD_STEPS else fresh), step + 1
        own = policy.typical_codes(observations, noise)
        other = np.where(way == NOISE, fresh, held * (way == DRIFT))
        if policy.spaces.discrete:
            return np.where(replaced, other, own)
        mixed = np.tanh(own) + np.where(way == NOISE, replaced, level) * (other - np.tanh(own))
        return np.arctanh(mixed.clip(-EDGE, EDGE)).astype(np.float32)

    return choose


def _steps(played: "Played", spaces: Spaces, describe: Describe) -> Steps:
    states = np.nan_to_num(played.observations, posinf=0, neginf=0)
    return describe(states[:-1], states[1:], spaces.encode(np.array(played.actions), EDGE))


def part(steps: Steps, rows: slice | np.ndarray) -> Steps:
    features = {name: values[rows] for name, values in steps.features.items()}
    return Steps(steps.before[rows], steps.states[rows], steps.actions[rows], features)


def joined(parts: Sequence[Steps]) -> Steps:
    before, states, actions, features = zip(*parts, strict=True)
    named = {name: np.concatenate([own[name] for own in features]) for name in features[0]}
    return Steps(np.concatenate(before), np.concatenate(states), np.concatenate(actions), named)


def drawn(parts: Sequence[Steps], rows: int, rng: np.random.Generator) -> Steps:
    """About `rows` rows, with as many from a short episode as from a long one."""
    each = -(-rows // len(parts))
    return joined([part(one, rng.integers(len(one.states), size=each)) for one in parts])


def windows(values: np.ndarray) -> np.ndarray:
    """Means over runs of rows, since one step of a gait says little about its speed."""
    count = max(round(len(values) / _WINDOW), 1)
    return np.array([window.mean(0) for window in np.array_split(values, count)])
