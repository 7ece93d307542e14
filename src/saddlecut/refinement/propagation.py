"""Label propagation: each point adopts the weighted mean of its neighbors' memberships."""

from functools import singledispatch
from typing import NamedTuple

import numpy as np

from saddlecut.utils.arrays import Bools, EdgeArray, Floats, Ints
from saddlecut.utils.jit import kernel
from saddlecut.utils.threads import BLOCK_ROWS, map_blocks

# Few clusters meet at any point, and a fixed width keeps memory independent of the number of clusters.
MAX_MEMBERSHIPS = 4
_BLOCK_SIZE = 4 * BLOCK_ROWS


class Memberships(NamedTuple):
    """Each point's most probable clusters, best first. Unused slots hold cluster -1 and probability 0."""

    clusters: Ints  # (n_points, MAX_MEMBERSHIPS) int32
    probabilities: Floats  # (n_points, MAX_MEMBERSHIPS) float32; each row sums to 1

    @classmethod
    def from_labels(cls, labels: Ints) -> "Memberships":
        """Give each point its label with probability 1."""
        shape = (len(labels), MAX_MEMBERSHIPS)
        memberships = cls(np.empty(shape, np.int32), np.zeros(shape, np.float32))

        def fill_block(start: int, stop: int) -> None:
            memberships.clusters[start:stop] = -1
            memberships.clusters[start:stop, 0] = labels[start:stop]
            memberships.probabilities[start:stop, 0] = 1

        map_blocks(fill_block, len(labels), size=_BLOCK_SIZE)
        return memberships

    @property
    def labels(self) -> Ints:
        """A view of each point's most probable cluster."""
        return self.clusters[:, 0]

    def set_rows(self, rows: Ints | Bools, source: "Memberships") -> None:
        """Overwrite the memberships of `rows` with `source`."""
        self.clusters[rows] = source.clusters
        self.probabilities[rows] = source.probabilities

    def to_dense(self, n_clusters: int) -> Floats:
        """Return the probabilities with shape (n_points, n_clusters)."""
        dense = np.zeros((len(self.clusters), n_clusters))
        rows, slots = np.nonzero(self.clusters >= 0)
        dense[rows, self.clusters[rows, slots]] = self.probabilities[rows, slots]
        return dense


class MassConstraint(NamedTuple):
    """The mass that each cluster must keep during refinement."""

    point_masses: Floats  # (n_points,)
    min_masses: Floats  # (n_clusters,)

    @classmethod
    def from_labels(cls, labels: Ints, n_clusters: int, point_masses: Floats, min_mass: float) -> "MassConstraint":
        """Require `min_mass` of each cluster, or its mass in `labels` if that is lower."""
        return cls(point_masses, np.minimum(np.bincount(labels, point_masses, n_clusters), min_mass))

    def is_satisfied(self, labels: Ints) -> Bools:
        """Return whether each cluster has its minimum mass in `labels`."""
        return np.bincount(labels, self.point_masses, len(self.min_masses)) >= self.min_masses


def average_neighbor_memberships(
    indices: Ints, weights: Floats, memberships: Memberships, n_clusters: int, rows: Ints | None = None
) -> Memberships:
    """Return the weighted mean of the `memberships` of the neighbors `indices[rows]`. Without neighbors it is empty."""
    if rows is None:
        rows = np.arange(len(indices), dtype=np.int32)
    shape = (len(rows), MAX_MEMBERSHIPS)
    result = Memberships(np.empty(shape, np.int32), np.empty(shape, np.float32))
    map_blocks(_average_memberships, len(rows), rows, indices, weights, memberships, n_clusters, result, size=4096)
    return result


@singledispatch
def propagate_labels(
    indices: EdgeArray, weights: EdgeArray, memberships: Memberships, n_rounds: int, fixed_points: Ints | None = None
) -> None:
    """Replace `memberships` in place by the mean over the neighbors, `n_rounds` times, except at `fixed_points`.

    `memberships` may have further points without a list, which are fixed too.
    """
    n_points = len(indices)
    n_clusters = int(memberships.clusters.max()) + 1
    is_free = np.ones(n_points, np.bool_)
    if fixed_points is not None:
        is_free[fixed_points] = False
    # The cluster of each point that has only one, and -1 for the others.
    hard_labels = np.empty(len(memberships.clusters), np.int32)

    def fill_hard_labels(start: int, stop: int) -> None:
        clusters = memberships.clusters[start:stop]
        hard_labels[start:stop] = np.where(clusters[:, 1] < 0, clusters[:, 0], -1)

    def find_boundary_points(start: int, stop: int) -> Ints:
        points = np.empty(stop - start + 1, np.int32)
        count = _find_boundary_points(start, stop, indices, hard_labels, is_free, points)
        return points[:count].copy()

    map_blocks(fill_hard_labels, len(hard_labels), size=_BLOCK_SIZE)
    for _ in range(n_rounds):
        points = np.concatenate(map_blocks(find_boundary_points, n_points, size=_BLOCK_SIZE))
        if not len(points):
            break
        averages = average_neighbor_memberships(indices, weights, memberships, n_clusters, points)
        map_blocks(_update_memberships, len(points), points, averages, memberships, hard_labels)


def restore_small_clusters(memberships: Memberships, initial_labels: Ints, constraint: MassConstraint) -> None:
    """Give each cluster that violates `constraint` its points of `initial_labels` back, in place."""
    while not (is_satisfied := constraint.is_satisfied(memberships.labels)).all():
        is_restored = ~is_satisfied[initial_labels]
        if (memberships.labels[is_restored] == initial_labels[is_restored]).all():
            return
        memberships.set_rows(is_restored, Memberships.from_labels(initial_labels[is_restored]))


@kernel
def _find_boundary_points(start: int, stop: int, indices: Ints, hard_labels: Ints, is_free: Bools, points: Ints) -> int:
    """Fill `points` with the free points that averaging can change, and count them."""
    count = 0
    for i in range(start, stop):
        differences = np.int32(hard_labels[i] < 0)
        max_index = np.int32(-1)
        for slot in range(indices.shape[1]):
            j = indices[i, slot]
            differences |= hard_labels[np.uint32(i if j < 0 else j)] ^ hard_labels[i]
            max_index = max(max_index, j)
        points[count] = i
        count += (differences != 0) & (max_index >= 0) & is_free[i]
    return count


@kernel
def _update_memberships(
    start: int, stop: int, points: Ints, source: Memberships, target: Memberships, hard_labels: Ints
) -> None:
    for i in range(start, stop):
        for slot in range(MAX_MEMBERSHIPS):
            target.clusters[points[i], slot] = source.clusters[i, slot]
            target.probabilities[points[i], slot] = source.probabilities[i, slot]
        hard_labels[points[i]] = source.clusters[i, 0] if source.clusters[i, 1] < 0 else -1


@kernel
def _average_memberships(
    start: int,
    stop: int,
    rows: Ints,
    indices: Ints,
    weights: Floats,
    memberships: Memberships,
    n_clusters: int,
    result: Memberships,
) -> None:
    """Fill the entries start..stop of `result` with the averages for those of `rows`."""
    clusters, probabilities = memberships
    result_clusters, result_probabilities = result
    k = indices.shape[1]
    votes = np.zeros(n_clusters)
    candidates = np.empty(k * MAX_MEMBERSHIPS + 1, np.int32)
    for i in range(start, stop):
        for rank in range(MAX_MEMBERSHIPS):
            result_clusters[i, rank] = -1
            result_probabilities[i, rank] = 0
        count = 0
        row = rows[i]
        for slot in range(k):
            j = indices[row, slot]
            for rank in range(MAX_MEMBERSHIPS if j >= 0 else 0):
                cluster = clusters[j, rank]
                if cluster < 0:
                    break
                candidates[count] = cluster
                count += votes[cluster] == 0
                votes[cluster] += np.float64(weights[row, slot]) * probabilities[j, rank] + 1e-300
        total = 0.0
        for rank in range(min(count, MAX_MEMBERSHIPS)):  # a partial selection sort
            for other in range(rank + 1, count):
                if votes[candidates[other]] > votes[candidates[rank]]:
                    candidates[rank], candidates[other] = candidates[other], candidates[rank]
            total += votes[candidates[rank]]
        for rank in range(count):
            if rank < MAX_MEMBERSHIPS and votes[candidates[rank]] > 1e-6 * total:
                result_clusters[i, rank] = candidates[rank]
                result_probabilities[i, rank] = votes[candidates[rank]] / total
            votes[candidates[rank]] = 0
