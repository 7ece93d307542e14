"""`--previous-model`: read a file as that model's input was read, and give the new clusters its ids."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from saddlecut.cli.feature_table import FeatureTable
from saddlecut.cli.features import LoadOptions
from saddlecut.cli.model_input import (
    apply_input_format,
    apply_vector_column,
    extract_model_features,
    extract_preprocessor,
)
from saddlecut.estimators.previous_model import (
    check_previous_metric,
    format_column_difference,
    match_predicted_clusters,
    store_cluster_ids,
)
from saddlecut.estimators.saddle_cut import SaddleCut
from saddlecut.io.table import Table
from saddlecut.persistence import load
from saddlecut.preprocessing.input_format import InputFormat
from saddlecut.preprocessing.text.embedders import TfidfEmbedder
from saddlecut.utils.threads import limit_threads

# A column that is left out for one of these reasons has not changed its meaning.
_UNINFORMATIVE_REASONS = ("constant", "empty")


class PreviousFit:
    """The model in the file at `path`."""

    def __init__(self, path: Path) -> None:
        self.name = path.name
        self._model = load(path)
        if not isinstance(self._model, SaddleCut):
            raise ValueError(
                f"{path.name} holds a {type(self._model).__name__}, which has no cluster ids. "
                "Pass a model of the default method to --previous-model."
            )
        self._preprocessor = extract_preprocessor(self._model)
        self._input_format: InputFormat = getattr(self._preprocessor, "input_format_", InputFormat())

    @property
    def metric(self) -> str:
        return str(self._model.metric)

    def check_metric(self, metric: str) -> None:
        """Raise a ValueError unless a fit by `metric` can be compared with this one."""
        check_previous_metric(self._model, metric, self.name)

    def apply_input_format(self, options: LoadOptions, input_path: Path) -> LoadOptions:
        """Fill in the options that the user did not pass. TF-IDF gets a new vocabulary, so that new words count."""
        embedder = self._input_format.embedder
        if not isinstance(embedder, TfidfEmbedder):
            return apply_input_format(options, self._input_format, input_path)
        inherited = apply_input_format(options._replace(embedder=None), self._input_format, input_path)
        return inherited._replace(embedder=options.embedder or embedder.name)

    def apply_vector_column(self, options: LoadOptions, table: Table) -> LoadOptions:
        """Select the model's column of vectors, if it had one."""
        return apply_vector_column(options, self._input_format, table)

    def read_rows(self, features: FeatureTable, options: LoadOptions) -> Any:
        """Return the rows of `features` as the model reads them. Raise a ValueError if it has other columns."""
        embedder = self._input_format.embedder
        if isinstance(embedder, TfidfEmbedder):
            texts = features.table.cells[str(features.source_column)].cast(pl.String)
            return embedder.transform(texts.filter(features.is_complete).to_list())
        names = self._preprocessor.names
        if names is None or features.names is None:
            if features.X.shape[1] != self._model.n_features_in_:
                raise ValueError(
                    f"{self.name} was fitted on {self._model.n_features_in_:,} columns, not {features.X.shape[1]:,}. "
                    "Select the same columns with --columns, --ignore or --array."
                )
            return features.X.to_numpy() if isinstance(features.X, pl.DataFrame) else features.X

        ignored = [name for name, reason in features.left_out.items() if reason in _UNINFORMATIVE_REASONS]
        spellings = {name.casefold(): name for name in names}
        file_names = [spellings.get(name.casefold(), name) for name in features.names]
        if difference := format_column_difference(file_names, names, ignored):
            raise ValueError(
                f"{features.table.display_name} has other columns to cluster than {self.name}: {difference}. "
                "Select the same columns with --columns or --ignore."
            )
        options = options._replace(columns=(), ignore=())
        previous_features = extract_model_features(self._model, names, features.table, options, {})
        if not np.array_equal(previous_features.is_complete, features.is_complete):
            raise ValueError(
                f"{self.name} needs the columns {', '.join(ignored)}, which have missing values and no variation in "
                f"{features.table.display_name}. Fill them in, or remove --previous-model."
            )
        return previous_features.X

    def assign_ids(self, model: SaddleCut, rows: Any) -> None:
        """Set the cluster ids of the fitted `model`. `rows` is the result of `read_rows`."""
        with limit_threads(model.n_jobs):
            store_cluster_ids(model, match_predicted_clusters(model.get_stages(), self._model, rows))
