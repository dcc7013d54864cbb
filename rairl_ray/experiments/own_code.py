"""The user's own Python code: finding it, and telling whether it has been edited."""

import ast
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rairl_ray.files import reading

_DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.Lambda)


@dataclass(frozen=True)
class Module:
    """`root` is the folder that it is imported from, and `name` its file's path below that."""

    root: Path
    name: Path

    @property
    def path(self) -> Path:
        return self.root / self.name


def is_installed(path: Path) -> bool:
    libraries = (sysconfig.get_path("stdlib"), Path(__file__).parent.parent)
    packaged = {"site-packages", "dist-packages"} & set(path.parts)
    return bool(packaged) or any(path.is_relative_to(str(folder)) for folder in libraries)


def own_modules() -> list[Module]:
    """Those imported so far that are not installed, and those that they may import later."""
    waiting, libraries = [], set(sys.stdlib_module_names)
    for name, loaded in list(sys.modules.items()):
        file = Path(getattr(loaded, "__dict__", {}).get("__file__") or "")
        if is_installed(file):
            libraries.add(name)
        elif file.suffix == ".py":
            waiting += [m for root in file.parents for m in _files(root, name) if m.path == file]
    found: dict[Path, Module] = {}
    while waiting:
        module = waiting.pop()
        if found.setdefault(module.name, module) is module:
            names = (name for name in _imports(module) if name.split(".")[0] not in libraries)
            waiting += [m for name in names for m in _files(module.root, name)]
    return list(found.values())


def same_code(one: Path, other: Path) -> bool:
    """Comments and layout do not count."""
    return one.is_file() and other.is_file() and ast.dump(_parse(one)) == ast.dump(_parse(other))


def definitions(config: Path) -> str:
    """A Python config's classes and functions, with the constants that they use."""
    statements = _parse(config).body
    kept = [s for s in statements if any(isinstance(n, _DEFINITIONS) for n in ast.walk(s))]
    # An environment's own `config` parameter is not the file's.
    for statement in kept:
        used = _names(statement, ast.Load) - _names(statement, ast.Store) - {"config", "stop"}
        kept += [s for s in statements if s not in kept and _names(s, ast.Store) & used]
    return "\n".join(map(ast.unparse, kept))


def _names(statement: ast.AST, use: type) -> set[str]:
    return {n.id for n in ast.walk(statement) if isinstance(n, ast.Name) and isinstance(n.ctx, use)}


def _files(root: Path, dotted: str) -> Iterator[Module]:
    """A module's file, and those of the packages above it."""
    parts = dotted.split(".")
    for depth in range(1, len(parts) + 1):
        stem = "/".join(parts[:depth])
        for name in (f"{stem}/__init__.py", f"{stem}.py"):
            if stem and (root / name).is_file():
                yield Module(root, Path(name))


def _imports(module: Module) -> Iterator[str]:
    for node in ast.walk(_parse(module.path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = module.name.parts[: -node.level] if node.level else ()
            for alias in node.names:
                yield ".".join(filter(None, [*package, node.module, alias.name]))


def _parse(path: Path) -> ast.Module:
    with reading(path):
        source = path.read_bytes()
    try:
        return ast.parse(source)
    except SyntaxError:
        # Python will say so if it is ever imported.
        return ast.parse(repr(source))
