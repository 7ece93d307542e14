import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import load_digits, make_blobs, make_circles, make_moons
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin
from sklearn.utils.estimator_checks import check_estimator

from saddlecut import SpectralNet
from saddlecut.estimators import spectral_net_training
from saddlecut.reproduction import spectral_net as experiment
from saddlecut.reproduction.context import ExperimentContext

TRAINING_MODES = ["graph", "batch", "published"]


def make_fast_model(n_clusters, **parameters):
    return SpectralNet(n_clusters, **{"max_steps": 60} | parameters)


@pytest.fixture(scope="module")
def blobs():
    return make_blobs([70, 40, 20], centers=[[0, 0], [10, 0], [0, 10]], random_state=0)


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    X = np.c_[X, X].astype(np.float32)  # wide enough to be projected
    return X, y, SpectralNet(10).fit(X[:1200])


def test_rings_are_separated_and_predict_generalizes():
    X, y = make_circles(1600, noise=0.05, factor=0.5, random_state=0)
    model = SpectralNet(2).fit(X[:800])
    assert adjusted_rand_score(y, np.r_[model.labels_, model.predict(X[800:])]) > 0.99


@pytest.mark.parametrize(
    ("name", "min_ari"), [("shapes/sipu_aggregation", 0.95), ("shapes/sipu_compound", 0.75), ("real/banking77", 0.45)]
)
def test_default_parameters_reach_min_ari_on_benchmark_sets(load_shared_set, name, min_ari):
    X, y = load_shared_set(name)
    assert adjusted_rand_score(y, SpectralNet(len(set(y))).fit_predict(X)) >= min_ari


def test_batch_training_separates_moons_from_random_initialization():
    X, y = make_moons(600, noise=0.04, random_state=0)
    assert adjusted_rand_score(y, SpectralNet(2, training="batch").fit_predict(X)) > 0.95


def test_spectral_stage_moves_misplaced_boundary_to_density_minimum(monkeypatch):
    X, y = make_blobs(2000, centers=[[-2.5, 0], [2.5, 0]], random_state=0)
    misplaced_labels = (X[:, 0] > 1.5).astype(int)
    cluster_point_set = spectral_net_training.cluster_point_set

    def compute_misplaced_start(point_set, n_clusters, backend):
        _, graph = cluster_point_set(point_set, n_clusters, backend)
        return misplaced_labels[point_set.row_of_point], graph

    monkeypatch.setattr(spectral_net_training, "cluster_point_set", compute_misplaced_start)
    assert adjusted_rand_score(y, misplaced_labels) < 0.75
    assert adjusted_rand_score(y, SpectralNet(2).fit_predict(X)) > 0.9


@pytest.mark.parametrize("pairs", ["parameter-free", "refined", "knn", None])
@pytest.mark.parametrize("training", TRAINING_MODES)
def test_every_training_mode_and_pair_method_separates_blobs(blobs, training, pairs):
    X, y = blobs
    model = SpectralNet(3, training=training, pairs=pairs, max_steps=150).fit(X)
    assert (model.labels_ == y).mean() > 0.95  # labels are also sorted by size
    stages = ["siamese"] * (pairs is not None) + ["warm_start"] * (training == "graph") + ["spectral"]
    assert list(model.loss_curves_) == stages
    for stage, curve in model.loss_curves_.items():
        assert len(curve) == model.diagnostics_[stage]["steps"]
        assert stage == "spectral" or curve[-10:].mean() < curve[0]


def test_published_training_uses_published_architecture(blobs):
    stage = make_fast_model(3, training="published").fit(blobs[0]).diagnostics_["spectral"]
    assert (stage["hidden"], stage["batch"], stage["published"]) == ((50, 50, 50), 128, True)


def test_n_clusters_none_is_selected_automatically(blobs):
    X, y = blobs
    np.testing.assert_array_equal(make_fast_model(None).fit_predict(X), y)


def test_predict_mostly_agrees_with_nearest_fitted_row(digits):
    X, y, model = digits
    labels = model.predict(X[1200:])
    assert (labels == model.labels_[pairwise_distances_argmin(X[1200:], X[:1200])]).mean() > 0.9
    assert adjusted_rand_score(y[1200:], labels) > 0.6


def test_prediction_is_independent_of_other_rows(digits, rng):
    X, _, model = digits
    np.testing.assert_array_equal(model.predict(X[:1200]), model.labels_)
    rows = ((X[:60] + X[60:120]) / 2).astype(np.float32)  # between clusters, where rounding could change a label
    single_row_outputs = np.concatenate([model.transform(row[None]) for row in rows])
    padded_rows = np.r_[rng.normal(0, 1e6, (1001, X.shape[1])), rows]
    np.testing.assert_allclose(model.transform(padded_rows)[1001:], single_row_outputs, atol=1e-9)
    np.testing.assert_array_equal(model.predict(padded_rows)[1001:], [model.predict(row[None])[0] for row in rows])


def test_outputs_are_orthonormal_and_labels_are_nearest_centers(digits):
    X, _, model = digits
    Y = model.transform(X[:1200])
    np.testing.assert_allclose(Y.T @ Y / len(Y), np.eye(10), atol=1e-6)
    nearest = np.linalg.norm(Y[:, None] - model.cluster_centers_, axis=2).argmin(axis=1)
    np.testing.assert_array_equal(nearest, model.labels_)


def test_pickle_contains_no_tensors(digits):
    X, _, model = digits
    pickled = pickle.dumps(model)
    assert b"torch" not in pickled
    np.testing.assert_array_equal(pickle.loads(pickled).transform(X), model.transform(X))


def test_autoencoder_learns_code_space(digits):
    X, y, _ = digits
    model = SpectralNet(10, autoencoder=True, pairs=None, max_steps=400).fit(X[:1200])
    curve = model.loss_curves_["autoencoder"]
    assert curve[-20:].mean() < curve[0] / 3
    assert model.diagnostics_["spectral"]["n_inputs"] == 10
    assert adjusted_rand_score(y[1200:], model.predict(X[1200:])) > 0.5


@pytest.mark.parametrize("training", TRAINING_MODES)
def test_seed_makes_fit_reproducible_without_changing_global_state(blobs, training, rng):
    X = blobs[0].copy()
    X.flags.writeable = False

    def get_global_state():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return torch.get_rng_state().tolist(), numpy_state[1].tolist(), numpy_state[2], torch.get_num_threads()

    def fit_outputs(rows, **parameters):
        return make_fast_model(3, training=training, **parameters).fit(rows).transform(X)

    initial_state = get_global_state()
    expected = fit_outputs(X, random_state=1, n_jobs=1)
    with torch.no_grad():
        np.testing.assert_array_equal(expected, fit_outputs(rng.permutation(X), random_state=1, n_jobs=2))
    assert not np.array_equal(expected, fit_outputs(X, random_state=None))
    assert get_global_state() == initial_state


@pytest.mark.parametrize("training", TRAINING_MODES)
def test_training_succeeds_with_100_clusters(training):
    X, y = make_blobs(1001, centers=np.indices((10, 10)).reshape(2, -1).T, cluster_std=0.05, random_state=0)
    labels = SpectralNet(100, training=training, pairs=None, max_steps=100).fit_predict(X)
    assert len(set(labels)) == 100
    assert adjusted_rand_score(y, labels) > (0.99 if training == "graph" else 0.7)


@pytest.mark.parametrize("training", TRAINING_MODES)
def test_training_succeeds_with_duplicate_rows_and_constant_columns(blobs, training):
    X, y = blobs
    rows = np.r_[np.arange(len(X)), np.full(500, np.argmax(y == 2))]
    labels = make_fast_model(3, training=training, max_steps=150).fit_predict(np.c_[X, np.full((len(X), 2), 7.0)][rows])
    assert (labels == (y[rows] + 1) % 3).mean() > 0.99  # the duplicates make their cluster the largest


@pytest.mark.parametrize(
    "transform",
    [
        lambda X: X * 1e-200,
        lambda X: X * 1e200,
        lambda X: X + 1e12,
        lambda X: np.r_[X, [[1e30, 0]]],
        lambda X: sp.csr_array(np.c_[X, np.zeros((len(X), 200))]),
    ],
    ids=["tiny", "huge", "far", "outlier", "sparse"],
)
def test_labels_are_robust_to_scale_outliers_and_sparsity(blobs, transform):
    X, y = blobs
    np.testing.assert_array_equal(make_fast_model(3).fit_predict(transform(X))[: len(y)], y)


def test_compact_clusters_far_from_origin_are_separated(blobs):
    X, y = blobs
    assert adjusted_rand_score(np.r_[y, y[:100] + 3], make_fast_model(6).fit_predict(np.r_[X, X[:100] + 1e12])) == 1


def test_cosine_metric_ignores_row_norm(rng):
    y = np.repeat([0, 1], [60, 40])
    X = (np.eye(3)[y] + rng.normal(0, 0.05, (100, 3))) * np.exp(rng.normal(0, 3, (100, 1)))
    model = make_fast_model(2, metric="cosine").fit(np.r_[X, np.zeros((1, 3))])
    np.testing.assert_array_equal(model.predict(X * 1000), y)
    assert (model.labels_[-1], model.predict(np.zeros((1, 3)))[0], model.diagnostics_["zero_rows"]) == (-1, -1, 1)


@settings(max_examples=20)
@given(
    arrays(float, st.tuples(st.integers(1, 25), st.integers(1, 3)), elements=st.integers(-9, 9), fill=st.nothing()),
    st.integers(1, 8),
    st.sampled_from(TRAINING_MODES),
)
def test_small_inputs_get_exactly_n_clusters(X, n_clusters, training):
    n_clusters = min(n_clusters, len(np.unique(X, axis=0)))
    model = make_fast_model(n_clusters, training=training).fit(X)
    sizes = np.bincount(model.labels_)
    assert len(sizes) == n_clusters
    assert sizes.all()
    assert (np.diff(sizes) <= 0).all()
    assert np.isfinite(model.transform(X)).all()


@pytest.mark.parametrize("training", TRAINING_MODES)
@pytest.mark.parametrize("learning_rate", [1e3, 1e30])
def test_divergence_raises_and_preserves_previous_fit(blobs, training, learning_rate):
    X, _ = blobs
    unfitted = make_fast_model(3, training=training)
    fitted = make_fast_model(3, training=training).fit(X)
    labels = fitted.labels_.copy()
    for model in unfitted, fitted:
        with pytest.raises(ValueError, match=r"Training diverged.*lower learning_rate"):
            model.set_params(learning_rate=learning_rate).fit(X)
    with pytest.raises(NotFittedError):
        unfitted.predict(X)
    np.testing.assert_array_equal(fitted.predict(X), labels)


def test_missing_gpu_raises_before_input_validation():
    with pytest.raises(ValueError, match=r"device='cuda:63'.*GPU.*device='cpu'"):
        SpectralNet(2, device="cuda:63").fit(None)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("training", TRAINING_MODES)
def test_gpu_training_separates_blobs(blobs, training):
    X, y = blobs
    assert (SpectralNet(3, training=training, autoencoder=True, device="cuda").fit_predict(X) == y).mean() > 0.95


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_clusters": 0},
        {"pairs": "random"},
        {"training": "paper"},
        {"metric": "manhattan"},
        {"hidden": 50},
        {"hidden": (50, 0)},
        {"learning_rate": 0},
        {"random_state": -1},
        {"device": "gpu"},
    ],
)
def test_invalid_parameter_raises_with_its_name(blobs, parameters):
    with pytest.raises(ValueError, match=f"{next(iter(parameters))} must be"):
        SpectralNet(**parameters).fit(blobs[0])


def test_n_clusters_above_unique_rows_raises():
    with pytest.raises(ValueError, match="at most 2"):
        SpectralNet(3).fit([[0], [0], [1], [1]])


def test_only_verbose_prints(blobs, capsys):
    make_fast_model(3).fit(blobs[0])
    assert capsys.readouterr() == ("", "")
    make_fast_model(3, verbose=True).fit(blobs[0])
    assert "Training: spectral" in capsys.readouterr().err


def test_pytorch_is_imported_lazily_and_no_file_is_written(tmp_path):
    script = """
import sys, saddlecut
X = [[0], [1], [2], [10], [11], [12]]
model = saddlecut.SpectralNet(2, max_steps=60)
saddlecut.siamese_pairs(X)
assert "torch" not in sys.modules
sys.modules["torch"] = None
try:
    model.fit(X)
except ImportError as error:
    print(error)
del sys.modules["torch"]
model.fit(X).predict(X)
"""
    environment = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | environment, capture_output=True
    )
    assert process.returncode == 0, process.stderr.decode()
    assert b"saddlecut[torch]. Add it with: pip install torch" in process.stdout
    assert not list(tmp_path.iterdir())


def test_reproduction_experiment_runs(blobs, tmp_path, monkeypatch):
    (tmp_path / "shapes").mkdir()
    np.savez(tmp_path / "shapes/blobs", X=blobs[0], y=blobs[1][None])
    monkeypatch.setattr(experiment, "SETS", {"Blobs": "shapes/blobs"})
    monkeypatch.setattr(experiment, "SpectralNet", make_fast_model)
    text = "\n".join(experiment.run_experiment(ExperimentContext(tmp_path, tmp_path, n_runs=1)))
    assert "| Blobs | k = 4 | 1,040 |" in text
    assert "| 1.000 ± 0.000 | 1.000 ± 0.000 |" in text


def test_default_parameters_separate_half_circles():
    X, y = experiment.generate_half_circles()
    assert adjusted_rand_score(y, SpectralNet(2).fit_predict(X)) >= 0.97


def test_scikit_learn_checks():
    results = check_estimator(SpectralNet(3, max_steps=40), on_fail=None)
    assert not [(result["check_name"], result["exception"]) for result in results if result["status"] == "failed"]


def test_out_of_memory_raises_with_hint_and_preserves_previous_fit(blobs, monkeypatch):
    def raise_out_of_memory(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    X, _ = blobs
    model = make_fast_model(3).fit(X)
    monkeypatch.setattr(torch.autograd, "grad", raise_out_of_memory)
    with pytest.raises(ValueError, match=r"ran out of memory.*Use device='cpu'.*fit a sample"):
        model.fit(X[:, :1])
    np.testing.assert_array_equal(model.predict(X), model.labels_)
