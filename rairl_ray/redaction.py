"""Keeping tokens and passwords out of what is stored, logged or printed."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

LEFT_OUT = "<redacted>"
# By a name's last words, so that `tokenizer`, `max_tokens` and `token_file` are no secrets.
_PASSWORD = re.compile(r"(passw(or)?d|passphrase|(^|_)(pass|pwd))$")
_SECRET = re.compile(
    r"(token|secret|credentials?|(api|access|secret|private|licen[cs]e|auth)_?key"
    r"|(^|_)(auth|authorization|cookie|jwt|bearer))(_?\d+)?$"
)
# A plain `key` is as often the name of an observation, so its value has to look generated.
_KEY, _GENERATED = re.compile(r"(^|_)(key|sig|signature)$"), re.compile(r"(?=.*\d)[^\s_]{16}")
_IN_TEXT = re.compile(
    r"(?<=://)[^\s/:@]*:(?P<password>[^\s/]+)(?=@)"
    r"|(?<=://)(?P<user>[\w-]{20,})(?=@)"
    r"|\bBearer (?P<bearer>[\w.~+/=-]{8,})"
    r"|\b(?P<issued>(hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abp]-|AKIA)[\w-]{16,}"
    r"|eyJ[\w-]+\.[\w-]+\.[\w-]+)"
)
_ASSIGNED = re.compile(
    r"""(?<![\w-])(?=(?P<name>[\w-]+)(?:=|: +|["']: *)"""
    r"""(?:"(?P<double>[^"]+)"|'(?P<single>[^']+)'|(?P<bare>[^\s"',;&(){}\[\]]+)))"""
)
_SHORTEST_KNOWN = 4
_known: set[str] = set()


def redacted(value: Any) -> Any:
    """A copy of `value` with LEFT_OUT for each secret, known by its name or by its form."""
    return _redact(value, "", set())


def remember_secrets(value: Any) -> None:
    """Let `redacted_text` find the secrets in `value` wherever they are quoted."""
    _redact(value, "", _known)


def redacted_text(text: str) -> str:
    """For messages and command lines, which can quote a secret without its name."""
    for secret in sorted(_known, key=len, reverse=True):
        if len(secret) >= _SHORTEST_KNOWN:
            text = text.replace(secret, LEFT_OUT)
    return _redact_text(text, set())


def left_out(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The keys that lead to each secret that `value` no longer has."""
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from left_out(part, (*path, str(key)))
    elif isinstance(value, list | tuple):
        if any(True for part in value for _ in left_out(part)):
            yield path
    elif isinstance(value, str) and LEFT_OUT in value:
        yield path


def _redact(value: Any, name: str, found: set[str]) -> Any:
    if isinstance(value, Mapping):
        # All that lies below a name such as `credentials` is secret.
        below = _is_secret(name, "text")
        return {k: _redact(v, name if below else str(k), found) for k, v in value.items()}
    if isinstance(value, list | tuple):
        parts = [_redact(part, name, found) for part in value]
        return parts if isinstance(value, list) else tuple(parts)
    if _is_secret(name, value):
        found.add(str(value))
        return LEFT_OUT
    return _redact_text(value, found) if isinstance(value, str) else value


def _is_secret(name: str, value: Any) -> bool:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower()
    if not isinstance(value, str):
        return type(value) is int and bool(_PASSWORD.search(name))
    if value in ("", "..."):
        return False
    generated = _KEY.search(name) and _GENERATED.search(value)
    return bool(_PASSWORD.search(name) or _SECRET.search(name) or generated)


def _redact_text(text: str, found: set[str]) -> str:
    """Such as a password in an address, or `token=...` in a connection string."""
    for pattern in (_IN_TEXT, _ASSIGNED):
        end = len(text)
        for match in reversed(list(pattern.finditer(text))):
            group = str(match.lastgroup)
            start, stop = match.span(group)
            if stop <= end and (pattern is _IN_TEXT or _is_secret(match["name"], match[group])):
                found.add(match[group])
                text, end = text[:start] + LEFT_OUT + text[stop:], start
    return text
