"""SaddleCut's hyperparameters, which are continuous functions of the intrinsic dimension of the data."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

import numpy as np

from saddlecut.graph.affinity import AffinityParams
from saddlecut.graph.neighbor_graph import GraphParams
from saddlecut.hierarchy.agglomeration_state import LinkageParams
from saddlecut.hierarchy.cluster_hierarchy import HierarchyParams
from saddlecut.refinement.partition import RefinementParams
from saddlecut.selection.gaps import MAX_SMALL_INPUT_POINTS
from saddlecut.selection.level_scores import LevelScoreParams
from saddlecut.selection.level_signals import SignalWeights
from saddlecut.selection.tree_levels import SelectionParams

# A table gives each value at these dimensions. It is linear in the log of the dimension between them, then constant.
DIMENSIONS = (1.0, 2.0, 6.3)
HyperparameterTable: TypeAlias = Mapping[str, tuple[float, float, float]]

# fmt: off
HYPERPARAMETER_TABLE: HyperparameterTable = MappingProxyType({
    "n_neighbors":                  (30,    15,    24),
    "n_bandwidth_neighbors":        (30,    8,     8),
    "n_density_neighbors":          (30,    15,    18),
    "tail_weight":                  (1.5,   1.5,   0.0),
    "log_non_mutual_weight":        (-3.4,  -3.4,  -2.0),
    "density_ratio_exponent":       (3.0,   3.0,   1.5),
    "shared_neighbor_exponent":     (0.0,   0.0,   2.0),

    "max_log_density_step":         (0.1,   0.1,   0.1),
    "density_exponent":             (2.5,   2.5,   -0.5),
    "linkage_size_exponent":        (0.5,   0.5,   1.3),
    "log_weak_link_bias":           (1.9,   1.9,   -6.0),
    "size_product_exponent":        (0.0,   0.0,   0.4),

    "level_size_exponent":          (1.0,   0.73,  0.73),
    "size_penalty":                 (0.0,   0.13,  0.13),
    "log_cloud_cut":                (-2.5,  -1.85, -1.45),
    "conductance_weight":           (1.0,   1.0,   0.46),
    "silhouette_weight":            (0.0,   0.0,   1.34),
    "direction_silhouette_weight":  (0.0,   0.0,   0.79),
    "balance_weight":               (0.0,   0.0,   3.73),
    "likelihood_weight":            (0.0,   0.0,   0.04),

    "balance_exponent":             (0.0,   0.0,   0.6),
})
# fmt: on

_N_PARENT_CANDIDATES = 2
_MIN_POINTS = 6
_POINTS_PER_MIN_POINT = 8
_MIN_CONSENSUS_DIMENSION = 2.3


class Hyperparameters(NamedTuple):
    """The hyperparameters of each stage for one input; `docs/method.md` explains them."""

    graph: GraphParams
    hierarchy: HierarchyParams
    selection: SelectionParams
    refinement: RefinementParams

    @classmethod
    def from_dimension(
        cls,
        dimension: float,
        n_points: int,
        max_neighbors: float = np.inf,
        table: HyperparameterTable = HYPERPARAMETER_TABLE,
    ) -> "Hyperparameters":
        """Interpolate `table` at `dimension`, and shrink the neighborhoods if `n_points` is small."""
        log_dimension = np.log(dimension)
        log_dimensions = np.log(DIMENSIONS)
        values = {name: float(np.interp(log_dimension, log_dimensions, row)) for name, row in table.items()}

        max_neighborhood = max(min(n_points // 3, int(1.5 * n_points**0.5)), 2)
        n_neighbors = int(min(round(values["n_neighbors"]), max_neighborhood, max_neighbors))
        shrinkage = min(max_neighborhood / values["n_neighbors"], 1)
        graph = GraphParams(
            dimension=dimension,
            n_neighbors=n_neighbors,
            n_bandwidth_neighbors=min(max(round(values["n_bandwidth_neighbors"] * shrinkage), 2), n_neighbors),
            n_density_neighbors=min(round(values["n_density_neighbors"]), n_neighbors),
            affinity=AffinityParams(
                tail_weight=values["tail_weight"],
                non_mutual_weight=np.exp(values["log_non_mutual_weight"]),
                density_ratio_exponent=values["density_ratio_exponent"],
                shared_neighbor_exponent=values["shared_neighbor_exponent"],
            ),
        )
        hierarchy = HierarchyParams(
            n_parent_candidates=_N_PARENT_CANDIDATES if n_points > MAX_SMALL_INPUT_POINTS else 0,
            max_log_density_step=values["max_log_density_step"],
            density_exponent=values["density_exponent"],
            min_points=int(np.clip(n_points // _POINTS_PER_MIN_POINT, 1, _MIN_POINTS)),
            linkage=LinkageParams(
                size_exponent=values["linkage_size_exponent"],
                weak_link_bias=np.exp(values["log_weak_link_bias"]),
                size_product_exponent=values["size_product_exponent"],
            ),
        )
        selection = SelectionParams(
            level_score=LevelScoreParams(values["level_size_exponent"], values["size_penalty"]),
            signal_weights=SignalWeights._make(values[f"{name}_weight"] for name in SignalWeights._fields),
            overlap_signal_weights=SignalWeights._make(table[f"{name}_weight"][-1] for name in SignalWeights._fields),
            cloud_cut=np.exp(values["log_cloud_cut"]),
        )
        refinement = RefinementParams(values["balance_exponent"], uses_consensus=dimension >= _MIN_CONSENSUS_DIMENSION)
        return cls(graph, hierarchy, selection, refinement)
