"""Validate an estimator's parameters."""

import re
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Constraint(NamedTuple):
    """A predicate on a parameter, and a description of the accepted values. `a | b` accepts what either accepts."""

    accepts: Callable[[Any], bool]
    expected: str

    def __or__(self, other: "Constraint") -> "Constraint":
        return Constraint(
            lambda value: self.accepts(value) or other.accepts(value), f"{self.expected} or {other.expected}"
        )


def one_of(*options: str | None) -> Constraint:
    """Accept only `options`, which are strings or None."""
    return Constraint(lambda value: isinstance(value, str | None) and value in options, " or ".join(map(repr, options)))


def integer_at_least(minimum: int) -> Constraint:
    """Accept an integer of at least `minimum`."""
    return Constraint(
        lambda value: _is_number(value, Integral) and value >= minimum, f"an integer of at least {minimum}"
    )


def _is_number(value: Any, number_type: type) -> bool:
    return isinstance(value, number_type) and not isinstance(value, bool)


_GENERATOR_TYPES = np.random.Generator, np.random.RandomState

NONE = one_of(None)
POSITIVE_INTEGER = integer_at_least(1)
POSITIVE = Constraint(lambda value: _is_number(value, Real) and 0 < value < np.inf, "a positive number")
NON_NEGATIVE = Constraint(lambda value: _is_number(value, Real) and 0 <= value < np.inf, "a non-negative number")
FRACTION = Constraint(lambda value: _is_number(value, Real) and 0 < value < 1, "a number between 0 and 1")
BOOLEAN = Constraint(lambda value: isinstance(value, bool | np.bool_), "True or False")
N_JOBS = NONE | Constraint(lambda value: _is_number(value, Integral) and value != 0, "a number of threads (-1 for all)")
DEVICE = Constraint(
    lambda value: bool(re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", str(value))), "'cpu', 'cuda' or 'cuda:N'"
)
SEED = NONE | integer_at_least(0) | Constraint(lambda value: isinstance(value, _GENERATOR_TYPES), "a NumPy generator")


def check_parameters(estimator: Any, **constraints: Constraint) -> None:
    """Raise a ValueError for the first attribute of `estimator` that violates its constraint."""
    for name, constraint in constraints.items():
        if not constraint.accepts(value := getattr(estimator, name)):
            raise ValueError(f"{name} must be {constraint.expected}, not {value!r}.")


def check_n_clusters(n_clusters: int | None, n_points: int) -> None:
    """Raise a ValueError if `n_clusters` exceeds the number of unique rows, `n_points`."""
    if n_clusters is not None and n_clusters > n_points:
        raise ValueError(
            f"n_clusters={n_clusters} exceeds the number of unique rows in X ({n_points}). "
            f"Set n_clusters to at most {n_points}, or to None."
        )


def make_generator(random_state: Any) -> np.random.Generator:
    """Return a generator for a `random_state` that SEED accepts. None uses fresh entropy, not global state."""
    is_legacy = isinstance(random_state, np.random.RandomState)
    return np.random.default_rng(random_state.randint(2**31) if is_legacy else random_state)
