"""One file for each method: its options and its steps. Every file here is found by itself."""

import importlib
import pkgutil

from rairl_ray.methods.base import METHODS, Method, find_method

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

# The members of a pack may differ in these settings and in no others.
MEMBER_KEYS = frozenset(key for method in METHODS.values() for key in method.member_keys)

__all__ = ["MEMBER_KEYS", "METHODS", "Method", "find_method"]
