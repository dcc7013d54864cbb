"""Compiling the update, and deciding whether that is worth it."""

import ctypes
import gc
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from rairl_ray.settings import Settings

# About where the half minute of a first compilation is repaid.
_UPDATES_TO_REPAY = 4000
_OPTIONS = {
    # Worker processes, and a probe of the processor in a process of its own, each import torch.
    "compile_threads": 1,
    "cpp.vec_isa_ok": True,
    "size_asserts": False,
    "alignment_asserts": False,
}
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@dataclass(frozen=True)
class Execution:
    """How a run computes. It is fixed at the first start, since it changes the rounding."""

    compile_after: int | None
    bfloat16: bool

    @classmethod
    def choose(cls, settings: Settings, device: torch.device) -> "Execution":
        if settings.fast_path is False:
            return cls(None, bfloat16=False)
        long = settings.updates_due(settings.total_steps or 0) >= _UPDATES_TO_REPAY
        # A run that is short or of unknown length switches if it goes on.
        after = 0 if long or settings.fast_path is True else _UPDATES_TO_REPAY
        return cls(after, _has_bfloat16(device))

    def is_fast(self, updates_done: int) -> bool:
        return self.compile_after is not None and updates_done >= self.compile_after


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def compile_update(update: Callable[..., Tensor], *example: Any) -> Callable[..., Tensor]:
    """`update` with its backward passes and optimiser steps as one compiled graph.

    A plain trace goes straight to Inductor, torch.compile's back end. Shapes never change, so
    Dynamo's second trace and its guards on every call would only cost time.
    """
    from torch import _inductor
    from torch.fx.experimental.proxy_tensor import make_fx

    leaves, structure = tree_flatten(example)

    def flat(*inputs: Tensor) -> tuple[Tensor]:
        return (update(*tree_unflatten(inputs, structure)),)

    # The compiler is the peak of a run's memory, so first give back what set-up has freed.
    gc.collect()
    if _GLIBC:
        _GLIBC.malloc_trim(0)
    copies = [leaf.clone() for leaf in leaves]
    compiled = _inductor.compile(make_fx(flat)(*copies), copies, dict(_OPTIONS))
    # Only the last argument is new at each call.
    fixed = tree_flatten(example[:-1])[0]
    return lambda *args: compiled(*fixed, *args[-1])[0]


@contextmanager
def without_denormals() -> Iterator[None]:
    """Saturated sigmoids leave numbers too small to matter, on which a processor is slow."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def keep_freed_memory() -> None:
    """Stop glibc from returning each update's buffers to the system, to fault them in again."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 128 << 20)
