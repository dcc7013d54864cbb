"""Laying one set of settings over another."""

from typing import Any

SAMPLERS = ("uniform", "loguniform", "quniform", "qloguniform", "randint", "lograndint", "randn")
_LISTINGS = ("choice", "grid_search")


def search_kind(value: Any) -> str | None:
    """Such as "uniform" for YAML's `{uniform: [a, b]}`."""
    kind = next(iter(value)) if isinstance(value, dict) and len(value) == 1 else None
    return kind if kind in (*SAMPLERS, *_LISTINGS) else None


def merged(base: Any, changes: Any) -> Any:
    """Mappings merge at every depth, also as the options of a search. All else is replaced."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    old, new = search_kind(base), search_kind(changes)
    if not old and not new:
        return base | {key: merged(base.get(key), value) for key, value in changes.items()}
    if not new and old in _LISTINGS and isinstance(base[old], list):
        return {old: [merged(option, changes) for option in base[old]]}
    if not old and new in _LISTINGS and isinstance(changes[new], list):
        return {new: [merged(base, option) for option in changes[new]]}
    return changes
