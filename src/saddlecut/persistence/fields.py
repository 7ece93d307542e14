"""The field types from which `schema` is declared. Each converts an attribute to a stored value, and validates it back.

A *size* is an integer, `_` for any, or an expression of one name such as "n_points" or "2 * n_leaves - 1". The first
shape or `Size` that uses a name gives it its value, and all others in the model must agree.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, is_dataclass, replace
from functools import cached_property
from numbers import Real
from pkgutil import resolve_name
from typing import Any

import numpy as np
import scipy.sparse as sp

from saddlecut.persistence.codec import InvalidModelError, StoredRecord, require
from saddlecut.utils.extras import Extra, require_extra

# Inclusive bounds on values. Any bounds exclude NaN.
Bounds = tuple[float, float]
FINITE: Bounds = (-np.finfo(float).max, np.finfo(float).max)
NON_NEGATIVE: Bounds = (0.0, np.inf)
POSITIVE: Bounds = (5e-324, np.inf)
UNIT_INTERVAL: Bounds = (0.0, 1.0)

_SIZE_PATTERN = re.compile(r"(?:(?P<factor>\d+) \* )?(?P<name>[a-z]\w*)(?P<offset> [+-] \d+)?")


@dataclass(frozen=True)
class Scope:
    """The state of one validation: the current field's `path`, the named sizes, and the checks that need all sizes."""

    path: str
    sizes: dict[str, int] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)
    range_checks: list[Callable[[], None]] = field(default_factory=list)
    record_checks: list[Callable[[], None]] = field(default_factory=list)

    def require(self, condition: Any, problem: str) -> None:
        """Raise an InvalidModelError that names the current field, unless `condition` is true."""
        require(condition, f"{self.path} {problem}")

    def bind_size(self, size: str, value: int) -> None:
        """Require that `size` equals `value`, which determines its name if that has no value yet."""
        if size == "_":
            return
        if not size.isdigit():
            name, factor, offset = self._parse_size(size)
            self.sizes.setdefault(name, (value - offset) // factor)
        self.require(self.get_size(size) == value, f"has the size {value}, but {size} is {self.get_size(size)}")

    def get_size(self, size: str) -> int:
        """Evaluate `size`."""
        if size.isdigit():
            return int(size)
        name, factor, offset = self._parse_size(size)
        return factor * self.sizes[name] + offset

    def run_checks(self) -> None:
        """Run the deferred checks. Those of whole records come last, so that they can rely on the index ranges."""
        for check in self.range_checks + self.record_checks:
            check()

    def _parse_size(self, size: str) -> tuple[str, int, int]:
        match = _SIZE_PATTERN.fullmatch(size)
        assert match, f"invalid size {size!r} in the schema"
        name = self.aliases.get(match["name"], match["name"])
        return name, int(match["factor"] or 1), int((match["offset"] or "0").replace(" ", ""))


@dataclass(frozen=True)
class Field:
    """Any value that the codec can hold. The keywords apply to every field type."""

    _: KW_ONLY
    attribute: str | None = None  # in Python, if it differs from the stored name
    optional: bool = False  # the value may be None; a file without the field loads as None
    default: Any = None  # unless None, the stored value for a file without the field
    if_set: bool = False  # the attribute may be unset, and the field is then omitted

    def dump(self, value: Any) -> Any:
        """Return the stored value of an attribute."""
        return value

    def load(self, stored: Any, scope: Scope) -> Any:
        """Validate a stored value, and return the attribute."""
        return stored


@dataclass(frozen=True)
class Value(Field):
    """An instance of `types`, such as a bool, a string, or a dict of any values."""

    types: type | tuple[type, ...]

    def load(self, stored: Any, scope: Scope) -> Any:
        scope.require(isinstance(stored, self.types), f"has the wrong type {type(stored).__name__}")
        return stored


BOOLEAN = Value((bool, np.bool_))


@dataclass(frozen=True)
class Float(Field):
    """A real number."""

    bounds: Bounds | None = None

    def load(self, stored: Any, scope: Scope) -> Any:
        scope.require(isinstance(stored, Real), "is not a number")
        scope.require(self.bounds is None or self.bounds[0] <= stored <= self.bounds[1], f"is outside {self.bounds}")
        return stored


@dataclass(frozen=True)
class Integer(Field):
    """An integer from `minimum` to the size `maximum`."""

    minimum: int = 0
    maximum: str = str(2**31 - 1)

    def load(self, stored: Any, scope: Scope) -> Any:
        scope.require(isinstance(stored, int | np.integer), "is not an integer")
        problem = f"is outside the range from {self.minimum} to {self.maximum}"
        scope.range_checks.append(
            lambda: scope.require(self.minimum <= stored <= scope.get_size(self.maximum), problem)
        )
        return stored


@dataclass(frozen=True)
class Size(Field):
    """An integer that equals `size`."""

    size: str

    def load(self, stored: Any, scope: Scope) -> Any:
        scope.require(isinstance(stored, int | np.integer) and stored >= 0, "is not a non-negative integer")
        scope.bind_size(self.size, int(stored))
        return stored


@dataclass(frozen=True)
class Choice(Field):
    """One of the values of `options`, stored as its key."""

    options: Mapping[str, Any]

    def dump(self, value: Any) -> Any:
        return next((name for name, option in self.options.items() if option == value), None)

    def load(self, stored: Any, scope: Scope) -> Any:
        scope.require(isinstance(stored, str) and stored in self.options, f"is not one of {list(self.options)}")
        return self.options[stored]


@dataclass(frozen=True)
class Array(Field):
    """A NumPy array. `dtype` may list alternatives, as "float32 | float64", and `shape` lists sizes."""

    dtype: str
    shape: str
    bounds: Bounds | None = None
    _: KW_ONLY
    index: str | None = None  # the values are indices into an axis of this size
    padded: bool = False  # -1 is a valid index too
    onto: bool = False  # every index occurs
    keep_order: bool = False  # the array may be Fortran-ordered, which affects the rounding of a matrix product

    def dump(self, value: Any) -> Any:
        return np.asarray(value, order=None if self.keep_order else "C") if isinstance(value, np.ndarray) else value

    def load(self, stored: Any, scope: Scope) -> Any:
        scope.require(isinstance(stored, np.ndarray), "is not an array")
        self._check_array(stored, stored, scope)
        if self.index is not None:
            scope.range_checks.append(lambda: self._check_indices(stored, scope))
        return self.dump(stored)

    def _check_array(self, array: Any, values: np.ndarray, scope: Scope) -> None:
        has_dtype = any(array.dtype == dtype for dtype in self.dtype.split(" | "))
        scope.require(has_dtype, f"has dtype {array.dtype}, not {self.dtype}")
        sizes = self.shape.split(", ")
        scope.require(array.ndim == len(sizes), f"has shape {array.shape}, not ({self.shape})")
        for size, length in zip(sizes, array.shape, strict=True):
            scope.bind_size(size, length)
        if self.bounds is not None and values.size:
            is_within = self.bounds[0] <= float(values.min()) and float(values.max()) <= self.bounds[1]
            scope.require(is_within, f"has a value outside {self.bounds}")

    def _check_indices(self, indices: np.ndarray, scope: Scope) -> None:
        assert self.index is not None
        start = -1 if self.padded else 0
        stop = scope.get_size(self.index)
        is_within = not indices.size or (start <= indices.min() and int(indices.max()) < stop)
        scope.require(is_within, f"has an index outside the range from {start} to {stop - 1}")
        if self.onto:
            scope.require(stop <= indices.size, f"lacks an index below {stop}")
            occurs = np.zeros(stop + 1, bool)  # -1 marks the extra entry
            occurs[indices] = True
            scope.require(occurs[:stop].all(), f"lacks an index below {stop}")


@dataclass(frozen=True)
class SparseArray(Array):
    """A SciPy CSR array. The codec validates its indices."""

    def load(self, stored: Any, scope: Scope) -> Any:
        scope.require(isinstance(stored, sp.csr_array), "is not a CSR array")
        self._check_array(stored, stored.data, scope)
        return stored


@dataclass(frozen=True)
class ListOf(Field):
    """A list, or a tuple if `container` says so. With `own_sizes`, the sizes in each item are independent."""

    item: Field
    container: type = list
    own_sizes: bool = False

    def dump(self, value: Any) -> Any:
        return [dump_field(self.item, item) for item in value] if isinstance(value, list | tuple) else value

    def load(self, stored: Any, scope: Scope) -> Any:
        scope.require(isinstance(stored, list | tuple), "is not a list")
        items = []
        for index, item in enumerate(stored):
            item_scope = replace(scope, path=f"{scope.path}[{index}]", sizes={} if self.own_sizes else scope.sizes)
            items.append(load_field(self.item, item, item_scope))
        return self.container(items)


class Record:
    """The stored form of a class, which is given directly or, to be imported on first use, as "module:name".

    The keys of `shared_fields` and `fields` are the stored names.
    `check(instance, scope)` verifies what single fields cannot express.
    `not_stored` gives the loaded value of each attribute that is not saved. `extra` is needed to import the class.
    """

    def __init__(
        self,
        name: str,
        cls: type | str,
        /,
        *shared_fields: Mapping[str, Field],
        check: Callable[[Any, Scope], None] | None = None,
        not_stored: Mapping[str, Any] | None = None,
        extra: Extra | None = None,
        **fields: Field,
    ) -> None:
        self.name = name
        self.fields = {name: field for group in (*shared_fields, fields) for name, field in group.items()}
        self.attribute_names = {name: field.attribute or name for name, field in self.fields.items()}
        self._cls = cls
        self._check = check
        self._not_stored = dict(not_stored or {})
        self._extra = extra

    @cached_property
    def cls(self) -> Any:
        if self._extra is not None:
            require_extra(self._extra, "This model")
        return resolve_name(self._cls) if isinstance(self._cls, str) else self._cls

    def dump(self, instance: Any) -> StoredRecord:
        """Return the stored form of `instance`, all of whose attributes must be declared."""
        attributes = instance._asdict() if isinstance(instance, tuple) else vars(instance)  # type: ignore[attr-defined]
        undeclared = attributes.keys() - self.attribute_names.values() - self._not_stored.keys()
        require(not undeclared, f"the record {self.name} has no field for the attributes {sorted(undeclared)}")
        return StoredRecord(self.name, self.dump_fields(attributes))

    def dump_fields(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        """Return the stored values of the declared `attributes`."""
        stored = {}
        for name, attribute in self.attribute_names.items():
            if attribute in attributes:
                stored[name] = dump_field(self.fields[name], attributes[attribute])
            else:
                require(self.fields[name].if_set, f"{self.name} has no attribute {attribute}")
        return stored

    def load(self, stored_fields: Mapping[str, Any], scope: Scope) -> Any:
        """Validate the stored values, and return the instance. The checks that `scope` defers have not run yet."""
        unknown = stored_fields.keys() - self.fields.keys()
        scope.require(not unknown, f"has the unknown fields {sorted(unknown)}")
        attributes = dict(self._not_stored)
        for name, field_type in self.fields.items():
            if name not in stored_fields and field_type.if_set:
                continue
            field_scope = replace(scope, path=f"{scope.path}.{name}")
            stored = stored_fields.get(name, field_type.default)
            attributes[self.attribute_names[name]] = load_field(field_type, stored, field_scope)

        if issubclass(self.cls, tuple) or is_dataclass(self.cls):
            instance = self.cls(**attributes)
        else:  # its constructor would compute the attributes
            instance = object.__new__(self.cls)
            vars(instance).update(attributes)
        if (check := self._check) is not None:
            scope.record_checks.append(lambda: check(instance, scope))
        return instance


@dataclass(frozen=True)
class Nested(Field):
    """An instance of a record, or of one of several. `aliases` renames the sizes inside it."""

    records: Record | tuple[Record, ...]
    aliases: Mapping[str, str] = field(default_factory=dict)

    def list_records(self) -> tuple[Record, ...]:
        """Return the alternatives."""
        return self.records if isinstance(self.records, tuple) else (self.records,)

    def dump(self, value: Any) -> Any:
        for record in self.list_records():
            if type(value) is record.cls:
                return record.dump(value)
        raise InvalidModelError(f"the schema has no record for {type(value).__qualname__} in this field")

    def load(self, stored: Any, scope: Scope) -> Any:
        records = {record.name: record for record in self.list_records()}
        scope.require(isinstance(stored, StoredRecord) and stored.name in records, f"is not one of {list(records)}")
        return records[stored.name].load(stored.fields, replace(scope, aliases={**scope.aliases, **self.aliases}))


def dump_field(field_type: Field, value: Any) -> Any:
    """Return the stored form of `value`, which may be None."""
    if hasattr(value, "to_local"):  # an index or an array on Dask's workers
        value = value.to_local()
    return None if value is None else field_type.dump(value)


def load_field(field_type: Field, stored: Any, scope: Scope) -> Any:
    """Validate `stored`, which may be None, and return the attribute."""
    if stored is None:
        scope.require(field_type.optional, "is missing")
        return None
    return field_type.load(stored, scope)
