"""Whether to compile the update, and what else keeps a processor fast."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from threadpoolctl import threadpool_limits

from rairl_ray.learning.compiling import GLIBC
from rairl_ray.settings import Settings

# About where the time of a first compilation is repaid.
_UPDATES_TO_REPAY = 4000
_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = 1, -1, -3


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


@contextmanager
def without_denormals() -> Iterator[None]:
    """Saturated sigmoids leave numbers too small to matter, on which a processor is slow."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def use_threads(count: int) -> None:
    """In torch, which learns, and in NumPy, which acts."""
    torch.set_num_threads(count)
    threadpool_limits(count, "blas")


def keep_freed_memory() -> None:
    """Stop glibc from returning each update's buffers to the system, to fault them in again."""
    if GLIBC:
        GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        GLIBC.mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        # Fast bins would be merged again at each product's large allocation.
        GLIBC.mallopt(_M_MXFAST, 0)
