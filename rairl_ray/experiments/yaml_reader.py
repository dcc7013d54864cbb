"""YAML with the numbers of version 1.2, and without keys that silently replace each other."""

import re
from pathlib import Path
from typing import Any

import yaml

from rairl_ray.errors import InputError
from rairl_ray.files import reading

_NUMBERS = {
    "tag:yaml.org,2002:int": r"[-+]?(\d[\d_]*|0x[0-9a-fA-F]+)$",
    "tag:yaml.org,2002:float": r"[-+]?((\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?|\.inf|\.nan)$",
}


class _Loader(yaml.SafeLoader):
    """PyYAML would read 1e-4 as text, 010 as 8 and 1:30 as 90."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag not in _NUMBERS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise InputError(f"'{key.value}' is set twice (line {key.start_mark.line + 1}).")
            seen.add(key.value)
        return super().construct_mapping(node, deep)


for _tag, _pattern in _NUMBERS.items():
    _Loader.add_implicit_resolver(_tag, re.compile(_pattern), list("-+.0123456789"))
_Loader.add_constructor(
    "tag:yaml.org,2002:int", lambda _, node: int(node.value, 16 if "x" in node.value else 10)
)


def read_yaml(path: Path) -> Any:
    with reading(path), path.open("rb") as file:
        return yaml.load(file, _Loader)


def parse_flag(flag: str, text: str | None) -> dict[str, Any]:
    """A flag's JSON object. YAML's inline form is a superset, and needs fewer quotes."""
    try:
        value = yaml.load(text or "{}", _Loader)
    except yaml.YAMLError:
        value = None
    if not isinstance(value, dict):
        raise InputError(f"""{flag} takes a JSON object such as '{{"key": 1}}', not {text!r}.""")
    return value
