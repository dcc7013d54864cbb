"""Plain arrays out of a pickle, without executing it.

The opcodes are only parsed. A name stays a pair of strings and a call stays a record, and only
the records by which NumPy describes an array, a number or a dtype are given a meaning.
"""

import pickletools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from rairl_ray.errors import InputError

_LITERAL = re.compile(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|UNICODE|BYTES|BYTEARRAY|NONE)\d?")
_TUPLE_SIZES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
# References let a short pickle describe a huge tree.
_VALUES_PER_BYTE = 64


@dataclass
class _Call:
    name: str
    arguments: Any
    state: Any = None


def decode_pickle(data: bytes, name: str) -> Any:
    try:
        return _Meaning(len(data) * _VALUES_PER_BYTE).of(_parse(data))
    except InputError as error:
        raise InputError(
            f"'{name}' is a pickle that holds {error}. It is never executed."
        ) from None


def _parse(data: bytes) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}

    def pop(count: int) -> list[Any]:
        items = stack[len(stack) - count :]
        del stack[len(stack) - count :]
        return items

    for opcode, argument, _ in pickletools.genops(data):
        match opcode.name:
            case name if _LITERAL.fullmatch(name):
                stack.append(argument)
            case name if name in _TUPLE_SIZES:
                stack.append(tuple(pop(_TUPLE_SIZES[name])))
            case "NEWTRUE" | "NEWFALSE":
                stack.append(opcode.name == "NEWTRUE")
            case "MARK":
                marks.append(len(stack))
            case "TUPLE":
                stack.append(tuple(pop(len(stack) - marks.pop())))
            case "EMPTY_LIST" | "EMPTY_DICT":
                stack.append([] if opcode.name == "EMPTY_LIST" else {})
            case "APPEND" | "APPENDS":
                items = pop(1 if opcode.name == "APPEND" else len(stack) - marks.pop())
                stack[-1].extend(items)
            case "SETITEM" | "SETITEMS":
                items = pop(2 if opcode.name == "SETITEM" else len(stack) - marks.pop())
                if not all(isinstance(key, str) for key in items[::2]):
                    raise InputError("a dict whose keys are not text")
                stack[-1].update(zip(items[::2], items[1::2], strict=True))
            case "MEMOIZE" | "BINPUT" | "LONG_BINPUT":
                memo[len(memo) if argument is None else int(argument)] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[int(argument or 0)])
            case "GLOBAL" | "STACK_GLOBAL":
                stack.append(".".join(str(argument).split() if argument else pop(2)))
            case "REDUCE":
                stack.append(_Call(*pop(2)))
            case "BUILD":
                stack[-2].state = stack[-1]
                stack.pop()
            case "PROTO" | "FRAME" | "STOP":
                pass
            case other:
                raise InputError(f"more than plain arrays (opcode {other})")
    return stack[-1]


class _Meaning:
    def __init__(self, allowance: int) -> None:
        self._allowance = allowance

    def of(self, node: Any) -> Any:
        self._allowance -= len(node) if isinstance(node, bytes | bytearray | str) else 1
        if self._allowance < 0:
            raise InputError("far more references than data")
        if isinstance(node, list | tuple):
            return [self.of(item) for item in node]
        if isinstance(node, dict):
            return {key: self.of(item) for key, item in node.items()}
        return self._of_call(node) if isinstance(node, _Call) else node

    def _of_call(self, call: _Call) -> Any:
        name = call.name if isinstance(call.name, str) else "an object"
        match name.replace("._core.", ".core."), self.of(call.arguments), self.of(call.state):
            case "numpy.dtype", [str(code), *_], [_, order, *_]:
                return np.dtype(code).newbyteorder(order)
            case "_codecs.encode", [str(text), "latin1"], None:
                return text.encode("latin1")
            case "numpy.core.multiarray.scalar", [np.dtype() as dtype, bytes(raw)], None:
                return np.frombuffer(raw, dtype)[0]
            case "numpy.core.numeric._frombuffer", [raw, np.dtype() as dtype, shape, order], None:
                return np.frombuffer(raw, dtype).reshape(shape, order=order)
            case "numpy.core.multiarray._reconstruct", _, [_, shape, _, _, list(items)]:
                return np.fromiter(items, object, len(items)).reshape(shape)
            case "numpy.core.multiarray._reconstruct", _, [_, shape, dtype, fortran, raw]:
                return np.frombuffer(raw, dtype).reshape(shape, order="F" if fortran else "C")
        raise InputError(f"a call to {name}")
