"""Read a pickle as inert data: nothing is imported and nothing is called.

`pickle.Unpickler` with a harmless `find_class` would still allocate whatever a memo index asks for, and hash any
key however deep. So this walks the opcodes that `pickletools` decodes. It builds only lists, dicts and
`PickledObject`.
"""

import io
import pickletools
import re
import struct
import warnings
from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True, eq=False, repr=False)
class PickledObject:
    """An object that the pickle asked for, and that was not made. `arguments` is None for a bare name."""

    name: str
    arguments: list[Any] | None = None
    state: Any = None
    items: dict[Any, Any] = field(default_factory=dict)
    elements: list[Any] = field(default_factory=list)


PERSISTENT = "persistent id"
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_LITERALS = frozenset(
    "INT BININT BININT1 BININT2 LONG LONG1 LONG4 FLOAT BINFLOAT STRING BINSTRING SHORT_BINSTRING UNICODE BINUNICODE"
    " SHORT_BINUNICODE BINUNICODE8 BINBYTES SHORT_BINBYTES BINBYTES8 BYTEARRAY8".split()
)
_NUMBER = re.compile(rb"K.|M..|J....|G........", re.DOTALL)
_NUMBERS = re.compile(rb"(?:K.|M..|J....|G........){16,}+", re.DOTALL)
_DOUBLE = struct.Struct(">xd")


def unpickle(data: bytes, start: int = 0) -> tuple[Any, int]:
    """Return the value of the pickle at `start`, and where it ends. Raises ValueError."""
    stream = io.BytesIO(data)
    stream.seek(start)
    machine = _PickleMachine()
    try:
        with warnings.catch_warnings(action="ignore"):  # Odd escapes in old string opcodes
            for opcode, argument, _ in pickletools.genops(stream):
                machine.step(opcode.name, argument)
                if opcode.name == "MARK" and (run := _NUMBERS.match(data, stream.tell())):
                    machine.stack += _numbers(run[0])  # Token lists are most of a file; this is ten times faster
                    stream.seek(run.end())
        return machine.stack[-1], stream.tell()
    except (LookupError, TypeError, AttributeError, OverflowError, ValueError) as error:
        raise ValueError(f"not a readable pickle ({str(error)[:80]})") from None


def _numbers(opcodes: bytes) -> list[float]:
    return [
        _DOUBLE.unpack(op)[0] if len(op) == 9 else int.from_bytes(op[1:], "little", signed=len(op) == 5)
        for op in _NUMBER.findall(opcodes)
    ]


class _PickleMachine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def step(self, name: str, argument: Any) -> None:
        stack = self.stack
        match name:
            case _ if name in _LITERALS:
                stack.append(argument)
            case "MEMOIZE" | "PUT" | "BINPUT" | "LONG_BINPUT":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(self._memo[argument])
            case "NONE" | "NEWTRUE" | "NEWFALSE":
                stack.append(_CONSTANTS[name])
            case "MARK":
                self._marks.append(len(stack))
            case "EMPTY_LIST" | "EMPTY_TUPLE" | "EMPTY_SET":
                stack.append([])
            case "EMPTY_DICT":
                stack.append({})
            case "LIST" | "TUPLE" | "FROZENSET":
                stack.append(self._marked())
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(self._take(int(name[-1])))
            case "DICT":
                stack.append(_pairs(self._marked()))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                elements = self._take(1) if name == "APPEND" else self._marked()
                (stack[-1].elements if isinstance(stack[-1], PickledObject) else stack[-1]).extend(list(elements))
            case "SETITEM" | "SETITEMS":
                items = _pairs(self._take(2) if name == "SETITEM" else self._marked())
                (stack[-1].items if isinstance(stack[-1], PickledObject) else stack[-1]).update(items)
            case "GLOBAL":
                stack.append(PickledObject(argument.replace(" ", ".")[:200]))
            case "STACK_GLOBAL":
                module, attribute = self._take(2)
                stack.append(PickledObject(".".join([module[:100], attribute[:100]])))
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                maker, arguments, *_ = self._take(3 if name == "NEWOBJ_EX" else 2)
                stack.append(PickledObject(maker.name, arguments if isinstance(arguments, list) else []))
            case "BUILD":
                state = stack.pop()
                stack[-1].state = state
            case "BINPERSID":
                stack.append(PickledObject(PERSISTENT, [stack.pop()]))
            case "POP":
                stack.pop()
            case "POP_MARK":
                self._marked()
            case "DUP":
                stack.append(stack[-1])
            case "PROTO" | "FRAME" | "STOP" | "READONLY_BUFFER":
                pass
            case _:
                raise ValueError(f"opcode {name}")

    def _take(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _marked(self) -> list[Any]:
        mark = self._marks.pop()
        values = self.stack[mark:]
        del self.stack[mark:]
        return values


def _pairs(flat: list[Any]) -> dict[Any, Any]:
    """Make a dict of alternating keys and values.

    Keys other than text are wrapped, so that they are hashed by identity.
    """
    keys = (key if isinstance(key, str) else PickledObject("key", [key]) for key in flat[::2])
    return dict(zip(keys, flat[1::2], strict=True))
