"""Failures that the commands report as one message, without a traceback."""

import difflib
from collections.abc import Iterable


class RairlError(Exception):
    """A failure whose message says all that the user needs."""


class InputError(RairlError, ValueError):
    """A setting, file or environment that cannot be used."""


class DivergedError(RairlError):
    """Training produced a number that is not finite."""


class RunnerLostError(RairlError):
    """A rollout worker's process or node is gone, which another attempt may get past."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, RairlError) else f"{type(error).__name__}: {error}"
