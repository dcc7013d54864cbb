"""The update, with its backward passes and optimiser steps, as one compiled graph."""

import ctypes
import gc
import hashlib
import os
import platform
import shutil
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor
from torch.fx import GraphModule
from torch.utils._pytree import tree_flatten, tree_unflatten

from rairl_ray.storage.files import atomically

Compiled = Callable[[Sequence[Tensor]], Tensor]

GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_OPTIONS = {
    # Worker processes, and a probe of the processor in a process of its own, each import torch.
    "compile_threads": 1,
    "cpp.vec_isa_ok": True,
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
    from torch.fx.experimental.proxy_tensor import make_fx

    leaves, structure = tree_flatten(example)

    def flat(*inputs: Tensor) -> tuple[Tensor]:
        return (update(*tree_unflatten(inputs, structure)),)

    copies = [leaf.clone() for leaf in leaves]
    graph = make_fx(flat, tracing_mode="fake", _allow_non_fake_inputs=True)(*copies)
    bound = tree_flatten(example[:-1])[0]
    compiled = (_cuda_graph if leaves[0].is_cuda else _shared_library)(graph, copies, bound)
    return lambda *arguments: compiled(arguments[-1])


def _shared_library(graph: GraphModule, example: list[Tensor], bound: list[Tensor]) -> Compiled:
    """Native code from end to end, which a later run loads without starting the compiler."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rairl-ray"
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    library = cache / f"{_digest(graph, example)}.so"
    # Trials that start together compile once.
    with FileLock(library.with_suffix(".lock")):
        if not library.exists():
            with atomically(library) as temporary:
                shutil.copyfile(_build(graph, example), temporary)
    runner = torch._C._aoti.AOTIModelContainerRunnerCpu(str(library), 1)
    return lambda fresh: runner.run([*bound, *fresh])[0]


def _build(graph: GraphModule, example: list[Tensor]) -> str:
    from unittest.mock import patch

    from torch import _inductor
    from torch._inductor.loop_body import LoopBody

    def read_index(body: Any, buffer: str, original: Any = LoopBody.get_read_expr) -> Any:
        """torch 2.13 also asks this of a loop that only has to wait for `buffer`, and fails."""
        with suppress(KeyError):
            return original(body, buffer)

    # The compiler is the peak of a run's memory, so first give back what set-up has freed.
    gc.collect()
    if GLIBC:
        GLIBC.malloc_trim(0)
    with (
        warnings.catch_warnings(action="ignore", category=FutureWarning),
        patch.object(LoopBody, "get_read_expr", read_index),
    ):
        return str(_inductor.aot_compile(graph, tuple(example), options=dict(_OPTIONS)))


def _digest(graph: GraphModule, example: list[Tensor]) -> str:
    """Of everything that the native code depends on."""
    constants = [getattr(graph, node.target) for node in graph.graph.find_nodes(op="get_attr")]
    parts = (
        graph.code,
        [constant.tolist() for constant in constants],
        [(tensor.shape, tensor.stride(), tensor.dtype) for tensor in (*example, *constants)],
        _OPTIONS,
        (torch.__version__, torch.get_num_threads(), platform.system(), platform.libc_ver()),
        sorted(torch.cpu.get_capabilities().items()),
    )
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _cuda_graph(graph: GraphModule, example: list[Tensor], bound: list[Tensor]) -> Compiled:
    """One launch for the whole update. It reads its inputs from fixed addresses."""
    from torch import _inductor

    kernels = _inductor.compile(graph, list(example), {"compile_threads": 1})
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
