"""The base class of the clusterers that implement published methods."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from saddlecut.persistence import Saveable
from saddlecut.preprocessing.model_input import read_rows
from saddlecut.preprocessing.validation import rollback_on_error
from saddlecut.utils.arrays import Floats, Ints, Matrix
from saddlecut.utils.parameters import BOOLEAN, N_JOBS, Constraint, check_parameters
from saddlecut.utils.progress import show_progress, start_stage
from saddlecut.utils.threads import limit_threads


class BaseClusterer(Saveable, ClusterMixin, BaseEstimator):
    """A clusterer that validates its input as `SaddleCut` does, and has the parameters `n_jobs` and `verbose`."""

    n_jobs: int | None
    verbose: bool

    def predict(self, X: Any) -> Ints:
        """Label new rows without refitting, by the rule in the class docstring.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_queries, n_features)
            Rows with the columns seen in `fit`.

        Returns
        -------
        labels : ndarray of shape (n_queries,)
            The cluster of each row.
        """
        check_is_fitted(self, "labels_")
        with limit_threads(self.n_jobs):
            return self._predict_validated(read_rows(self, X, reset=False))

    def _predict_validated(self, X: Matrix) -> Ints:
        raise NotImplementedError

    @contextmanager
    def _fit_context(self, X: Any, **constraints: Constraint) -> Iterator[Matrix]:
        """Check the parameters, set up rollback, threads and the progress bar, and yield the validated X."""
        check_parameters(self, **constraints, n_jobs=N_JOBS, verbose=BOOLEAN)
        with rollback_on_error(self), limit_threads(self.n_jobs), show_progress(self.verbose):
            start_stage("Reading rows")
            self._clear_generated_names()
            yield read_rows(self, X, reset=True)

    def _clear_generated_names(self) -> None:
        """Remove the names that the command stored, which describe the previous labels."""
        self.__dict__.pop("generated_names_", None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def rank_labels_by_size(labels: Ints, weights: Floats | None) -> Ints:
    """Return the rank of each label by decreasing total weight; unused labels rank last."""
    by_size = np.argsort(-np.bincount(labels, weights), kind="stable")
    return np.argsort(by_size)
