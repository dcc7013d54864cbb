"""Experts and demonstrations that ship with the package, each named after its environment."""

from pathlib import Path

from rairl_ray.envs.make import EnvLike

_ROOT = Path(__file__).parent


def bundled_demos() -> dict[str, Path]:
    found = sorted(_ROOT.glob("*/demos.npz"))
    return {path.parent.name.replace("rairl-", "rairl/"): path for path in found}


def bundled_expert(name: object) -> Path | None:
    demos = bundled_demos().get(name) if isinstance(name, str) else None
    return demos.parent if demos and demos.with_name("policy.json").exists() else None


def default_demos(env: EnvLike) -> str | None:
    return env if isinstance(env, str) and env in bundled_demos() else None
