"""SpectralNet as a scikit-learn estimator. PyTorch is imported by `fit`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from saddlecut.estimators.base_clusterer import BaseClusterer
from saddlecut.estimators.saddle_cut import SaddleCut
from saddlecut.estimators.siamese_pairs import PAIR_CONSTRAINTS
from saddlecut.neighbors.metric import Metric
from saddlecut.nn.config import TRAINING_MODES, TrainingConfigFactory
from saddlecut.nn.pairs import PairSelector
from saddlecut.preprocessing.deduplication import ZERO_ROW_HASH, hash_rows
from saddlecut.preprocessing.model_input import read_rows
from saddlecut.refinement.prediction import NOISE
from saddlecut.utils.arrays import Floats, Ints, Matrix
from saddlecut.utils.devices import find_device
from saddlecut.utils.extras import require_extra
from saddlecut.utils.parameters import (
    BOOLEAN,
    DEVICE,
    NONE,
    POSITIVE,
    POSITIVE_INTEGER,
    Constraint,
    check_parameters,
    make_generator,
    one_of,
)
from saddlecut.utils.threads import limit_threads

_LAYER_WIDTHS = Constraint(
    lambda value: isinstance(value, tuple | list) and len(value) > 0 and all(map(POSITIVE_INTEGER.accepts, value)),
    "a sequence of positive layer widths, such as (128, 128)",
)
_CONSTRAINTS = PAIR_CONSTRAINTS | {
    "n_clusters": NONE | POSITIVE_INTEGER,
    "pairs": PAIR_CONSTRAINTS["pairs"] | NONE,
    "training": one_of(*TRAINING_MODES),
    "autoencoder": BOOLEAN,
    "metric": one_of("euclidean", "cosine"),
    "hidden": NONE | _LAYER_WIDTHS,
    "learning_rate": NONE | POSITIVE,
    "max_steps": NONE | POSITIVE_INTEGER,
}


class SpectralNet(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseClusterer):
    """Spectral clustering by a neural network, which labels a new row with one forward pass.

    A Siamese network learns a distance from pairs of rows. A second network, whose last layer orthonormalizes its
    outputs, learns similar outputs for rows that are close under that distance, and k-means clusters the outputs
    (Shaham et al., ICLR 2018; the pairs are those of Alshammari, Stavrakakis and Takatsuka, Array 15, 2022).
    `predict` assigns each row to its nearest center, independently of the other rows.
    Requires the `torch` extra. `docs/spectralnet.md` compares the training modes.

    Parameters
    ----------
    n_clusters : int or None, default=None
        The number of clusters. None uses the number that `SaddleCut` selects.
    pairs : {"parameter-free", "refined", "knn"} or None, default="parameter-free"
        The method that selects the Siamese network's pairs; see `siamese_pairs`. None skips that network.
    n_neighbors : int, default=2
        The number of positives per row with ``pairs="knn"``.
    mu0 : int, default=7
        The μ₀ of ``pairs="refined"``.
    training : {"graph", "batch", "published"}, default="graph"
        "graph" starts from `SaddleCut`'s clusters and trains on the neighbor graph of all rows.
        "published" is the papers' network and procedure: random initialization, and a graph within each random batch.
        "batch" is "published" with a gradient that flows through the orthonormalization layer.
    autoencoder : bool, default=False
        First train an autoencoder, and cluster its codes.
    metric : {"euclidean", "cosine"}, default="euclidean"
        The distance between rows.
    hidden : sequence of int or None, default=None
        The widths of the hidden layers in the Siamese and spectral networks. None derives them from the data.
    learning_rate : float or None, default=None
        Adam's peak learning rate in every stage. None uses a separate value for each stage.
    max_steps : int or None, default=None
        The maximum number of gradient steps per stage. A stage stops earlier when its loss stops improving.
    random_state : int, Generator, RandomState or None, default=0
        An int makes a fit on the CPU reproducible. No global generator is read or changed.
    n_jobs : int or None, default=None
        The number of threads, as in `SaddleCut`.
    device : str, default="cpu"
        The training device: "cpu", "cuda" or "cuda:N". A fitted model runs on the CPU.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row, equal to ``predict(X)``. Cluster 0 is the largest.
    n_clusters_ : int
        The number of clusters.
    cluster_centers_ : ndarray of shape (n_clusters_, n_clusters_)
        The k-means centers, in the output space of `transform`.
    loss_curves_ : dict of ndarray of shape (n_steps,)
        The loss at every step of each stage that ran: "autoencoder", "siamese", "warm_start", "spectral".
    diagnostics_ : dict
        The automatically chosen values.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons((300, 200), noise=0.05, random_state=0)
    >>> model = SpectralNet(2).fit(X)
    >>> bool((model.labels_ == y).all())
    True
    >>> model.predict([[-1.0, 0.1], [2.0, 0.4]])
    array([0, 1])
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        pairs: str | None = "parameter-free",
        n_neighbors: int = 2,
        mu0: int = 7,
        training: str = "graph",
        autoencoder: bool = False,
        metric: str = "euclidean",
        hidden: Sequence[int] | None = None,
        learning_rate: float | None = None,
        max_steps: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.pairs = pairs
        self.n_neighbors = n_neighbors
        self.mu0 = mu0
        self.training = training
        self.autoencoder = autoencoder
        self.metric = metric
        self.hidden = hidden
        self.learning_rate = learning_rate
        self.max_steps = max_steps
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train the networks and cluster the rows of X.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows to cluster.
        y : ignored
            Present for compatibility with scikit-learn.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        check_parameters(self, device=DEVICE)
        require_extra("torch", "SpectralNet")
        from saddlecut.estimators.spectral_net_training import fit_spectral_net
        from saddlecut.nn.trainer import Trainer, translate_memory_error

        device = find_device(str(self.device))
        with self._fit_context(X, **_CONSTRAINTS) as X, limit_threads() as n_threads, translate_memory_error(device):
            n_clusters = int(self.n_clusters or SaddleCut(metric=self.metric).fit(X).n_clusters_)
            hidden = None if self.hidden is None else tuple(map(int, self.hidden))
            configs = TrainingConfigFactory(self.training, n_clusters, hidden, self.learning_rate, self.max_steps)
            pair_selector = None if self.pairs is None else PairSelector(self.pairs, self.n_neighbors, self.mu0)
            trainer = Trainer(device, n_threads, make_generator(self.random_state))
            self._model, self.diagnostics_ = fit_spectral_net(
                X, Metric(self.metric), pair_selector, configs, trainer, autoencoder=self.autoencoder
            )
            self.labels_ = self._predict_validated(X)
        if self.metric == Metric.COSINE:
            self.diagnostics_["zero_rows"] = int(np.count_nonzero(self.labels_ == NOISE))
        self.n_clusters_ = n_clusters
        self.cluster_centers_ = self._model.assignment.centers
        self.loss_curves_ = trainer.loss_curves
        return self

    def transform(self, X: Any) -> Floats:
        """Return the orthonormalized outputs of the spectral network.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_queries, n_features)
            Rows with the columns seen in `fit`.

        Returns
        -------
        Y : ndarray of shape (n_queries, n_clusters_)
            The outputs. Over the m unique fitted rows, YᵀY = m·I.
        """
        check_is_fitted(self, "labels_")
        with limit_threads(self.n_jobs):
            outputs = self._model.compute_outputs(read_rows(self, X, reset=False))
            return outputs @ self._model.assignment.orthonormalization

    @property
    def _n_features_out(self) -> int:
        """The number of outputs, which scikit-learn's `get_feature_names_out` reads."""
        return self.n_clusters_

    def _predict_validated(self, X: Matrix) -> Ints:
        labels = self._model.assignment.predict_labels(self._model.compute_outputs(X))
        if self.metric == Metric.COSINE:  # a row of zeros has no direction
            labels[hash_rows(X) == ZERO_ROW_HASH] = NOISE
        return labels
