"""SpectralNet's training pipeline. Importing this module imports PyTorch."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from saddlecut.backends.local import LocalBackend
from saddlecut.neighbors.metric import Metric
from saddlecut.nn.assignment import fit_cluster_assignment
from saddlecut.nn.autoencoder import train_encoder
from saddlecut.nn.batch_training import train_on_batches
from saddlecut.nn.config import TrainingConfigFactory
from saddlecut.nn.graph_training import train_on_graph
from saddlecut.nn.model import InferenceStage, SpectralNetModel
from saddlecut.nn.network import NetworkWeights, make_constant_network
from saddlecut.nn.pairs import PairSelector
from saddlecut.nn.random_walk import RandomWalkSampler, compute_edge_kernel
from saddlecut.nn.siamese import train_siamese_network
from saddlecut.nn.trainer import Trainer, make_divergence_error
from saddlecut.pipeline.fixed_count import cluster_point_set
from saddlecut.preprocessing import build_point_set
from saddlecut.preprocessing.features import FeaturePointSet, build_feature_point_set
from saddlecut.preprocessing.transform import FeatureTransform
from saddlecut.utils.arrays import Floats, Ints, Matrix
from saddlecut.utils.parameters import check_n_clusters
from saddlecut.utils.progress import start_stage

# Selecting pairs takes quadratic time, so training="graph" selects them among at most this many points.
_MAX_PAIRED_POINTS = 4096
# Training has failed if a smaller fraction of the points keeps its warm-start label.
_MIN_WARM_START_AGREEMENT = 0.5


class _SpectralStage(NamedTuple):
    """The trained spectral network, its warm-start labels if it had any, and diagnostics."""

    network: NetworkWeights
    initial_labels: Ints | None
    diagnostics: dict[str, Any]


def fit_spectral_net(
    X: Matrix,
    metric: Metric,
    pair_selector: PairSelector | None,
    configs: TrainingConfigFactory,
    trainer: Trainer,
    *,
    autoencoder: bool,
) -> tuple[SpectralNetModel, dict[str, Any]]:
    """Train every stage on the validated rows of X. Return the model and its diagnostics."""
    n_clusters = configs.n_clusters
    point_set = build_point_set(X, None, metric)
    assert isinstance(point_set, FeaturePointSet)
    check_n_clusters(n_clusters, len(point_set.weights))
    stages = []
    if autoencoder and n_clusters > 1:
        encoder, X = _train_encoder_stage(X, point_set, metric, configs, trainer)
        stages.append(encoder)
        point_set = build_feature_point_set(X, point_set.weights, Metric.EUCLIDEAN)
        if len(point_set.weights) < n_clusters:
            raise make_divergence_error(f"the autoencoder produces only {len(point_set.weights)} different codes")
    points = point_set.feature_transform.transform(X, point_set.row_of_point)
    spectral = _train_spectral_stage(point_set, points, pair_selector, configs, trainer)
    stages.append(InferenceStage(point_set.feature_transform, spectral.network))
    diagnostics = {"positive_pairs": 0, "negative_pairs": 0} | point_set.get_diagnostics() | spectral.diagnostics

    start_stage("Running k-means")
    outputs = spectral.network.compute_outputs(points)
    if spectral.initial_labels is not None:
        agreement = float(np.mean(outputs.argmax(axis=1) == spectral.initial_labels))
        if agreement < _MIN_WARM_START_AGREEMENT:
            raise make_divergence_error(f"only {agreement:.0%} of the rows keep their warm-start cluster")
        diagnostics["start_kept"] = agreement
    assignment = fit_cluster_assignment(outputs, point_set.weights, spectral.initial_labels, trainer.rng)
    return SpectralNetModel(stages, assignment), diagnostics | trainer.get_diagnostics()


def _train_encoder_stage(
    X: Matrix, point_set: FeaturePointSet, metric: Metric, configs: TrainingConfigFactory, trainer: Trainer
) -> tuple[InferenceStage, Floats]:
    """Return the encoder and each point's code. Dense rows are not projected first; wide sparse rows are."""
    feature_transform = point_set.feature_transform
    if not sp.issparse(X):
        shuffled_rows = trainer.rng.permutation(point_set.row_of_point)
        feature_transform = FeatureTransform.fit(X, shuffled_rows, metric, project=False)
    points = feature_transform.transform(X, point_set.row_of_point)
    encoder = train_encoder(trainer, points, configs.make_autoencoder_config(len(points), points.shape[1]))
    return InferenceStage(feature_transform, encoder), encoder.compute_outputs(points)


def _train_spectral_stage(
    point_set: FeaturePointSet,
    points: Floats,
    pair_selector: PairSelector | None,
    configs: TrainingConfigFactory,
    trainer: Trainer,
) -> _SpectralStage:
    """Train the Siamese network if there is a `pair_selector`, then the spectral network."""
    n_points, n_features = points.shape
    if configs.n_clusters == 1:
        return _SpectralStage(make_constant_network(n_features), None, {})
    embedding = None
    diagnostics: dict[str, Any] = {}
    if pair_selector is not None:
        embedding, diagnostics = _compute_siamese_embedding(points, point_set.unit, pair_selector, configs, trainer)
    config = configs.make_spectral_config(n_points, n_features)

    if configs.uses_published_network:
        embedding = points if embedding is None else embedding
        alternate_batches = configs.training_mode == "published"
        network = train_on_batches(trainer, points, embedding, config, alternate_batches=alternate_batches)
        return _SpectralStage(network, None, diagnostics)

    initial_labels, graph = cluster_point_set(point_set, configs.n_clusters, LocalBackend())
    edge_weights = graph.weights
    if embedding is not None:
        edge_weights = edge_weights * compute_edge_kernel(embedding, graph.indices)
    sampler = RandomWalkSampler(graph.indices, edge_weights, initial_labels, trainer.rng)
    warm_start_config = configs.make_warm_start_config(config)
    network = train_on_graph(trainer, points, sampler, graph.params.dimension, warm_start_config, config)
    return _SpectralStage(network, initial_labels, diagnostics | {"dimension": graph.params.dimension})


def _compute_siamese_embedding(
    points: Floats, unit: float, pair_selector: PairSelector, configs: TrainingConfigFactory, trainer: Trainer
) -> tuple[Floats | None, dict[str, Any]]:
    """Return the Siamese embedding of `points`, or None without both kinds of pair, and the pair counts."""
    sample = points
    if len(points) > _MAX_PAIRED_POINTS and not configs.uses_published_network:
        sample = points[np.sort(trainer.rng.choice(len(points), _MAX_PAIRED_POINTS, replace=False))]
    pairs = pair_selector.select_pairs(sample.astype(np.float64), unit, trainer.rng)
    diagnostics = {"positive_pairs": len(pairs.positive), "negative_pairs": len(pairs.negative)}
    if not len(pairs.positive) or not len(pairs.negative):
        return None, diagnostics
    network = train_siamese_network(trainer, sample, pairs, configs.make_siamese_config(len(sample), sample.shape[1]))
    return network.compute_outputs(points), diagnostics
