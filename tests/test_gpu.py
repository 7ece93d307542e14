"""The PyTorch back end against the local one: always on PyTorch's CPU device, and on a GPU if there is one."""

import pickle
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
from samples import generate_blobs

from saddlecut import SaddleCut
from saddlecut.neighbors import BruteForceIndex, IVFIndex
from saddlecut.neighbors.metric import Metric
from saddlecut.preprocessing.transform import FeatureTransform

torch = pytest.importorskip("torch")

from saddlecut.backends.torch import candidates, search  # noqa: E402
from saddlecut.backends.torch.backend import TorchBackend  # noqa: E402
from saddlecut.backends.torch.memory import upload_array  # noqa: E402
from saddlecut.backends.torch.projection import Projector  # noqa: E402

requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no CUDA GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=requires_gpu)])
def device(request):
    return torch.device(request.param)


def record_query_counts(monkeypatch, owner, name, query_position):
    """Return a list to which each call of `owner.name` appends the length of its argument at `query_position`."""
    counts = []
    function = getattr(owner, name)

    def record_and_call(*args):
        counts.append(len(args[query_position]))
        return function(*args)

    monkeypatch.setattr(owner, name, record_and_call)
    return counts


@pytest.fixture
def rescan_counts(monkeypatch):
    """The numbers of queries that the CPU scans again."""
    return record_query_counts(monkeypatch, search, "search_on_cpu", 1)


def make_clustered_points(n_points, n_features, dtype=np.float32):
    return generate_blobs(np.random.default_rng(1).normal(0, 2, (5, n_features)), n_points // 5)[0].astype(dtype)


def assert_same_neighbors(index_class, points, device):
    search_function = partial(search.search_on_device, device)
    expected = index_class(points)
    index = IVFIndex(points, search=search_function) if index_class is IVFIndex else index_class(points)
    np.testing.assert_array_equal(index.order, expected.order)
    np.testing.assert_array_equal(index.find_neighbors(12, search_function), expected.find_neighbors(12))


@pytest.mark.parametrize("index_class", [BruteForceIndex, IVFIndex])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gpu_search_needs_no_cpu_rescan_with_large_offset(index_class, dtype, device, rescan_counts):
    assert_same_neighbors(index_class, make_clustered_points(3000, 20, dtype) + dtype(1e4), device)
    assert sum(rescan_counts) == 0


@pytest.mark.parametrize("n_features", [1, 4, 7, 16, 17, 50])
def test_gpu_search_matches_cpu_for_each_row_length(n_features, device, rng):
    assert_same_neighbors(BruteForceIndex, rng.normal(size=(300, n_features)), device)


def test_gpu_search_pads_lists_of_a_small_index(device, rng):
    assert_same_neighbors(BruteForceIndex, rng.normal(size=(5, 8)).astype(np.float32), device)


def test_gpu_search_rescans_queries_with_many_ties(device, rescan_counts, rng):
    assert_same_neighbors(BruteForceIndex, rng.integers(2, size=(900, 12)).astype(np.float32), device)
    assert sum(rescan_counts) > 100


@pytest.mark.parametrize("index_class", [BruteForceIndex, IVFIndex])
def test_gpu_search_processes_points_in_chunks_when_memory_is_low(index_class, device, monkeypatch, rescan_counts):
    points = make_clustered_points(1200, 100)
    monkeypatch.setattr(candidates, "get_free_bytes", lambda device: points.nbytes)
    monkeypatch.setattr(candidates, "_BYTES_PER_ENTRY", 2)
    candidate_filter = candidates.CandidateFilter(points, np.arange(1200, dtype=np.int32), device)
    assert candidate_filter.chunk_size < 600
    assert candidate_filter._resident_points is None
    assert_same_neighbors(index_class, points, device)
    assert sum(rescan_counts) == 0


def test_gpu_search_ignores_autocast_and_reduced_matmul_precision(device, rng):
    points = (rng.normal(size=(1500, 40)) + rng.normal(0, 20, (3, 40))[rng.integers(3, size=1500)]).astype(np.float32)
    with torch.autocast(device.type, torch.bfloat16):
        assert_same_neighbors(BruteForceIndex, points, device)
    torch.set_float32_matmul_precision("medium")
    try:
        assert candidates.CandidateFilter(points, np.arange(1500), device).dtype == torch.float64
        assert_same_neighbors(BruteForceIndex, points, device)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("metric", [Metric.EUCLIDEAN, Metric.COSINE])
@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1), ("f4", 1e30), (">f4", 1), ("u2", 9), ("f8", 1e-310)])
def test_gpu_projection_matches_cpu(metric, dtype, scale, device):
    X = (np.abs(make_clustered_points(500, 90, np.float64)) * scale).astype(dtype)
    X[7] = 0
    X.flags.writeable = False
    rows = np.arange(500)[::-1]
    transform = FeatureTransform.fit(X, rows, metric)
    points = TorchBackend(device).index_rows(X, rows, transform).points
    np.testing.assert_allclose(points, transform.transform(X, rows), rtol=0, atol=1e-12)


def test_all_tensors_are_on_device(monkeypatch):
    """Fake tensors hold no values, and reject mixed devices as real ones do."""
    from torch._subclasses.fake_tensor import FakeTensorMode

    X = make_clustered_points(2000, 70)
    gpu = torch.device("meta")
    transform = FeatureTransform.fit(X, np.arange(2000), Metric.EUCLIDEAN)
    index = IVFIndex(X)
    probe_plan = index.plan_probes(X, 5)
    monkeypatch.setattr(candidates, "get_free_bytes", lambda device: 1 << 25)
    monkeypatch.setattr(torch, "autocast", lambda *args, **options: nullcontext())  # unsupported on the meta device
    with FakeTensorMode(allow_non_fake_inputs=True):
        candidate_filter = candidates.CandidateFilter(index.points, index.order, gpu)
        chunk = candidate_filter.get_chunk(0, upload_array(probe_plan.cell_ranges, gpu))
        arrays = (X, index.order, probe_plan.probes.astype(np.int64))
        blocks = candidates.QueryBlocks._make(upload_array(array[None, :256], gpu) for array in arrays)
        keys, _ = candidate_filter.search_blocks(blocks, chunk, 100, 1)
        results = [keys, Projector(transform, gpu).project_on_device(X)]
    assert [(result.device, result.shape[-1]) for result in results] == [(gpu, 9), (gpu, 50)]


def test_gpu_fit_matches_cpu_fit_and_predicts_without_device(device, monkeypatch):
    X = make_clustered_points(16_000, 70)
    expected = SaddleCut(9, metric="cosine").fit(X)
    monkeypatch.setattr("saddlecut.backends.find_device", lambda name: device)
    filter_counts = record_query_counts(monkeypatch, candidates.CandidateFilter, "find_candidates", 1)
    model = SaddleCut(9, metric="cosine", device="cuda").fit(X)
    assert sum(filter_counts) > len(X)
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    filter_counts.clear()
    np.testing.assert_array_equal(model.predict(X[:99] + 1), expected.predict(X[:99] + 1))
    assert not filter_counts
    assert b"torch" not in pickle.dumps(model)


def test_fit_rejects_unavailable_gpu():
    with pytest.raises(ValueError, match=r"device='cuda:63' .*GPU.*Use device='cpu'"):
        SaddleCut(device="cuda:63").fit(make_clustered_points(50, 9))


def test_gpu_search_matches_cpu_with_two_level_centers(device, monkeypatch):
    monkeypatch.setattr("saddlecut.neighbors.ivf._MAX_FLAT_CENTERS", 20)
    monkeypatch.setattr("saddlecut.neighbors.ivf._CENTERS_PER_UPPER_CELL", 3)
    assert_same_neighbors(IVFIndex, make_clustered_points(3000, 20), device)


@pytest.mark.parametrize(
    ("owner", "name"), [(Projector, "project_on_device"), (candidates.CandidateFilter, "find_candidates")]
)
def test_gpu_out_of_memory_raises_value_error_that_suggests_cpu(owner, name, monkeypatch):
    def raise_out_of_memory(*args):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr("saddlecut.backends.find_device", lambda name: torch.device("cpu"))
    monkeypatch.setattr(owner, name, raise_out_of_memory)
    model = SaddleCut(device="cuda")
    with pytest.raises(ValueError, match=r"GPU ran out of memory.*device='cpu'"):
        model.fit(make_clustered_points(500, 70))
    assert not hasattr(model, "labels_")
