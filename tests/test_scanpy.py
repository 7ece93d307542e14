"""`saddlecut.scanpy.cluster` on AnnData alone; test_integrations.py runs it with scanpy itself."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from commands import get_summary as get_summary
from commands import run_command as run_command
from samples import generate_blobs
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.neighbors import kneighbors_graph

from saddlecut import SaddleCut
from saddlecut.preprocessing.cell_graph import convert_to_distances
from saddlecut.scanpy import cluster

PCS, TYPES = generate_blobs(15 * np.eye(12), np.arange(75, 15, -5))


def add_graph(adata, points, key="neighbors"):
    """Store a graph as scanpy does: 14 neighbors per cell, and a stored zero between duplicates."""
    name = "distances" if key == "neighbors" else f"{key}_distances"
    adata.obsp[name] = kneighbors_graph(points, 14, mode="distance")
    adata.uns[key] = {"distances_key": name, "params": {"n_neighbors": 15}}
    return adata


@pytest.fixture
def adata(rng):
    cells = anndata.AnnData(sp.csr_matrix(rng.poisson(1, (len(PCS), 20)).astype(np.float32)))
    cells.obsm["X_pca"] = PCS.copy()
    return cells


def get_codes(adata, key="saddlecut"):
    return adata.obs[key].cat.codes.to_numpy()


def test_results_use_leiden_layout_and_round_trip_through_h5ad(adata, tmp_path):
    assert cluster(adata, (5, 20)) is None
    adata.write_h5ad(tmp_path / "cells.h5ad")
    adata = anndata.read_h5ad(tmp_path / "cells.h5ad")
    model = SaddleCut((5, 20)).fit(PCS)
    assert list(adata.obs["saddlecut"].cat.categories) == [str(label) for label in range(12)]
    assert np.array_equal(get_codes(adata), TYPES)
    assert np.array_equal(adata.obs["saddlecut_probability"], model.probabilities_)
    assert np.array_equal(adata.obs["saddlecut_outlier_score"], model.outlier_scores_)
    metadata = adata.uns["saddlecut"]
    assert (metadata["params"]["use_rep"], list(metadata["params"]["n_clusters"])) == ("X_pca", [5, 20])
    assert list(metadata["candidate_counts"]) == model.candidate_counts_
    assert metadata["diagnostics"]["n_clusters"] == 12


def test_copy_does_not_modify_the_input(adata):
    copied = cluster(adata, key_added="types", copy=True)
    assert (list(adata.obs), list(adata.uns)) == ([], [])
    assert np.array_equal(get_codes(copied, "types"), TYPES)
    assert list(copied.uns) == ["types"]


def test_graph_has_priority_over_components_by_default(adata):
    add_graph(add_graph(adata, PCS[::-1]), np.roll(PCS, 30, axis=0), "other")
    for options, expected in [
        ({}, TYPES[::-1]),
        ({"use_rep": "X_pca"}, TYPES),
        ({"n_pcs": 12}, TYPES),
        ({"neighbors_key": "other"}, np.roll(TYPES, 30)),
        ({"obsp": "other_distances"}, np.roll(TYPES, 30)),
    ]:
        cluster(adata, 12, **options)
        assert ari(get_codes(adata), expected) == 1, options


def test_n_pcs_and_metric_are_applied(adata):
    cluster(adata, 4, n_pcs=3, metric="manhattan")
    assert np.array_equal(get_codes(adata), SaddleCut(4, metric="manhattan").fit_predict(PCS[:, :3]))


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix, sp.csc_matrix])
@pytest.mark.parametrize("backed", [None, "r"])
def test_x_is_the_fallback_input(layout, backed, tmp_path):
    anndata.AnnData(layout(PCS)).write_h5ad(tmp_path / "cells.h5ad")
    adata = anndata.read_h5ad(tmp_path / "cells.h5ad", backed=backed)
    cluster(adata)
    assert np.array_equal(get_codes(adata), TYPES)


def test_stored_zeros_mark_duplicates_and_are_not_modified():
    points = np.r_[PCS, PCS[:100]].round()  # integers, so that duplicates are at distance exactly 0
    adata = add_graph(anndata.AnnData(points), points)
    before = adata.obsp["distances"].copy()
    cluster(adata, 12)
    assert adata.uns["saddlecut"]["diagnostics"]["distinct_rows"] == len(PCS)
    assert ari(get_codes(adata), np.r_[TYPES, TYPES[:100]]) == 1
    assert (before.data == 0).sum() == 200
    assert np.array_equal(adata.obsp["distances"].data, before.data)


def test_noise_has_no_category(adata):
    adata.obsm["X_pca"][0] += 100
    cluster(adata, noise=True)
    assert pd.isna(adata.obs["saddlecut"].iloc[0])
    assert "-1" not in adata.obs["saddlecut"].cat.categories


@pytest.mark.parametrize("use_rep", [None, "X_pca"])
def test_restrict_to_splits_only_the_named_groups(adata, use_rep):
    adata.obs["coarse"] = pd.Categorical(np.select([TYPES < 2, TYPES < 4, TYPES < 11], ["2", "10", "1"], None))
    cluster(add_graph(adata, PCS), 2, restrict_to=("coarse", ["2"]), use_rep=use_rep)
    labels = adata.obs["saddlecut_R"]
    assert list(labels.cat.categories) == ["1", "2,0", "2,1", "10"]
    assert np.array_equal(labels.cat.codes, np.select([TYPES < 2, TYPES < 4, TYPES < 11], [TYPES + 1, 3, 0], -1))
    assert np.array_equal(adata.obs["saddlecut_R_probability"].notna(), TYPES < 2)


def test_graph_of_subsetted_cells_is_rejected(adata):
    subset = add_graph(adata, PCS)[::5].copy()
    with pytest.raises(ValueError, match=r"only \d of their 14 neighbours.*sc.pp.neighbors"):
        cluster(subset)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"use_rep": "X_scvi"}, "obsm has no 'X_scvi'. It has: X_pca"),
        ({"neighbors_key": "absent"}, "uns has no 'absent'"),
        ({"obsp": "connectivities"}, "obsp has no 'connectivities'"),
        ({"use_rep": "X", "obsp": "distances"}, "only one of"),
        ({"n_pcs": 13}, "X_pca has 12 columns"),
        ({"metric": "cosine"}, "Pass use_rep too"),
        ({"restrict_to": ("batch", ["c"])}, "list of values"),
        ({"restrict_to": ("batch", "a")}, "list of values"),
        ({"n_clusters": 0}, "n_clusters must be"),
    ],
)
def test_invalid_options_raise_and_do_not_modify_adata(adata, options, message):
    adata.obs["batch"] = "a"
    with pytest.raises(ValueError, match=message):
        cluster(add_graph(adata, PCS), **options)
    assert (list(adata.obs), list(adata.uns)) == (["batch"], ["neighbors"])


def add_connectivities(adata, points, key="connectivities"):
    graph = kneighbors_graph(points, 14, mode="distance")
    graph.data = np.exp(-graph.data / graph.data.mean())
    adata.obsp[key] = graph.maximum(graph.T)
    return adata


@pytest.mark.parametrize("is_weighted", [True, False])
def test_graph_with_only_connectivities_is_used(adata, is_weighted):
    add_connectivities(adata, PCS[::-1])
    if not is_weighted:
        adata.obsp["connectivities"].data[:] = 1
    expected_graph = adata.obsp["connectivities"].copy()
    adata.uns["other"] = {"connectivities_key": "connectivities", "distances_key": "absent"}
    for options in {}, {"obsp": "connectivities"}, {"neighbors_key": "other"}:
        cluster(adata, 12, **options)
        assert adata.uns["saddlecut"]["params"]["obsp"] == "connectivities"
        assert ari(get_codes(adata), TYPES[::-1]) == 1
    assert (adata.obsp["connectivities"] != expected_graph).nnz == 0


def test_connectivity_distances_match_the_dense_reference(adata):
    weights = add_connectivities(adata, PCS).obsp["connectivities"]
    probabilities = weights.toarray() + weights.max() * np.eye(len(PCS))
    roots = np.sqrt(probabilities / probabilities.sum(axis=1, keepdims=True))
    expected = cdist(roots, roots) / np.sqrt(2) * (weights.toarray() > 0)
    np.testing.assert_allclose(convert_to_distances(weights, "connectivities", {}).toarray(), expected, atol=1e-9)


@pytest.mark.parametrize("add_input", [add_graph, add_connectivities, lambda adata, points: adata])
def test_command_clusters_the_same_input_as_the_scanpy_tool(adata, add_input, get_summary):
    add_input(adata, PCS[::-1]).write_h5ad("in.h5ad")
    cluster(adata)
    get_summary("in.h5ad", "-o", "out.h5ad", "--report", "report.html")
    np.testing.assert_array_equal(get_codes(anndata.read_h5ad("out.h5ad"), "cluster"), get_codes(adata))


@pytest.mark.parametrize("options", ["--save-model model", "--metric manhattan", "--method idpca"])
def test_command_says_when_its_options_rule_out_the_graph(adata, options, get_summary):
    add_graph(adata, PCS[::-1]).write_h5ad("in.h5ad")
    summary = get_summary("in.h5ad", *options.split())
    assert summary["n_columns"] == 12
    assert "Did not use the neighbour graph" in summary["notes"][1]


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix])
def test_dask_x_is_supported(layout):
    dask_array = pytest.importorskip("dask.array")
    adata = anndata.AnnData(dask_array.from_array(PCS, (200, -1)).map_blocks(layout, meta=layout(PCS[:0])))
    cluster(adata)
    assert np.array_equal(get_codes(adata), TYPES)


def test_copy_of_backed_data_is_in_memory(adata, tmp_path):
    adata.write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    copied = cluster(backed, copy=True)
    assert np.array_equal(get_codes(copied), TYPES)
    assert (copied.isbacked, list(backed.obs), list(backed.uns)) == (False, [], [])
    assert (copied.X != adata.X).nnz == 0
    assert backed.X[:2].shape == (2, 20)


def test_levels_are_cut_from_one_fit(adata, tmp_path):
    cluster(adata, levels=[3, 20])
    adata.write_h5ad(tmp_path / "cells.h5ad")
    model = SaddleCut().fit(PCS)
    assert np.array_equal(get_codes(adata), TYPES)
    assert adata.uns["saddlecut"]["levels"] == [3, 20]
    for count in 3, 20:
        assert np.array_equal(get_codes(adata, f"saddlecut_{count}"), model.cut(count))

    cluster(adata, levels="candidates", key_added="types")
    assert adata.uns["types"]["levels"] == model.candidate_counts_[1:]
    assert [adata.obs[f"types_{count}"].nunique() for count in model.candidate_counts_[1:]] == model.candidate_counts_[
        1:
    ]


@pytest.mark.parametrize("levels", [3, "all", [0], [2.5], [3, 10_000]])
def test_invalid_levels_leave_adata_unchanged(adata, levels):
    with pytest.raises(ValueError, match=r"levels must be|exceeds the number of unique rows"):
        cluster(adata, levels=levels)
    assert (list(adata.obs), list(adata.uns)) == ([], [])
