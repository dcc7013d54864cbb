"""What keeps a processor fast."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits

from rairl_ray.errors import InputError

GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = 1, -1, -3


def choose_device(num_gpus: float) -> torch.device:
    if num_gpus and not torch.cuda.is_available():
        raise InputError("'num_gpus' is set, but torch finds no CUDA device.")
    return torch.device("cuda" if num_gpus else "cpu")


def product_dtype(device: torch.device) -> torch.dtype:
    """For the matrix products of a compiled update."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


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


@contextmanager
def threads(count: int) -> Iterator[None]:
    """`use_threads` for a while, in a process that is the user's."""
    before = torch.get_num_threads()
    with threadpool_limits(count, "blas"):
        torch.set_num_threads(count)
        try:
            yield
        finally:
            torch.set_num_threads(before)


def keep_freed_memory() -> None:
    """Stop glibc from returning each update's buffers to the system, to fault them in again."""
    if GLIBC:
        GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        GLIBC.mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        # Fast bins would be merged again at each product's large allocation.
        GLIBC.mallopt(_M_MXFAST, 0)
