"""Training batches from random walks in a neighbor graph, stratified so that every cluster is represented."""

import numpy as np

from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.threads import map_blocks

# The bandwidth of the Siamese kernel, as a multiple of the median edge length.
_RELATIVE_BANDWIDTH = 1.5
# Kernel values are at least exp(-_MAX_EXPONENT), so that every point keeps a non-zero transition weight.
_MAX_EXPONENT = 20.0


def compute_edge_kernel(embedding: Floats, indices: Ints) -> Floats:
    """Return a Gaussian kernel of the distance in `embedding` from each point to its neighbors `indices`."""
    squared_distances = np.empty(indices.shape, np.float32)

    def compute_block(start: int, stop: int) -> None:
        differences = embedding[indices[start:stop]] - embedding[start:stop, None]
        squared_distances[start:stop] = np.einsum("ijk,ijk->ij", differences, differences)

    map_blocks(compute_block, len(indices), size=1024)
    denominator = max(2 * _RELATIVE_BANDWIDTH**2 * float(np.median(squared_distances)), 1e-30)
    return np.exp(-np.minimum(squared_distances, _MAX_EXPONENT * denominator) / denominator)


class RandomWalkSampler:
    """Samples points, and random walks along the edges `indices` with probabilities proportional to `edge_weights`.

    Half of a batch is stratified over the clusters `labels`, numbered from 0, and half is uniform over the points.
    """

    def __init__(self, indices: Ints, edge_weights: Floats, labels: Ints, rng: np.random.Generator) -> None:
        self.labels = labels
        self._indices = indices
        self._edge_weights = edge_weights
        self._rng = rng
        self._cluster_sizes = np.bincount(labels)
        self._points_by_cluster = np.argsort(labels, kind="stable")
        self._cluster_offsets = np.cumsum(self._cluster_sizes) - self._cluster_sizes

    def sample_points(self, n_samples: int) -> tuple[Ints, Floats]:
        """Return point indices, and importance weights that sum to 1 and correct for the stratification."""
        n_points = len(self.labels)
        n_clusters = len(self._cluster_sizes)
        clusters = (self._rng.integers(n_clusters) + np.arange(n_samples // 2)) % n_clusters
        slots = self._cluster_offsets[clusters] + self._rng.integers(self._cluster_sizes[clusters])
        uniform_sample = self._rng.integers(n_points, size=n_samples - len(clusters))
        sample = np.r_[self._points_by_cluster[slots], uniform_sample]
        sample_weights = 1 / (1 / n_points + 1 / (n_clusters * self._cluster_sizes[self.labels[sample]]))
        return sample, sample_weights / sample_weights.sum()

    def sample_walk_ends(self, points: Ints, n_steps: int) -> Ints:
        """Return the end of a random walk of `n_steps` from each of `points`."""
        for _ in range(n_steps):
            cumulative_weights = self._edge_weights[points].cumsum(axis=1, dtype=np.float64)
            thresholds = self._rng.random((len(points), 1)) * cumulative_weights[:, -1:]
            points = self._indices[points, (cumulative_weights < thresholds).sum(axis=1)]
        return points

    def sample_landmarks(self, n_landmarks: int) -> Ints:
        """Return `n_landmarks` different point indices, including some from every cluster."""
        n_points = len(self.labels)
        shuffled = np.lexsort((self._rng.random(n_points), self.labels))
        rank_in_cluster = np.empty(n_points)
        rank_in_cluster[shuffled] = np.arange(n_points) - self._cluster_offsets[self.labels[shuffled]]
        smoothed_sizes = self._cluster_sizes + self._cluster_sizes.mean()
        return np.argsort(rank_in_cluster / smoothed_sizes[self.labels], kind="stable")[:n_landmarks]
