"""A name for a computation, which changes with anything that its native code depends on."""

import hashlib
import platform
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only


def fingerprint(function: Callable[..., Any], example: Sequence[Tensor], options: object) -> str:
    """From the operators of one real call on copies. A trace would take seconds."""
    copies = [tensor.clone() for tensor in example]
    recorder = _Recorder()
    recorder.note(copies, made=True)
    with recorder:
        recorder.note(function(*copies))
    system = (torch.__version__, torch.get_num_threads(), platform.system(), platform.libc_ver())
    recorder.note((options, system, sorted(torch.cpu.get_capabilities().items())))
    return recorder.hash.hexdigest()[:32]


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.hash = hashlib.sha256()
        # Keeping each tensor keeps its id from being used again.
        self._known: dict[int, tuple[int, Tensor]] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Skipping it would import it."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.note((func, args, kwargs))
        result = func(*args, **kwargs or {})
        self.note(result, made=True)
        return result

    def note(self, values: Any, made: bool = False) -> None:
        def describe(tensor: Tensor) -> str:
            # What is neither an input nor a result is a constant, and becomes part of the code.
            constant = None if made or id(tensor) in self._known else tensor.tolist()
            index, _ = self._known.setdefault(id(tensor), (len(self._known), tensor))
            return repr((index, tensor.shape, tensor.stride(), tensor.dtype, constant))

        self.hash.update(repr(tree_map_only(Tensor, describe, values)).encode())
