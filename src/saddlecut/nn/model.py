"""A trained SpectralNet: the networks that map rows to outputs, and the assignment of outputs to clusters."""

from typing import NamedTuple

import numpy as np

from saddlecut.nn.assignment import ClusterAssignment
from saddlecut.nn.network import NetworkWeights
from saddlecut.preprocessing.transform import FeatureTransform
from saddlecut.utils.arrays import Floats, Matrix

_VALUES_PER_BLOCK = 1 << 22


class InferenceStage(NamedTuple):
    """A trained network, and the transform from rows to its inputs."""

    feature_transform: FeatureTransform
    network: NetworkWeights

    def compute_outputs(self, X: Matrix) -> Floats:
        """Return the network's outputs for validated rows, which are converted to float64 one block at a time."""
        n_rows = X.shape[0]
        values_per_row = max(X.size // n_rows, self.network.architecture.n_inputs)
        block_size = max(_VALUES_PER_BLOCK // values_per_row, 1)
        outputs = []
        for start in range(0, n_rows, block_size):
            rows = X[start : start + block_size].astype(np.float64)
            points = self.feature_transform.transform(rows, np.arange(rows.shape[0]))
            outputs.append(self.network.compute_outputs(points))
        return np.concatenate(outputs)


class SpectralNetModel(NamedTuple):
    """The optional encoder, the spectral network and the cluster assignment."""

    stages: list[InferenceStage]
    assignment: ClusterAssignment

    def compute_outputs(self, X: Matrix) -> Floats:
        """Return the input of the orthonormalization layer, of shape (n_rows, n_clusters)."""
        for stage in self.stages:
            X = stage.compute_outputs(X)
        return X
