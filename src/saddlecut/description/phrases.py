"""Turn column names and category values into the phrases of a cluster's name."""

import re
from functools import lru_cache

from saddlecut.description.features import Direction, FeatureKind
from saddlecut.utils.formatting import format_cell

_MAX_PART_LENGTH = 48
_MAX_CODE_LENGTH = 2
_COLUMN_CODE = re.compile(r"[A-Za-z]\d*|column \d+")  # "A9" is not a phrase by itself
_UNITS = frozenset(["mm", "cm", "km", "kg", "mg", "g", "ml", "usd", "eur", "gbp", "pct"])
_TRUE_VALUES = frozenset({"yes", "true", "present"})
_FALSE_VALUES = frozenset({"no", "false", "absent", "none"})
_TRUE_CODES = frozenset({"1", "y", "t"})  # these are Boolean only in a column without other values
_FALSE_CODES = frozenset({"0", "n", "f"})
_DATE_LEVELS = {"high": "late", "low": "early", "medium": "mid-range"}
# The value of such a column is a phrase by itself: "Adelie", not "Adelie species".
_GENERIC_COLUMN_WORDS = frozenset(
    [
        "annotation",
        "brand",
        "category",
        "city",
        "class",
        "country",
        "cultivar",
        "gender",
        "group",
        "intent",
        "kind",
        "label",
        "labels",
        "name",
        "occupation",
        "product",
        "reference",
        "segment",
        "sex",
        "species",
        "state",
        "status",
        "topic",
        "type",
        "variety",
    ]
)
# Words that take "not" rather than "no", besides those that end in "ed".
_PREDICATE_WORDS = frozenset(
    ["active", "adult", "citizen", "female", "male", "member", "online", "premium", "senior", "smoker", "student"]
)


def split_words(name: str) -> list[str]:
    """Split a column name at spaces, underscores, dots and camel-case boundaries."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", name)
    return re.sub(r"_|(?<=[A-Za-z])\.(?=[A-Za-z])", " ", spaced).split()


@lru_cache(maxsize=4096)
def format_column_name(name: str) -> str:
    """Return `name` as lower-case words without a unit: "Annual Income (k$)" gives "annual income".

    Acronyms and words with digits, such as "TV" and "Ki67", keep their case.
    """
    words = split_words(re.sub(r"\s*(\([^()\d]*\)|\[[^\[\]\d]*\]|\?)$", "", name))
    if len(words) > 1 and words[-1] in _UNITS:
        words.pop()
    words = [word.lower() if len(word) > 1 and word.isalpha() and word.istitle() else word for word in words]
    return format_cell(" ".join(words) or name, _MAX_PART_LENGTH)


def format_level_phrase(name: str, kind: FeatureKind, direction: Direction) -> str:
    """Return a phrase such as "high income" or "early signup date"."""
    level = _DATE_LEVELS[direction] if kind == "date" else direction
    return f"{level} {format_column_name(name)}"


def is_boolean_column(values: list[str]) -> bool:
    """Return whether the distinct `values` of a column are one code for true and one for false, such as 1 and 0."""
    codes = {value.lower() for value in values}
    return len(codes) == 2 and len(codes & _TRUE_CODES) == len(codes & _FALSE_CODES) == 1


@lru_cache(maxsize=4096)
def format_category_phrase(name: str, value: str | None, is_boolean: bool) -> str:
    """Return a phrase such as "no tech support" or "two year contract". A `value` of None is the missing value."""
    subject = format_column_name(name)
    if value is None:
        return f"missing {subject}"
    code = value.lower()
    if is_boolean and _COLUMN_CODE.fullmatch(subject):
        return f"{subject} = {value}"
    if code in _TRUE_VALUES or (is_boolean and code in _TRUE_CODES):
        return re.sub(r"^(is|has) ", "", subject)
    if code in _FALSE_VALUES or (is_boolean and code in _FALSE_CODES):
        return _negate_subject(subject)
    text = format_cell(" ".join(value.split()), _MAX_PART_LENGTH)
    if not text[0].isalpha() or text.isdigit():
        return f"{subject} {text}"
    if len(text) <= _MAX_CODE_LENGTH:
        return f"{subject} = {text}"
    if code in ("male", "female") or (re.search(r"[ -]", text) and text[1:].islower()):
        text = text.lower()  # sentence case, unlike a proper noun such as "New York"
    subject_words = subject.lower().split()
    is_generic = not _GENERIC_COLUMN_WORDS.isdisjoint(subject_words[-1:]) or re.fullmatch(r"column \d+", subject)
    if is_generic or code.startswith("no ") or subject.lower() in code:
        return text
    return f"{text} {subject}"


def _negate_subject(subject: str) -> str:
    if subject.startswith("is "):
        return f"not {subject.removeprefix('is ')}"
    if subject.startswith("has "):
        return f"no {subject.removeprefix('has ')}"
    last_word = subject.rpartition(" ")[2]
    is_predicate = last_word in _PREDICATE_WORDS or last_word.endswith("ed")
    return f"not {subject}" if is_predicate else f"no {subject}"
