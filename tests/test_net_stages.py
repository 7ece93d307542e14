"""Each of SpectralNet's stages, checked against its formula."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from saddlecut.nn.assignment import fit_cluster_assignment
from saddlecut.nn.batch_training import compute_batch_affinities, compute_spectral_loss
from saddlecut.nn.config import Architecture, TrainingConfig
from saddlecut.nn.graph_training import compute_pair_loss
from saddlecut.nn.network import initialize_network
from saddlecut.nn.orthonormal import compute_orthonormalization
from saddlecut.nn.random_walk import RandomWalkSampler, compute_edge_kernel
from saddlecut.nn.siamese import compute_contrastive_loss
from saddlecut.nn.trainer import Trainer, _Adam

generators = st.integers(0, 2**16).map(np.random.default_rng)


@given(generators, st.integers(1, 120), st.sampled_from([1e-20, 1.0, 1e20]))
def test_orthonormalization_matches_gram_schmidt(rng, n_outputs, scale):
    outputs = rng.normal(1, 1, (3 * n_outputs + 5, n_outputs))
    orthonormalized = outputs * scale @ compute_orthonormalization(torch.tensor(outputs * scale)).numpy()
    q, r = np.linalg.qr(outputs)
    np.testing.assert_allclose(orthonormalized, q * np.sign(np.diag(r)) * np.sqrt(len(outputs)), atol=1e-6)


@pytest.mark.parametrize("outputs", [np.ones((500, 100)), np.zeros((9, 3)), np.eye(5, 40)])
def test_orthonormalization_is_finite_for_dependent_outputs(outputs):
    assert compute_orthonormalization(torch.tensor(outputs)).isfinite().all()


def test_contrastive_loss_matches_manual_calculation():
    loss = compute_contrastive_loss(torch.tensor([0.5, 2.0, 0.25, 3.0]), n_positive=2)
    assert float(loss) == pytest.approx((0.5**2 + 2**2 + 0.75**2 + 0) / 4)


@given(generators, st.integers(3, 40))
def test_spectral_loss_matches_published_formula(rng, n_points):
    embedding, outputs = rng.normal(size=(2, n_points, 3))
    distances = cdist(embedding, embedding)
    bandwidth = np.quantile(np.sort(distances)[:, 2], 0.5, method="lower")
    W = np.zeros((n_points, n_points))
    for i in range(n_points):
        for j in np.argsort(distances[i])[1:6]:
            W[i, j] = np.exp(-(distances[i, j] ** 2) / (2 * bandwidth**2))
    expected = (W * cdist(outputs, outputs, "sqeuclidean")).sum() / W.sum() / (2 * 3)
    affinities = compute_batch_affinities(torch.tensor(embedding))
    assert float(compute_spectral_loss(torch.tensor(outputs), affinities)) == pytest.approx(expected)


@given(generators, st.integers(2, 6))
def test_pair_loss_is_normalized_cut_for_hard_memberships(rng, n_outputs):
    W = rng.random((20, 20))
    labels = rng.permutation(20) % n_outputs
    symmetric = W + W.T
    expected = np.mean(
        [
            symmetric[labels == cluster][:, labels != cluster].sum() / symmetric[labels == cluster].sum()
            for cluster in range(n_outputs)
        ]
    )
    memberships = torch.tensor(np.eye(n_outputs)[labels[np.indices(W.shape).ravel()]])
    assert float(compute_pair_loss(memberships, torch.tensor(W.ravel() / W.sum()))) == pytest.approx(expected)


def test_pair_loss_ranks_boundary_before_gradient_before_empty_cluster():
    pair_indices = np.r_[0:199, 1:200]

    def compute_loss(membership):
        return compute_pair_loss(
            torch.tensor(np.c_[membership, 1 - membership][pair_indices]),
            torch.full((199,), 1 / 199, dtype=torch.float64),
        )

    boundary_loss = compute_loss(np.arange(200) // 100 * 1.0)
    gradient_loss = compute_loss(np.linspace(0, 1, 200))
    empty_cluster_loss = compute_loss(np.linspace(0, 1e-6, 200))
    assert boundary_loss < gradient_loss < empty_cluster_loss


def test_sampler_covers_every_cluster_and_weights_remove_bias(rng):
    labels = np.repeat(np.arange(4), [3, 7, 90, 900])
    sampler = RandomWalkSampler(np.tile([5, 6, 7], (1000, 1)), np.tile([0.1, 0.0, 0.3], (1000, 1)), labels, rng)
    assert set(labels[sampler.sample_points(8)[0]]) == {0, 1, 2, 3}
    sample, sample_weights = sampler.sample_points(200_000)
    np.testing.assert_allclose(np.bincount(labels[sample], sample_weights), [0.003, 0.007, 0.09, 0.9], rtol=0.02)
    np.testing.assert_allclose(
        np.bincount(sampler.sample_walk_ends(sample, 2))[5:] / len(sample), [0.25, 0, 0.75], atol=0.005
    )
    landmarks = sampler.sample_landmarks(40)
    assert len(set(landmarks)) == 40
    assert np.bincount(labels[landmarks]).min() >= 3


def test_edge_kernel_matches_formula(rng):
    embedding = rng.normal(size=(1500, 4))
    indices = rng.integers(1500, size=(1500, 3))
    distances = np.linalg.norm(embedding[indices] - embedding[:, None], axis=2)
    expected = np.exp(-0.5 * (distances / (1.5 * np.median(distances))) ** 2)
    np.testing.assert_allclose(compute_edge_kernel(embedding, indices), expected, rtol=1e-4)


@pytest.mark.parametrize(
    "architecture", [Architecture(3, (8, 8), 4, published=True), Architecture(3, (8,), 4, n_landmarks=5, softmax=True)]
)
def test_exported_weights_are_numpy_arrays_with_same_outputs(architecture, rng):
    points = torch.tensor(rng.normal(size=(1100, 3)))
    network = initialize_network(architecture, points, rng)
    if architecture.n_landmarks:
        network.set_landmarks(points[:5] + 0.1, dimension=3)
    network(points)  # updates batch normalization's running statistics
    weights = network.export_weights()
    assert all(type(values) is np.ndarray for values in weights.arrays)
    np.testing.assert_allclose(weights.compute_outputs(points.numpy()), network.eval()(points).detach(), atol=1e-4)


def test_fold_output_matrix_matches_multiplication(rng):
    points = torch.tensor(rng.normal(size=(30, 2)))
    matrix = torch.tensor(rng.normal(size=(4, 4)))
    network = initialize_network(Architecture(2, (8,), 4), points, rng).requires_grad_(False)
    expected = network(points).double() @ matrix
    network.fold_output_matrix(matrix)
    np.testing.assert_allclose(network(points), expected, atol=1e-5)


def test_optimizer_matches_adam_formula(rng):
    weights = torch.nn.Parameter(torch.zeros(3, 2))
    optimizer = _Adam([weights])
    expected = 0
    mean = 0
    mean_square = 0
    for step, gradient in enumerate(rng.normal(size=(5, 2, 3)), 1):
        optimizer.step((torch.tensor(gradient).float().T,), 0.1)
        mean = 0.9 * mean + 0.1 * gradient.T
        mean_square = 0.99 * mean_square + 0.01 * gradient.T**2
        expected -= 0.1 * mean / (1 - 0.9**step) / np.sqrt(mean_square / (1 - 0.99**step))
    np.testing.assert_allclose(weights.detach(), expected, atol=1e-5)


def train_on_scripted_losses(losses, rng):
    trainer = Trainer(torch.device("cpu"), 1, rng)
    layer = torch.nn.PReLU()
    loss_iterator = iter(losses)
    config = TrainingConfig(
        Architecture(1, (1,), 1), batch_size=1, learning_rate=0.1, eval_interval=10, max_steps=300, min_delta=0
    )
    trainer.minimize_loss("spectral", layer, lambda: 0 * layer.weight.sum() + next(loss_iterator), config)
    return trainer.loss_curves["spectral"]


def test_training_stops_early_only_when_loss_stops_decreasing(rng):
    decreasing = 0.99 ** np.arange(300)
    np.testing.assert_allclose(train_on_scripted_losses(decreasing, rng), decreasing, rtol=1e-6)
    assert 100 < len(train_on_scripted_losses(np.maximum(decreasing, decreasing[100]), rng)) < 200


@pytest.mark.parametrize("final_loss", [np.nan, np.inf, 50.0])
def test_exploding_loss_raises(final_loss, rng):
    with pytest.raises(ValueError, match=r"diverged.*spectral loss went from 1 to"):
        train_on_scripted_losses([1.0] * 15 + [final_loss] * 300, rng)


@pytest.mark.parametrize(("value", "reason"), [(np.nan, "not finite"), (0.5, "only 1 of the network's 3 outputs")])
def test_degenerate_outputs_raise(value, reason, rng):
    with pytest.raises(ValueError, match=reason):
        fit_cluster_assignment(np.full((50, 3), value), np.ones(50), None, rng)
