"""The part of `schema` that holds the search indexes."""

from saddlecut.neighbors import BruteForceIndex, IVFIndex, KDTreeIndex
from saddlecut.neighbors.ivf import InvertedLists
from saddlecut.neighbors.kd_tree import KDTree
from saddlecut.neighbors.metric import Metric
from saddlecut.neighbors.pairwise import SparseManhattanIndex
from saddlecut.persistence import invariants
from saddlecut.persistence.fields import (
    Array,
    Choice,
    Field,
    Float,
    Integer,
    Nested,
    Record,
    SparseArray,
)

ANY_FLOAT = "float32 | float64"
COORDINATE_BOUNDS = (-1e30, 1e30)
METRIC = Choice({metric.value: metric for metric in Metric})
POINT_ORDER = Array("int32", "n_points", index="n_points", onto=True)

_INDEX: dict[str, Field] = {"metric": METRIC, "order": POINT_ORDER}
_POINTS = Array(ANY_FLOAT, "n_points, n_coordinates", COORDINATE_BOUNDS)

KD_TREE = Record(
    "kd_tree",
    KDTree,
    check=invariants.check_kd_tree,
    columns=Array("float64", "n_coordinates, _"),
    node_ranges=Array("int64", "2 * n_kd_leaves, 2", index="n_points + 1"),
    node_bounds=Array("float64", "2 * n_kd_leaves, 2, n_coordinates"),
)
KD_TREE_INDEX = Record("kd_tree_index", KDTreeIndex, _INDEX, tree=Nested(KD_TREE))
BRUTE_FORCE_INDEX = Record("brute_force_index", BruteForceIndex, _INDEX, points=_POINTS)
UPPER_LISTS = Record(
    "upper_lists",
    InvertedLists,
    check=invariants.check_inverted_lists,
    centers=Nested(BRUTE_FORCE_INDEX, {"n_points": "n_upper_cells"}),
    cell_ranges=Array("int64", "n_upper_cells, 2", index="n_points + 1"),
    n_probes=Integer(1),
    recall=Float(),
)
CENTER_INDEX = Record("center_index", IVFIndex, _INDEX, points=_POINTS, inverted_lists=Nested(UPPER_LISTS))
INVERTED_LISTS = Record(
    "inverted_lists",
    InvertedLists,
    check=invariants.check_inverted_lists,
    centers=Nested((BRUTE_FORCE_INDEX, CENTER_INDEX), {"n_points": "n_cells"}),
    cell_ranges=Array("int64", "n_cells, 2", index="n_points + 1"),
    n_probes=Integer(1),
    recall=Float(),
)
IVF_INDEX = Record("ivf_index", IVFIndex, _INDEX, points=_POINTS, inverted_lists=Nested(INVERTED_LISTS))
DENSE_INDEXES = (KD_TREE_INDEX, BRUTE_FORCE_INDEX, IVF_INDEX)
SPARSE_MANHATTAN_INDEX = Record(
    "sparse_manhattan_index",
    SparseManhattanIndex,
    rows=SparseArray(ANY_FLOAT, "n_points, n_coordinates", COORDINATE_BOUNDS),
    order=POINT_ORDER,
)
