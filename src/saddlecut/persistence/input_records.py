"""The part of `schema` that maps input rows to points: columns, embedders, transforms and point sets."""

import numpy as np

from saddlecut.persistence import invariants
from saddlecut.persistence.fields import (
    BOOLEAN,
    FINITE,
    NON_NEGATIVE,
    POSITIVE,
    Array,
    Choice,
    Field,
    Float,
    Integer,
    ListOf,
    Nested,
    Record,
    Size,
    Value,
)
from saddlecut.persistence.index_records import (
    COORDINATE_BOUNDS,
    DENSE_INDEXES,
    METRIC,
    POINT_ORDER,
    SPARSE_MANHATTAN_INDEX,
)
from saddlecut.persistence.table_records import TABLE_SCHEMA
from saddlecut.preprocessing.columns import ColumnPreprocessor, Standardizer
from saddlecut.preprocessing.dequantization import Dequantizer
from saddlecut.preprocessing.distances import PrecomputedIndex, PrecomputedPointSet
from saddlecut.preprocessing.features import FeaturePointSet
from saddlecut.preprocessing.input_format import InputFormat
from saddlecut.preprocessing.known_labels import LabelConstraints
from saddlecut.preprocessing.text.embedders import SentenceEmbedder, TfidfEmbedder
from saddlecut.preprocessing.transform import FeatureTransform

ROW_MAPS: dict[str, Field] = {
    "point_of_row": Array("int32", "n_rows", index="n_points", padded=True),
    "row_of_point": Array("int64", "n_points", index="n_rows"),
}
ROW_HASHES: dict[str, Field] = {
    "keys": Array("uint64", "n_keys"),
    "point_of_key": Array("int32", "n_keys", index="n_points", onto=True),
}
WEIGHTED_POINTS = ROW_MAPS | {"weights": Array("float64", "n_points", POSITIVE), "unit": Float(POSITIVE)}
_POINT_SET = WEIGHTED_POINTS | {"metric": METRIC, "max_dimension": Float(), "max_neighbors": Float()}

STANDARDIZER = Record(
    "standardizer",
    Standardizer,
    unit=Array("float64", "n_features", POSITIVE),
    mean=Array("float64", "n_features", FINITE),
    std=Array("float64", "n_features", POSITIVE),
)
TFIDF_EMBEDDER = Record(
    "tfidf_embedder",
    TfidfEmbedder,
    vocabulary=ListOf(Value(str)),
    idf=Array("float64", "n_features", POSITIVE),
)
SENTENCE_EMBEDDER = Record(
    "sentence_embedder",
    SentenceEmbedder,
    name=Value(str),
    revision=Value(str, optional=True),
    probe_vector=Array("float32", "n_features", FINITE),
)
INPUT_FORMAT = Record(
    "input_format",
    InputFormat,
    decimal_mark=Choice({".": ".", ",": ","}, optional=True),
    missing_markers=ListOf(Value(str), tuple),
    array_name=Value(str, optional=True),
    cofactor=Float(POSITIVE, optional=True),
    text_column=Value(str, optional=True),
    embedder=Nested((TFIDF_EMBEDDER, SENTENCE_EMBEDDER), optional=True),
)
COLUMNS = Record(
    "columns",
    ColumnPreprocessor,
    names=ListOf(Value(str), optional=True),
    standardize=BOOLEAN,
    scaling=Nested(STANDARDIZER, attribute="scaling_", optional=True),
    schema=Nested(TABLE_SCHEMA, attribute="schema_", if_set=True),
    input_format=Nested(INPUT_FORMAT, attribute="input_format_", if_set=True),
)
DEQUANTIZER = Record(
    "dequantizer",
    Dequantizer,
    check=invariants.check_dequantizer,
    columns=Array("int64", "n_discrete_columns", index="n_coordinates"),
    factors=Array("float64", "n_discrete_columns", (5e-324, 1)),
    indptr=Array("int64", "n_discrete_columns + 1", index="n_discrete_levels + 1"),
    levels=Array("float64", "n_discrete_levels", COORDINATE_BOUNDS),
    steps=Array("float64", "n_discrete_levels", COORDINATE_BOUNDS),
    is_lattice=BOOLEAN,
)
FEATURE_TRANSFORM = Record(
    "feature_transform",
    FeatureTransform,
    check=invariants.check_feature_transform,
    metric=METRIC,
    dtype=Choice({"float32": np.float32, "float64": np.float64}),
    center=Array("float64", "_", FINITE, optional=True),
    scale=Float(POSITIVE),
    used_columns=Array("int64", "n_used_columns", NON_NEGATIVE, optional=True),
    components=Array("float64", "n_used_columns, n_coordinates", (-2, 2), keep_order=True, optional=True),
    dequantizer=Nested(DEQUANTIZER, optional=True),
    normalizes_projection=Value(bool),
)
FEATURE_POINT_SET = Record(
    "feature_point_set",
    FeaturePointSet,
    _POINT_SET,
    ROW_HASHES,
    index=Nested((*DENSE_INDEXES, SPARSE_MANHATTAN_INDEX)),
    feature_transform=Nested(FEATURE_TRANSFORM),
)
PRECOMPUTED_INDEX = Record(
    "precomputed_index",
    PrecomputedIndex,
    ROW_MAPS,
    check=invariants.check_precomputed_index,
    not_stored={"training_distances": None},
    order=POINT_ORDER,
    scale=Float(POSITIVE),
)
PRECOMPUTED_POINT_SET = Record(
    "precomputed_point_set", PrecomputedPointSet, _POINT_SET, index=Nested(PRECOMPUTED_INDEX)
)
LABEL_CONSTRAINTS = Record(
    "label_constraints",
    LabelConstraints,
    check=invariants.check_label_constraints,
    points=Array("int64", "n_labeled", index="n_points"),
    labels=Array("int32", "n_labeled", index="n_labels", onto=True),
    n_labels=Size("n_labels"),
    max_clusters=Integer(1, "n_points"),
)
