"""From the ways to name an environment to the environment."""

import inspect
import logging
import re
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from rairl_ray.envs.body import change_body, take_body_changes
from rairl_ray.errors import InputError, describe
from rairl_ray.imports import import_object, importable_name
from rairl_ray.redaction import left_out, redacted_text, remember_secrets

logger = logging.getLogger(__name__)

EnvLike = str | Callable[..., gym.Env[Any, Any]]
_CONFIG_PARAMETERS = ("config", "env_config", "cfg", "env_context")


@dataclass(frozen=True)
class PreparedEnv:
    """`env`, for processes that must call `prepare` before they can make it."""

    env: EnvLike
    prepare: Callable[[], None]

    def __call__(self, config: Mapping[str, Any]) -> gym.Env[Any, Any]:
        self.prepare()
        return make_env(self.env, config)


def make_env(env: EnvLike, env_config: Mapping[str, Any] | None = None) -> gym.Env[Any, Any]:
    """`env` is a Gymnasium id, `module:id`, `module:Class`, a class or a factory."""
    if isinstance(env, PreparedEnv):
        return env(env_config or {})
    _route_mujoco_warnings()
    config = dict(env_config or {})
    _check_secrets(config)
    try:
        target = import_object(env) if isinstance(env, str) and names_object(env) else env
        if isinstance(target, str):
            # Demonstrations belong to one version of a task, however old it is.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                changes = take_body_changes(target, config)
                made = gym.make(target, disable_env_checker=True, **config)
            change_body(made, changes)
        else:
            made = target(config) if _takes_config(target, config) else target(**config)
    except Exception as error:
        why = redacted_text(describe(error))
        # Ray logs an error with its cause, which may quote a secret.
        cause = error if why == describe(error) else None
        raise InputError(f"Cannot make environment '{env_name(env)}'. {why}") from cause
    if not isinstance(made, gym.Env):
        raise InputError(f"'{env_name(env)}' gave a {type(made).__name__}, not a gymnasium.Env.")
    return made


def env_name(env: EnvLike) -> str:
    env = env.env if isinstance(env, PreparedEnv) else env
    return env if isinstance(env, str) else importable_name(env)


def trusted_env(name: str, remedy: str = "--env module:factory") -> str:
    """`name` from a stored file, which may name an environment but no other code to call."""
    module, _, attribute = name.partition(":")
    if re.fullmatch(r"tune\.register_env:.*|__\w+__:.*|.*<.*", name):
        # A script's own class is there only if this is such a script.
        kind = getattr(sys.modules.get(module), attribute, None)
    else:
        kind = import_object(name) if names_object(name) else gym.Env
    if not (isinstance(kind, type) and issubclass(kind, gym.Env)):
        raise InputError(
            f"This run's environment came from '{name}', which a stored file may not call, or "
            f"which only its own script has. Name the environment yourself, as in {remedy}."
        )
    return name


def choose_env(
    task: Mapping[str, Any], env: str | None, source: object
) -> tuple[str, dict[str, Any]]:
    """`env` or else the stored `task`'s, with the stored `env_config` if that is meant for it."""
    if not (env or task.get("env")):
        raise InputError(f"{source} does not say which environment it is for. Give --env.")
    env = env or trusted_env(task["env"])
    return env, task.get("env_config", {}) if env == task.get("env") else {}


def names_object(name: str) -> bool:
    """Whether `name` is a Python object's path. A Gymnasium id has a version, or is registered."""
    if not re.fullmatch(r"[\w.]+[.:]\w+", name):
        return False
    module, colon, attribute = name.partition(":")
    return hasattr(import_object(module), attribute) if colon else name not in gym.registry


def _check_secrets(config: dict[str, Any]) -> None:
    if paths := list(left_out(config)):
        example = "".join(f"{{{key}: " for key in paths[0]) + "..." + "}" * len(paths[0])
        raise InputError(
            f"Secrets are not stored, so env_config lacks {', '.join(map('.'.join, paths))}. "
            f"Give each again, as in --config '{{env_config: {example}}}'."
        )
    remember_secrets(config)


def _takes_config(target: Callable[..., Any], config: dict[str, Any]) -> bool:
    """RLlib's convention is one dict; Gymnasium's is keywords."""
    first = next(iter(inspect.signature(target).parameters.values()), None)
    if first is None or first.name in config:
        return False
    required = first.default is first.empty and first.kind != first.VAR_KEYWORD
    return first.name in _CONFIG_PARAMETERS or (required and first.kind != first.VAR_POSITIONAL)


def _route_mujoco_warnings() -> None:
    """MuJoCo would print them to standard output, and leave a log in the working directory."""
    import mujoco

    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(_log_mujoco_warning)


def _log_mujoco_warning(message: str) -> None:
    logger.log(logging.DEBUG if "deprecated" in message else logging.WARNING, "MuJoCo: %s", message)
