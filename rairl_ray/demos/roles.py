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
    "rewards": ("rewards", "reward", "rews", "rew", "next_reward", "r"),
    # Gymnasium's flag, which a time limit does not set.
    "terminated": ("terminated", "terminateds", "terminations", "termination", "is_terminal"),
    "truncated": ("truncated", "truncateds", "truncations", "truncation", "timeouts", "timeout"),
    # Older flags, which a time limit may set as well.
    "dones": ("dones", "done", "terminals", "terminal", "next_done"),
    "ends": ("episode_terminals", "episode_ends", "is_last"),
    "starts": ("episode_starts", "episode_start", "is_first"),
    "episode_ids": ("episode", "episode_id", "episode_ids", "episode_index", "eps_id", "traj_id"),
    "steps": ("step", "steps", "timestep", "timesteps", "t", "frame_index"),
    "lengths": ("episode_lengths", "ep_lengths", "ep_lens", "traj_lengths", "lengths"),
    # Any name that ends so.
    "padding": ("is_pad", "is_padding"),
}
WIDE_ROLES = ("observations", "next_observations", "actions")


class NoDemonstrationsError(InputError):
    """Nothing in a file is an observation or an action, so it may only describe others."""


def assign_roles(names: Iterable[str], chosen: ColumnMap) -> dict[str, list[str]]:
    """For each role that is present, the names that make it up, in order."""
    names = list(names)
    for role in chosen:
        if role not in SPELLINGS:
            hint = did_you_mean(role, SPELLINGS)
            raise InputError(f"'demo_columns' has the unknown role '{role}'.{hint}")
    roles = {role: _matching(names, patterns) for role, patterns in chosen.items()}
    # robomimic has each part of 'obs' in 'next_obs' too.
    mirrored = [f"next_{name}" for name in roles.get("observations", ())]
    if mirrored and set(mirrored) <= set(names):
        roles.setdefault("next_observations", mirrored)
    taken = {name for found in roles.values() for name in found}
    free = [(plain(name), name) for name in names if name not in taken]
    # These come first, so that 'obs_next_0' and 'obs_is_pad' are not taken for parts of 'obs'.
    for role in sorted(SPELLINGS, key=lambda role: role not in ("padding", "next_observations")):
        if role not in roles and (found := _spelled(free, role, roles)):
            roles[role], taken = found, set(found)
            free = [pair for pair in free if pair[1] not in taken]
    for role in ("observations", "actions"):
        if not roles.get(role):
            some = roles.get("observations") or roles.get("actions")
            raise (InputError if some else NoDemonstrationsError)(
                f"Found no {role} among {listed(names)}. Name them with 'demo_columns', "
                f"such as {{{role}: NAME}}."
            )
    return {role: found for role, found in roles.items() if found}


def patterns_in(chosen: ColumnMap) -> set[str]:
    return {
        one for given in chosen.values() for one in ([given] if isinstance(given, str) else given)
    }


def names_nested(chosen: ColumnMap) -> bool:
    """Whether something inside a group is asked for, as in 'obs/joints'."""
    return any("/" in pattern for pattern in patterns_in(chosen))


def unused_names(names: Iterable[str], roles: Mapping[str, list[str]]) -> list[str]:
    """A group stands for all that is in it, unless some of that is used."""
    used = {name for found in roles.values() for name in found}
    above = {name[: slash.start()] for name in used for slash in re.finditer("/", name)}
    rest = [name for name in names if name and name not in used and name not in above]
    covered = used | set(rest)
    return [name for name in rest if name.rpartition("/")[0] not in covered]


def role_of_file(stem: str) -> str | None:
    """The role of a file such as 'expert_actions', which holds one array."""
    words = plain(stem)
    named = [
        (len(spelling), role)
        for role, spellings in SPELLINGS.items()
        for spelling in spellings
        if len(spelling) > 2 and (words == spelling or words.endswith(f"_{spelling}"))
    ]
    return max(named)[1] if named and max(named)[1] not in ("episode_ids", "steps") else None


def _spelled(free: list[tuple[str, str]], role: str, roles: Mapping[str, list[str]]) -> list[str]:
    """`free` has each name in plain words, and as it is written."""
    if role == "padding":
        return [name for words, name in free if words.endswith(SPELLINGS[role])]
    words = [spelling for spelling in SPELLINGS[role] if len(spelling) > 1]
    letters = [spelling for spelling in SPELLINGS[role] if len(spelling) == 1]
    if {"obs0", "obs3"} & {spelled for spelled, _ in free} and "obs2" in words:
        words.remove("obs2")
    # A letter can stand for anything. 'r' is the reward only beside 's' or 'a'.
    others = [*roles.get("observations", ()), *roles.get("actions", ())]
    if role == "rewards" and not any(re.fullmatch(r"[sa]_?\d*", plain(n)) for n in others):
        letters = []
    return (
        _called(free, words, role) or _prefixed(free, words, role) or _called(free, letters, role)
    )


def _called(free: list[tuple[str, str]], spellings: list[str], role: str) -> list[str]:
    for spelling in spellings:
        alike = [(words[len(spelling) :], n) for words, n in free if words.startswith(spelling)]
        if exact := [name for rest, name in alike if not rest]:
            return _distinct(exact, [spelling] * len(exact))
        numbered = sorted((int(r.lstrip("_")), n) for r, n in alike if re.fullmatch(r"_?\d+", r))
        if numbered and role in WIDE_ROLES:
            return _distinct([name for _, name in numbered], [number for number, _ in numbered])
    return []


def _prefixed(free: list[tuple[str, str]], spellings: list[str], role: str) -> list[str]:
    for spelling in spellings if role in WIDE_ROLES else ():
        named = [pair for pair in free if len(spelling) > 2 and pair[0].startswith(f"{spelling}_")]
        if named:
            return _distinct([name for _, name in named], [words for words, _ in named])
    return []


def _distinct(names: list[str], keys: list[str] | list[int]) -> list[str]:
    if len(set(keys)) < len(keys):
        raise InputError(f"A column appears twice among {listed(names)}.")
    return names


def _matching(names: list[str], patterns: str | list[str]) -> list[str]:
    found, known = [], set(names)
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        matches = [pattern] if pattern in known else fnmatch.filter(names, pattern)
        if not matches:
            raise InputError(f"'demo_columns' names '{pattern}', which is not in {listed(names)}.")
        found += matches
    return found


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:30])) + (", ..." if len(names) > 30 else "") or "nothing"
