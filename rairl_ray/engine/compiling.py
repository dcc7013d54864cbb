"""The update, with its backward passes and optimiser steps, as one compiled graph."""

import gc
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.utils._pytree import tree_flatten, tree_unflatten

from rairl_ray.engine.cache import cached_library
from rairl_ray.engine.fingerprint import fingerprint
from rairl_ray.engine.processor import GLIBC
from rairl_ray.errors import describe
from rairl_ray.imports import collector_paused

Flat = Callable[..., tuple[Tensor]]
Compiled = Callable[[Sequence[Tensor]], Tensor]

_OPTIONS = {
    # Each worker process would import torch.
    "compile_threads": 1,
    "cpp.enable_floating_point_contract_flag": "fast",
    # Each of these would add seconds to the compilation, and nothing to the speed.
    "aot_inductor.enable_line_tables": False,
    "aot_inductor.precompile_headers": False,
    "aot_inductor.compile_wrapper_opt_level": "O0",
}


def compile_update(update: Callable[..., Tensor], *example: Any) -> Callable[..., Tensor]:
    """The result stays bound to the tensors of `example`, except for those of its last argument.

    A plain trace goes straight to Inductor, torch.compile's back end. Shapes never change, so
    Dynamo's second trace and its guards on every call would only cost time.
    """
    leaves, structure = tree_flatten(example)

    def flat(*inputs: Tensor) -> tuple[Tensor]:
        return (update(*tree_unflatten(inputs, structure)),)

    copies = [leaf.clone() for leaf in leaves]
    bound = tree_flatten(example[:-1])[0]
    compiled = (_cuda_graph if leaves[0].is_cuda else _shared_library)(flat, copies, bound)
    return lambda *arguments: compiled(arguments[-1])


def explain_failure(error: Exception) -> str:
    cause = describe(error)
    if "InvalidCxxCompiler" in cause or "No working C++ compiler" in cause:
        return "compiling needs g++."
    if "Python.h" in cause:
        return "compiling needs Python's headers."
    lines = cause.strip().splitlines()
    return f"compiling failed. {next((line for line in lines if 'error:' in line), lines[0])}"


def _trace(update: Flat, example: list[Tensor]) -> GraphModule:
    from torch.fx.experimental.proxy_tensor import make_fx

    return make_fx(update, tracing_mode="fake", _allow_non_fake_inputs=True)(*example)


def _shared_library(update: Flat, example: list[Tensor], bound: list[Tensor]) -> Compiled:
    """Native code from end to end, which a later run loads without importing the compiler."""
    library = cached_library(
        fingerprint(update, example, _OPTIONS), lambda: _build(update, example)
    )
    runner = torch._C._aoti.AOTIModelContainerRunnerCpu(str(library), 1)
    return lambda fresh: runner.run([*bound, *fresh])[0]


def _build(update: Flat, example: list[Tensor]) -> str:
    # The compiler is the peak of a run's memory, so first give back what set-up has freed.
    gc.collect()
    if GLIBC:
        GLIBC.malloc_trim(0)
    with collector_paused(), warnings.catch_warnings(action="ignore", category=FutureWarning):
        from torch import _inductor

        graph = _trace(update, example)
        with _patched_inductor():
            return str(_inductor.aot_compile(graph, tuple(example), options=dict(_OPTIONS)))


@contextmanager
def _patched_inductor() -> Iterator[None]:
    """Mends one fault of torch 2.13, and skips its trial builds. No option does either."""
    from unittest.mock import patch

    from torch._inductor.cpu_vec_isa import VecISA
    from torch._inductor.loop_body import LoopBody

    def read_index(body: Any, buffer: str, original: Any = LoopBody.get_read_expr) -> Any:
        """This is also asked of a loop that only has to wait for `buffer`."""
        with suppress(KeyError):
            return original(body, buffer)

    with (
        patch.object(LoopBody, "get_read_expr", read_index),
        # Trial builds, for instructions that any compiler of torch's C++20 has.
        patch.object(VecISA, "check_build", return_value=True),
    ):
        yield


def _cuda_graph(update: Flat, example: list[Tensor], bound: list[Tensor]) -> Compiled:
    """One launch for the whole update. It reads its inputs from fixed addresses."""
    from torch import _inductor

    kernels = _inductor.compile(_trace(update, example), list(example), {"compile_threads": 1})
    # Kernels are tuned at their first call, which must change only the copies.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        kernels(*example)
    torch.cuda.current_stream().wait_stream(side)
    slots, recording = example[len(bound) :], torch.cuda.CUDAGraph()
    with torch.cuda.graph(recording):
        (metrics,) = kernels(*bound, *slots)

    def replay(fresh: Sequence[Tensor]) -> Tensor:
        torch._foreach_copy_(slots, list(fresh))
        recording.replay()
        return metrics.clone()

    return replay
