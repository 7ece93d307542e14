"""Convert between stored values and JSON with a list of arrays.

A stored value is plain data or a `StoredRecord`. A value that JSON cannot express becomes an object with a "type".
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

_BIT_GENERATORS = {name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")}


class InvalidModelError(ValueError):
    """Stored data does not match the format or the schema."""


def require(condition: Any, message: str) -> None:
    """Raise an InvalidModelError with `message` unless `condition` is true."""
    if not condition:
        raise InvalidModelError(message)


class StoredRecord(NamedTuple):
    """An object as a file holds it: the name of its record in the schema, and its stored values by field name."""

    name: str
    fields: dict[str, Any]


class Encoder:
    """Encodes stored values and collects their `arrays`. An array that several fields share is collected once."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._index_of_buffer: dict[object, int] = {}

    def encode(self, value: Any) -> Any:
        """Return the JSON for `value`, or raise an InvalidModelError if the format cannot hold its type."""
        match value:
            case StoredRecord():
                fields = {name: self.encode(field) for name, field in value.fields.items()}
                return {"type": "record", "name": value.name, "fields": fields}
            case np.generic() if value.dtype.kind in "biuf" and value.itemsize <= 8:
                return {"type": "scalar", "dtype": value.dtype.name, "value": self.encode(value.item())}
            case float() if not math.isfinite(value):
                return {"type": "float", "value": str(value)}
            case None | int() | float() | str():
                return value
            case np.ma.MaskedArray():  # the .npy format has no mask
                pass
            case np.ndarray() if value.dtype == object:
                return {"type": "objects", "items": self.encode(value.tolist())}
            case np.ndarray() if not value.dtype.hasobject:
                return {"type": "array", "number": self._add_array(value)}
            case sp.csr_array():
                parts = [value.data, value.indices, value.indptr]
                return {"type": "csr", "shape": list(map(int, value.shape)), "parts": self.encode(parts)}
            case list():
                return [self.encode(item) for item in value]
            case tuple():
                return {"type": "tuple", "items": self.encode(list(value))}
            case dict():
                return {"type": "dict", "items": [self.encode(list(pair)) for pair in value.items()]}
            case np.random.RandomState():
                return {"type": "random_state", "state": self.encode(value.get_state(legacy=False))}
            case np.random.Generator():
                return {"type": "generator", "state": self.encode(value.bit_generator.state)}
        raise InvalidModelError(f"a model file cannot hold a value of type {type(value).__qualname__}")

    def _add_array(self, array: np.ndarray) -> int:
        buffer = (array.ctypes.data, array.strides) if array.size else None
        key = (buffer, array.shape, array.dtype)
        if key not in self._index_of_buffer:
            self._index_of_buffer[key] = len(self.arrays)
            self.arrays.append(array)
        return self._index_of_buffer[key]


def decode(node: Any, arrays: list[np.ndarray]) -> Any:
    """Return the stored value that the JSON `node` describes, or raise an InvalidModelError."""
    match node:
        case None | int() | float() | str():
            return node
        case list():
            return [decode(item, arrays) for item in node]
        case {"type": "record", "name": str(name), "fields": dict(fields)}:
            return StoredRecord(name, {field: decode(value, arrays) for field, value in fields.items()})
        case {"type": "scalar", "dtype": str(dtype), "value": value}:
            return _convert(_make_scalar, dtype, decode(value, arrays))
        case {"type": "float", "value": "inf" | "-inf" | "nan" as value}:
            return float(value)
        case {"type": "objects", "items": items}:
            return _convert(np.array, decode(items, arrays), object)
        case {"type": "array", "number": int(index)} if 0 <= index < len(arrays):
            return arrays[index]
        case {"type": "csr", "shape": [int(n_rows), int(n_columns)], "parts": [_, _, _] as parts}:
            return _make_csr_array(decode(parts, arrays), n_rows, n_columns)
        case {"type": "tuple", "items": list(items)}:
            return tuple(decode(items, arrays))
        case {"type": "dict", "items": list(items)}:
            return _convert(dict, decode(items, arrays))
        case {"type": "random_state" | "generator" as kind, "state": state}:
            return _convert(_make_generator, decode(state, arrays), kind == "random_state")
        # Only format 1 has the remaining types. Its migration reads them as names and lists.
        case {"type": "dtype", "dtype": str(name)} | {"type": "function", "name": str(name)}:
            return name
        case {"type": "partial", "items": list(items)}:
            return decode(items, arrays)
    raise InvalidModelError(f"invalid value {str(node)[:60]}")


def _convert(constructor: Callable[..., Any], *arguments: Any) -> Any:
    """Call a constructor of Python or NumPy that validates its stored `arguments`."""
    try:
        return constructor(*arguments)
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise InvalidModelError(f"invalid value: {error}") from error


def _make_scalar(dtype_name: str, value: Any) -> np.generic:
    require(np.dtype(dtype_name).kind in "biuf" and isinstance(value, int | float), "a scalar is not a number")
    return np.dtype(dtype_name).type(value)


def _make_csr_array(parts: list[Any], n_rows: int, n_columns: int) -> Any:
    """Validate the parts first: SciPy's routines do not check their bounds."""
    require(all(isinstance(part, np.ndarray) and part.ndim == 1 for part in parts), "a CSR part is not a vector")
    data, indices, indptr = parts
    require(indices.dtype.kind == indptr.dtype.kind == "i", "the indices of a CSR array are not integers")
    require(n_rows >= 0 and len(indptr) == n_rows + 1, "a CSR array has the wrong number of rows")
    require(indptr[0] == 0 and indptr[-1] == len(indices) == len(data), "a CSR array has the wrong number of entries")
    require((indptr[:-1] <= indptr[1:]).all(), "the row offsets of a CSR array decrease")
    require(not len(indices) or 0 <= indices.min() <= indices.max() < n_columns, "a CSR index is out of range")
    return _convert(sp.csr_array, (data, indices, indptr), (n_rows, n_columns))


def _make_generator(state: dict[str, Any], is_legacy: bool) -> np.random.RandomState | np.random.Generator:
    bit_generator = _BIT_GENERATORS[state["bit_generator"]]()
    # NumPy does not check the read positions of MT19937 and Philox.
    require(0 <= dict(state["state"]).get("pos", 0) <= 624, "invalid generator position")
    require(0 <= state.get("buffer_pos", 0) <= 4, "invalid generator position")
    if not is_legacy:
        bit_generator.state = state
        return np.random.Generator(bit_generator)
    generator = np.random.RandomState(bit_generator)
    generator.set_state(state)
    return generator
