"""The part of `schema` that only a model with metric="mixed" uses."""

import numpy as np

from saddlecut.persistence.fields import (
    BOOLEAN,
    FINITE,
    NON_NEGATIVE,
    POSITIVE,
    Array,
    Choice,
    Float,
    Integer,
    ListOf,
    Nested,
    Record,
    Scope,
    Value,
)
from saddlecut.pipeline.fitted_stages import FittedStages
from saddlecut.pipeline.table_model import TableModel
from saddlecut.preprocessing.mixed.encoder import TableEncoder
from saddlecut.preprocessing.mixed.schema import ColumnKind, SchemaColumn, TableSchema
from saddlecut.preprocessing.mixed.variables import CategoricalVariable, LocationVariable, NumericVariable
from saddlecut.refinement.latent_classes import ClassModel, RowClassifier


def check_table_stages(stages: FittedStages, scope: Scope) -> None:
    """Every code is a valid index for the kernels, and the encoder's output has the width that they read."""
    table = stages.table
    classifier = stages.partition.classifier
    scope.require(table is not None or classifier is None, "has a classifier but no table")
    if table is None:
        return
    missing_codes = np.array([variable.n_codes for variable in table.variables], np.int64)
    scope.require(len(missing_codes) == table.sample_codes.shape[1], "has codes for other variables")
    for codes in table.sample_codes, table.point_codes, stages.training_edges.codes:
        scope.require(codes is None or (codes <= missing_codes).all(), "has a code that its variable lacks")
    if classifier is not None:
        offsets = np.append(0, np.cumsum(missing_codes + 1))
        is_aligned = np.array_equal(classifier.model.offsets, offsets)
        scope.require(is_aligned and len(classifier.model.log_ratios) == offsets[-1], "has a misaligned classifier")
    encoder = table.encoder
    scope.require(len(encoder.variables) == len(encoder.weights), "has weights for other variables")
    widths = np.array([variable.bin_centers.shape[1] for variable in encoder.variables])
    width = len(encoder.unscaled_columns) + widths[encoder.weights != 0].sum()
    width += encoder.level_vectors[0].shape[1] if encoder.level_vectors else 0
    scope.require(width == encoder.n_coordinates, "has an encoder of the wrong width")


SCHEMA_COLUMN = Record(
    "schema_column",
    SchemaColumn,
    name=Value(str),
    position=Integer(0, "n_features - 1"),
    kind=Choice({kind.value: kind for kind in ColumnKind}),
    ordered_levels=ListOf(Value(str), tuple),
)
TABLE_SCHEMA = Record(
    "table_schema",
    TableSchema,
    columns=ListOf(Nested(SCHEMA_COLUMN)),
    n_input_columns=Integer(1, "n_features"),
    has_names=BOOLEAN,
    left_out=Value(dict),
)
NUMERIC_VARIABLE = Record(
    "numeric_variable",
    NumericVariable,
    column=Integer(),
    knots=Array("float64", "n_knots", FINITE),
    knot_coordinates=Array("float64", "n_knots", FINITE),
    usual_range=Array("float64", "2", FINITE),
    bin_edges=Array("float64", "n_codes - 1", FINITE),
    bin_centers=Array("float64", "n_codes, 1", FINITE),
    is_discrete=BOOLEAN,
    is_logarithmic=BOOLEAN,
    rounding_step=Float(NON_NEGATIVE),
    atom=Float(),
    atom_width=Float(NON_NEGATIVE),
)
CATEGORICAL_VARIABLE = Record(
    "categorical_variable", CategoricalVariable, column=Integer(), levels=Array("float64", "_")
)
LOCATION_VARIABLE = Record(
    "location_variable",
    LocationVariable,
    column=Integer(),
    center=Array("float64", "3", FINITE),
    scale=Float(POSITIVE),
    bin_centers=Array("float64", "_, 3", FINITE),
)
TABLE_ENCODER = Record(
    "table_encoder",
    TableEncoder,
    unscaled_columns=Array("int64", "_", NON_NEGATIVE),
    variables=ListOf(Nested((NUMERIC_VARIABLE, LOCATION_VARIABLE)), own_sizes=True),
    weights=Array("float64", "_", FINITE),
    categories=ListOf(Nested(CATEGORICAL_VARIABLE)),
    level_vectors=ListOf(Array("float64", "_, n_category_axes", FINITE)),
    empty_row_has_value=BOOLEAN,
    separates_rows=BOOLEAN,
    donors=Array("float64", "_, n_encoded_columns"),
    means=Array("float64", "n_encoded_columns"),
    stds=Array("float64", "n_encoded_columns"),
)
TABLE_MODEL = Record(
    "table_model",
    TableModel,
    encoder=Nested(TABLE_ENCODER),
    variables=ListOf(Nested((NUMERIC_VARIABLE, CATEGORICAL_VARIABLE, LOCATION_VARIABLE)), own_sizes=True),
    graph_weights=Array("float64", "n_variables", NON_NEGATIVE, optional=True),
    class_counts=ListOf(Integer(1)),
    sample_rows=Array("int32 | int64", "n_table_sample_rows", index="n_rows"),
    sample_codes=Array("uint8", "n_table_sample_rows, n_variables"),
    sample_weights=Array("float64", "n_table_sample_rows", POSITIVE),
    sample_points=Array("float32", "n_table_sample_rows, _", FINITE),
    point_codes=Array("uint8", "n_points, n_variables"),
    column_diagnostics=Value(dict),
)
CLASS_MODEL = Record(
    "class_model",
    ClassModel,
    offsets=Array("int64", "n_variables + 1", NON_NEGATIVE),
    log_priors=Array("float32", "n_clusters", FINITE),
    log_ratios=Array("float32", "_, n_clusters", FINITE),
)
ROW_CLASSIFIER = Record(
    "row_classifier",
    RowClassifier,
    model=Nested(CLASS_MODEL),
    graph_weights=Array("float64", "n_variables", NON_NEGATIVE, optional=True),
)
