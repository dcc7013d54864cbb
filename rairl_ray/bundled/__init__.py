"""Experts and demonstrations that ship with the package, each named after its environment."""

from pathlib import Path
from typing import Any

from rairl_ray.envs.make import EnvLike

_ROOT = Path(__file__).parent


def bundled_demos() -> dict[str, Path]:
    found = sorted(_ROOT.glob("*/demos.npz"))
    return {path.parent.name.replace("rairl-", "rairl/"): path for path in found}


def bundled_expert(name: object) -> Path | None:
    demos = bundled_demos().get(name) if isinstance(name, str) else None
    return demos.parent if demos and demos.with_name("policy.json").exists() else None


def bundled_defaults(demos: Any, env: EnvLike | None) -> dict[str, Any]:
    """`demos` defaults to the environment's bundled set, and `expert` to a bundled set's own."""
    if demos is None and isinstance(env, str) and env in bundled_demos():
        demos = env
    return {"demos": demos, "expert": demos if bundled_expert(demos) else None}
