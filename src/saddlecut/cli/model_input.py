"""Read a file as the input of a saved model was read."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from saddlecut.cli.column_selection import select_schema_columns
from saddlecut.cli.feature_table import FeatureTable
from saddlecut.cli.features import LoadOptions, extract_features, extract_named_features
from saddlecut.cli.methods import get_metric
from saddlecut.cli.table_metric import build_table_features
from saddlecut.io.formats import get_file_format
from saddlecut.io.table import Table
from saddlecut.preprocessing.columns import ColumnPreprocessor
from saddlecut.preprocessing.input_format import InputFormat
from saddlecut.preprocessing.text.embedders import SentenceEmbedder
from saddlecut.utils.formatting import format_count


def apply_input_format(options: LoadOptions, input_format: InputFormat, input_path: Path) -> LoadOptions:
    """Fill in the options that the user did not pass from those of the fit."""
    parsing = options.parsing._replace(
        default_decimal_mark=input_format.decimal_mark,
        missing_markers=(*input_format.missing_markers, *options.parsing.missing_markers),
    )
    file_format = None if input_path.is_dir() else get_file_format(input_path)
    if file_format in (".npz", ".h5ad"):
        parsing = parsing._replace(array_name=parsing.array_name or input_format.array_name)
    if file_format == ".fcs":
        parsing = parsing._replace(cofactor=input_format.cofactor)
    embedder = input_format.embedder
    if embedder is None and (options.text_column or options.embedder):
        raise ValueError("The model was not fitted on text. Remove --text and --embedding-model.")
    if isinstance(options.embedder, str):
        if not isinstance(embedder, SentenceEmbedder):
            raise ValueError("The model holds its own TF-IDF vocabulary. Remove --embedding-model.")
        embedder = embedder._replace(name=options.embedder, revision=None)
    text_column = options.text_column or input_format.text_column
    return options._replace(parsing=parsing, text_column=text_column, embedder=embedder, allows_text=False)


def apply_vector_column(options: LoadOptions, input_format: InputFormat, table: Table) -> LoadOptions:
    """Select the column of vectors of the fit, if `table` has it and the user selects nothing else."""
    if input_format.array_name in table.cells.columns and not options.parsing.array_name and not options.columns:
        return options._replace(parsing=options.parsing._replace(array_name=input_format.array_name))
    return options


def extract_preprocessor(model: Any) -> ColumnPreprocessor:
    """Return the model's preprocessor; for a model fitted in Python, one that selects its `feature_names_in_`."""
    # The attribute is removed so that scikit-learn does not warn when the model is given an array.
    feature_names = vars(model).pop("feature_names_in_", None)
    names = None if feature_names is None else list(feature_names)
    return getattr(model, "columns_", None) or ColumnPreprocessor.from_scaling(names, None)


def extract_model_features(
    model: Any, names: list[str] | None, table: Table, options: LoadOptions, reserved_columns: dict[str, str]
) -> FeatureTable:
    """Return the features that `model` reads. `names` are its columns, or None if it was fitted on an array."""
    if names is None:
        # "cosine" keeps the columns that are constant in this file.
        features = extract_features(table, options, "cosine", reserved_columns)
    elif options.columns or options.ignore:
        raise ValueError("The model selects its columns by name. Remove --columns and --ignore.")
    elif get_metric(model) == "mixed" and table.matrix is None:
        schema = model.columns_.schema_
        selection = select_schema_columns(table, schema, options.parsing.missing_markers)
        features = build_table_features(table, selection, "mixed")
        return replace(features, X=features.X.rename(dict(zip(features.X.columns, schema.names, strict=True))))
    else:
        features = extract_named_features(table, names, options.parsing, get_metric(model))
    if get_metric(model) == "mixed" and features.names and names:  # the named columns of an array
        return replace(features, X=pl.DataFrame(features.X, names, orient="row"))
    if features.X.shape[1] not in (model.n_features_in_, len(names or ())):
        raise ValueError(
            f"The model was fitted on {format_count(model.n_features_in_, 'column')}, but {table.display_name} has "
            f"{features.X.shape[1]:,} numeric ones. Pass the same columns in the same order; --columns selects them."
        )
    return features
