"""Predictions for the rows of a Dask collection, as Dask arrays."""

from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np

from saddlecut.backends.dask.chunks import list_row_chunks, make_validator
from saddlecut.backends.dask.tasks import broadcast_value, make_task, persist_tasks
from saddlecut.backends.local import LocalBackend
from saddlecut.graph.queries import QueryEdges
from saddlecut.pipeline.backend import PredictFunction
from saddlecut.pipeline.fitted_stages import FittedStages
from saddlecut.preprocessing.model_input import read_input


def predict_lazily(estimator: Any, X: Any, stages: FittedStages, predict: PredictFunction) -> list[Any]:
    """Return Dask arrays that apply `predict` to each chunk of X. The index of `stages` must be local."""
    chunks = list_row_chunks(X)
    # The optimizer may fuse the partitions of a data frame, so there can be fewer than `X.npartitions`.
    sizes = X.chunks[0] if isinstance(X, da.Array) else (np.nan,) * len(chunks)
    first_rows = np.cumsum([0, *sizes[:-1]])
    validator, shared_stages = persist_tasks([broadcast_value(make_validator(estimator)), broadcast_value(stages)])
    results = [
        make_task(_predict_chunk, chunk, validator, shared_stages, predict=predict, index=index, first_row=first_row)
        for index, (chunk, first_row) in enumerate(zip(chunks, first_rows, strict=True))
    ]
    arrays = []
    for field, empty_array in enumerate(_predict_no_rows(stages, predict)):
        blocks = [
            da.from_delayed(result[field], (size, *empty_array.shape[1:]), meta=empty_array)
            for result, size in zip(results, sizes, strict=True)
        ]
        arrays.append(da.concatenate(blocks))
    return arrays


def chunk_like(values: np.ndarray, X: Any) -> Any:
    """Return `values` as a Dask array with the row chunks of X, if their sizes are known."""
    has_known_sizes = isinstance(X, da.Array) and not np.isnan(X.shape[0])
    return da.from_array(values, (X.chunks[0] if has_known_sizes else "auto", *values.shape[1:]), name=False)


def _predict_no_rows(stages: FittedStages, predict: PredictFunction) -> Sequence[np.ndarray]:
    return predict(stages.partition, QueryEdges.from_points(np.empty(0, np.int32), stages.hierarchy.graph))


def _predict_chunk(
    chunk: Any, validator: Any, stages: FittedStages, predict: PredictFunction, index: int, first_row: float
) -> Sequence[np.ndarray]:
    if not chunk.shape[0]:
        return _predict_no_rows(stages, predict)
    try:
        return LocalBackend().predict_rows(validator, chunk, stages, predict)
    except ValueError as error:
        if not np.isnan(first_row):  # raises the same error with the row index in X
            read_input(validator, chunk, stages.point_set.metric, reset=False, first_row=int(first_row))
        raise ValueError(f"In chunk {index} of X, counting rows from its start: {error}") from None
