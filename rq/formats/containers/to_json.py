"""Turn unpickled or Parquet values into JSON data, within bounds: a pickle can be cyclic, or share one list often."""

import base64
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

from rq.core import jsontext
from rq.formats.containers.unpickle import PERSISTENT, PickledObject, unpickle

_STORAGE_CODES = {
    "Int": "i", "Long": "q", "Short": "h", "Char": "b", "Byte": "B", "Bool": "?",
    "Float": "f", "Double": "d", "Half": "e", "BFloat16": "bfloat",
}  # fmt: skip
_NUMPY_CODES = {
    "i1": "b", "i2": "h", "i4": "i", "i8": "q", "u1": "B", "u2": "H", "u4": "I", "u8": "Q",
    "f2": "e", "f4": "f", "f8": "d", "b1": "?",
}  # fmt: skip
_MOST_ELEMENTS = 1 << 20  # Beyond this an array is pixels or activations, and only its shape is kept
_VALUE_COST = 64  # In characters


def budget_for(size: int) -> int:
    """Return how far data of this size may expand: enough for a prompt that a few hundred samples share."""
    return 256 * size + (1 << 20)


class ToJson:
    """Converts values when it is called, and raises ValueError for one that is malformed or exceeds the budget."""

    def __init__(
        self, budget: float = math.inf, storage: Callable[[str], bytes] | None = None, wrappers: tuple[str, ...] = ()
    ) -> None:
        """`wrappers` are the starts of the names of classes that stand for their first argument, as enums do."""
        self._wrappers = wrappers
        self.replaced = False
        self._budget = budget
        self._storage = storage

    def __call__(self, value: Any) -> Any:
        try:
            return self._convert(value, 1)
        except RecursionError:
            raise jsontext.too_deep() from None
        except (LookupError, TypeError, AttributeError, OverflowError, ZeroDivisionError, struct.error) as error:
            raise ValueError(f"a malformed value ({str(error)[:80]})") from None

    def _spend(self, cost: int) -> None:
        self._budget -= cost
        if self._budget < 0:
            raise ValueError("data that expands to far more than its own size")

    def _convert(self, value: Any, depth: int) -> Any:
        if depth > jsontext.MAX_DEPTH:
            raise jsontext.too_deep()
        self._spend(_VALUE_COST + (len(value) if isinstance(value, str | bytes | bytearray) else 0))
        if isinstance(value, str):
            text = jsontext.valid_text(value)
            self.replaced |= text != value
            return text
        if isinstance(value, float):
            return jsontext.strict_float(value)
        if isinstance(value, int) and value.bit_length() > 64:
            self._spend(value.bit_length() * 16)
            if value.bit_length() > 3 * jsontext.MAX_DIGITS:
                raise ValueError("an integer that is too long")
        if value is None or isinstance(value, int):
            return value
        if isinstance(value, list | tuple):
            if len(value) > 16 and set(map(type, value)) <= {int, float} and _are_ordinary(value):
                self._spend(_VALUE_COST * len(value))
                return list(value)
            return [self._convert(item, depth + 1) for item in value]
        if isinstance(value, dict):
            return {
                jsontext.as_text(self._convert(key, depth + 1)): self._convert(item, depth + 1)
                for key, item in value.items()
            }
        if isinstance(value, bytes | bytearray):
            return base64.b64encode(value).decode()
        return self._convert(self._interpret(value), depth + 1) if isinstance(value, PickledObject) else str(value)

    def _interpret(self, built: PickledObject) -> Any:
        name, arguments = built.name.rpartition(".")[2], built.arguments
        if arguments is None:
            return built.name
        if name in ("_rebuild_tensor_v2", "_rebuild_tensor"):
            return self._tensor(*arguments[:4])
        if built.name.startswith("numpy"):
            if name == "scalar":
                return self._array(arguments[1], arguments[0], [], False)
            if name == "_reconstruct":
                _, shape, dtype, by_column, data = built.state
                return self._array(data, dtype, shape, by_column is True)
            if name == "_frombuffer":
                return self._array(arguments[0], arguments[1], arguments[2], arguments[3] == "F")
        if built.name == "_codecs.encode":
            return self._bytes(built)
        if name in ("OrderedDict", "defaultdict") or built.items:
            return built.items
        if built.elements or isinstance(built.state, dict):
            return built.elements or built.state
        is_wrapper = built.name.startswith(self._wrappers) or name in ("key", "set", "frozenset", "Counter", "Status")
        return arguments[0] if is_wrapper and arguments else f"<{built.name}>"

    def _bytes(self, data: Any) -> bytes:
        """Return an array's data. Pickle protocol 2 has no bytes, and writes them as Latin-1 text."""
        if isinstance(data, PickledObject):
            data = data.arguments[0].encode("latin-1") if data.arguments else b""
        if not isinstance(data, bytes | bytearray):
            raise TypeError("array data is not bytes")
        self._spend(len(data))
        return bytes(data)

    def _tensor(self, storage: PickledObject, offset: int, shape: list[int], strides: list[int]) -> Any:
        _check_shape(shape)
        if math.prod(shape) > _MOST_ELEMENTS:
            return f"<tensor of shape {shape}>"
        identity = (storage.arguments or [])[0]
        if storage.name == PERSISTENT and self._storage:
            data = self._storage(identity[2])
            self._spend(len(data) // 16)
        else:  # torch.save's old format: five pickles, a count, then the elements
            data, at, pickles = self._bytes(identity), 0, []
            for _ in range(5):
                value, after = unpickle(data, at)
                self._spend(_VALUE_COST * (after - at))
                pickles.append(value)
                at = after
            identity, data = pickles[3].arguments[0], data[at + 8 :]
        code = _STORAGE_CODES[identity[1].name.removeprefix("torch.").removesuffix("Storage")]
        return self.elements(data, "<", code, shape, strides, offset)

    def _array(self, data: Any, dtype: PickledObject, shape: list[int], by_column: bool) -> Any:
        _check_shape(shape)
        kind, order = (dtype.arguments or [])[0], ">" if dtype.state[1] == ">" else "<"
        if isinstance(data, list):  # An array of objects
            return data
        if kind[:1] == "U" and not shape:
            return self._bytes(data).decode("utf-32-le", "replace").rstrip("\0")
        if kind not in _NUMPY_CODES:
            return f"<array of shape {shape}>"
        strides = [math.prod(shape[:axis]) for axis in range(len(shape))] if by_column else None
        return self.elements(self._bytes(data), order, _NUMPY_CODES[kind], shape, strides)

    def elements(
        self,
        data: bytes | memoryview,
        order: str,
        code: str,
        shape: list[int],
        strides: list[int] | None = None,
        offset: int = 0,
    ) -> Any:
        """Turn raw array data into nested lists. The strides and the offset count elements."""
        _check_shape(shape)
        if math.prod(size or 1 for size in shape) > _MOST_ELEMENTS:
            return f"<array of shape {shape}>"
        self._spend(_VALUE_COST * math.prod(size or 1 for size in shape) * max(1, len(shape) - 1))
        strides = strides or [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        _check_shape([offset, *strides])
        element = struct.Struct(order + ("H" if code == "bfloat" else code))

        def read(index: int, axis: int) -> Any:
            if axis < len(shape):
                return [read(index + step * strides[axis], axis + 1) for step in range(shape[axis])]
            [number] = element.unpack_from(data, index * element.size)
            return struct.unpack("<f", struct.pack("<I", number << 16))[0] if code == "bfloat" else number

        return read(offset, 0)


def _check_shape(sizes: Sequence[Any]) -> None:
    if len(sizes) > 16 or not all(type(size) is int and 0 <= size < 2**48 for size in sizes):
        raise TypeError("impossible array shape")


def _are_ordinary(numbers: Sequence[float]) -> bool:
    return min(numbers) > -(2**63) and max(numbers) < 2**63 and math.isfinite(sum(numbers))
