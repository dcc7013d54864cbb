"""Which of a file's arrays or columns plays which role."""

import fnmatch
import re
from collections.abc import Iterable, Mapping

from rairl_ray.errors import InputError, did_you_mean

ColumnMap = Mapping[str, str | list[str]]

_OBSERVATIONS = ("observations", "observation", "obs", "obses", "ob", "states", "state", "s")
SPELLINGS = {
    "observations": _OBSERVATIONS,
    "next_observations": (
        *(f"{prefix}{name}" for prefix in ("next_", "new_", "next") for name in _OBSERVATIONS),
        *(f"{name}_next" for name in _OBSERVATIONS),
        "obs2",
        "obs_tp1",
    ),
    "actions": ("actions", "action", "acts", "act", "acs", "ac", "a"),
    "rewards": ("rewards", "reward", "rews", "rew", "r"),
    # Gymnasium's flag, which a time limit does not set.
    "terminated": ("terminated", "terminateds", "terminations", "termination", "is_terminal"),
    "truncated": ("truncated", "truncateds", "truncations", "truncation", "timeouts", "timeout"),
    # Older flags, which a time limit may set as well.
    "dones": ("dones", "done", "terminals", "terminal"),
    "ends": ("episode_terminals", "episode_ends", "is_last"),
    "starts": ("episode_starts", "episode_start", "is_first"),
    "episode_ids": ("episode", "episode_id", "episode_ids", "episode_index", "eps_id", "traj_id"),
    "steps": ("step", "steps", "timestep", "timesteps", "t", "frame_index"),
}
WIDE_ROLES = ("observations", "next_observations", "actions")


def assign_roles(names: Iterable[str], chosen: ColumnMap) -> dict[str, list[str]]:
    """For each role that is present, the names that make it up, in order."""
    names = list(names)
    for role in chosen:
        if role not in SPELLINGS:
            hint = did_you_mean(role, SPELLINGS)
            raise InputError(f"'demo_columns' has the unknown role '{role}'.{hint}")
    roles = {role: _matching(names, patterns) for role, patterns in chosen.items()}
    # Successors first, so that 'obs_next_0' is not taken for a part of 'obs'.
    for role in sorted(SPELLINGS, key=lambda role: role != "next_observations"):
        free = [name for name in names if not any(name in taken for taken in roles.values())]
        if role not in roles and (found := _spelled(free, role)):
            roles[role] = found
    for role in ("observations", "actions"):
        if not roles.get(role):
            raise InputError(
                f"Found no {role} among {_listed(names)}. Name them with 'demo_columns', "
                f"such as {{{role}: NAME}}."
            )
    return {role: found for role, found in roles.items() if found}


def role_of_file(stem: str) -> str | None:
    """The role of a file such as 'expert_actions', which holds one array."""
    words = _plain(stem)
    named = [
        (len(spelling), role)
        for role, spellings in SPELLINGS.items()
        for spelling in spellings
        if len(spelling) > 2 and (words == spelling or words.endswith(f"_{spelling}"))
    ]
    return max(named)[1] if named and max(named)[1] not in ("episode_ids", "steps") else None


def _spelled(names: list[str], role: str) -> list[str]:
    plain = [(_plain(name), name) for name in names]
    for spelling in SPELLINGS[role]:
        if exact := [name for words, name in plain if words == spelling]:
            return _distinct(exact, [spelling] * len(exact))
    if role not in WIDE_ROLES:
        return []
    for spelling in SPELLINGS[role]:
        numbered = sorted(
            (int(match[1]), name)
            for words, name in plain
            if (match := re.fullmatch(rf"{spelling}_?(\d+)", words))
        )
        if numbered:
            return _distinct([name for _, name in numbered], [number for number, _ in numbered])
    for spelling in SPELLINGS[role]:
        named = [pair for pair in plain if len(spelling) > 2 and pair[0].startswith(f"{spelling}_")]
        if named:
            return _distinct([name for _, name in named], [words for words, _ in named])
    return []


def _distinct(names: list[str], keys: list[str] | list[int]) -> list[str]:
    if len(set(keys)) < len(keys):
        raise InputError(f"A column appears twice among {_listed(names)}.")
    return names


def _matching(names: list[str], patterns: str | list[str]) -> list[str]:
    found = []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        matches = [pattern] if pattern in names else fnmatch.filter(names, pattern)
        if not matches:
            raise InputError(f"'demo_columns' names '{pattern}', which is not in {_listed(names)}.")
        found += matches
    return found


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:30])) + (", ..." if len(names) > 30 else "") or "nothing"
