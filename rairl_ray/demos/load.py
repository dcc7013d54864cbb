"""`load_demos`: any source, any format."""

import copy
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym

from rairl_ray.bundled import bundled_demos
from rairl_ray.demos import readers
from rairl_ray.demos.archive import unpacked
from rairl_ray.demos.assemble import assemble
from rairl_ray.demos.checks import (
    boxed_actions,
    check_finite,
    flat_observations,
    numeric,
    shaped_actions,
)
from rairl_ray.demos.demonstrations import Demonstrations
from rairl_ray.demos.dynamics.referee import Referee
from rairl_ray.demos.reading import Reading
from rairl_ray.demos.roles import WIDE_ROLES, NoDemonstrationsError, listed
from rairl_ray.demos.sources import datasets_in, expand, group, is_text, label, split_sidecars
from rairl_ray.envs.facts import EnvFacts
from rairl_ray.errors import InputError, describe, did_you_mean
from rairl_ray.options import parse


def load_demos(
    source: Any, env: Any = None, env_config: Mapping[str, Any] | None = None, **options: Any
) -> Demonstrations:
    """Read demonstrations, and check them against `env` (an id, class, factory or instance).

    `source` is a path, a glob, a list of those, the name of a bundled set, a DataFrame, or a dict
    of arrays or of one-array files. `options` are the `demo_*` settings, with or without that
    prefix: `columns`, `drop_columns`, `action_range`, `boundaries`, `observed`, `check_dynamics`,
    `episodes` and `subsample`. An instance is never stepped: the steps are tried in a copy of it.
    """
    named = {f"demo_{key.removeprefix('demo_')}": value for key, value in options.items()}
    for key in set(named) - set(Reading.model_fields):
        raise InputError(f"Unknown option '{key}'.{did_you_mean(key, Reading.model_fields)}")
    facts = None if env is None else EnvFacts.of(env, env_config)
    if facts and isinstance(env, gym.Env):
        facts = replace(facts, make=partial(copy.deepcopy, env))
    return read_demos(source, facts, parse(Reading, named))


def demos_for(source: Any, env: EnvFacts, reading: Reading) -> Demonstrations:
    if source is None:
        raise InputError(
            f"Set 'demos' to your demonstrations for {env.name}. There are bundled ones only for "
            f"{', '.join(bundled_demos())}."
        )
    return read_demos(source, env, reading)


def read_demos(source: Any, env: EnvFacts | None, reading: Reading) -> Demonstrations:
    with Referee(env, reading) as referee:
        demos = _read_all(expand(source), env, reading, referee)
    if reading.demo_episodes is not None:
        demos = demos.choose(reading.demo_episodes)
    return demos.subsample(reading.demo_subsample)


def _read_all(
    sources: list[Any], env: EnvFacts | None, reading: Reading, referee: Referee
) -> Demonstrations:
    sources, sidecars = split_sidecars(sources)
    sources = group(sources, reading.demo_columns)
    parts: list[Demonstrations] = []
    noted: dict[str, list[str]] = defaultdict(list)
    for source in sources:
        try:
            with _naming(label(source)):
                parts.append(_read_one(source, env, reading, referee))
        except NoDemonstrationsError:
            if not is_text(source) or (source is sources[-1] and not parts):
                raise
            sidecars.append(source)
            continue
        for note in parts[-1].notes:
            noted[note].append(label(source))
    notes = [*noted]
    if parts[1:]:
        notes = [f"{f'{len(at):,} files' if at[1:] else at[0]}: {n}" for n, at in noted.items()]
    if sidecars:
        notes.append(f"Not read as demonstrations: {listed([path.name for path in sidecars])}.")
    return replace(Demonstrations.join(parts), notes=tuple(notes))


def _read_archive(
    path: Path, env: EnvFacts | None, reading: Reading, referee: Referee
) -> Demonstrations:
    with unpacked(path) as folder:

        def inside(text: str) -> str:
            return text.replace(f"{folder}{os.sep}", "").replace(str(folder), "The archive")

        try:
            demos = _read_all(datasets_in(folder), env, reading, referee)
        except InputError as error:
            raise InputError(inside(str(error))) from error
    return replace(demos, notes=tuple(map(inside, demos.notes)))


def _read_one(
    source: Any, env: EnvFacts | None, reading: Reading, referee: Referee
) -> Demonstrations:
    if isinstance(source, Path) and source.suffix.lower() == ".zip":
        return _read_archive(source, env, reading, referee)
    if isinstance(source, Path) and source.suffix == ".safetensors":
        source = Demonstrations.read(source)
    if not isinstance(source, Demonstrations):
        recording = readers.read(source, reading.demo_columns)
        if isinstance(source, Path) and source in bundled_demos().values():
            recording.rewards_measured = True
            if env and env.name == recording.env_id:
                referee = Referee(None, reading)
        return assemble(recording, env, reading, referee)
    observations, successors = (
        flat_observations("observations", values, env, reading.demo_drop_columns)
        for values in (source.observations, source.next_observations)
    )
    actions = numeric("actions", source.actions)
    for role, values in zip(WIDE_ROLES, (observations, successors, actions), strict=True):
        check_finite(role, values)
    actions = shaped_actions(actions, source.actions.dtype.kind in "iu", env)
    actions = boxed_actions(actions, env, reading.demo_action_range, [])
    return replace(source, observations=observations, next_observations=successors, actions=actions)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    """Parsers raise all kinds of errors on a damaged file."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{name}: {error}") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{name} is not UTF-8 text. Save it as UTF-8; in a spreadsheet, as 'CSV UTF-8'."
        ) from error
    except MemoryError as error:
        raise InputError(f"{name} does not fit in the free memory. {error}") from error
    except OSError as error:
        cause = error.strerror if error.errno else f"It is damaged. {describe(error)}"
        raise InputError(f"{name} cannot be read. {cause}") from error
    except Exception as error:
        raise InputError(
            f"{name} is damaged or not in a known layout. {describe(error)}"
        ) from error
