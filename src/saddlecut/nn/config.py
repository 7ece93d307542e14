"""Each stage's architecture and training hyperparameters, derived from the shape of the data."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

TRAINING_MODES = ("graph", "batch", "published")
_PUBLISHED_WIDTH = 50
_PUBLISHED_BATCH_SIZE = 128
_MAX_EVALUATIONS = 40


class Architecture(NamedTuple):
    """The layers of a network."""

    n_inputs: int
    hidden: tuple[int, ...]  # the width of each hidden layer
    n_outputs: int
    published: bool = False  # softplus and batch normalization instead of ReLU
    n_landmarks: int = 0
    softmax: bool = False


@dataclass(frozen=True)
class TrainingConfig:
    """A network's architecture and training hyperparameters."""

    architecture: Architecture
    batch_size: int
    learning_rate: float
    eval_interval: int  # steps between evaluations of the mean loss
    max_steps: int
    min_delta: float  # a smaller decrease of the mean loss counts as no improvement


@dataclass(frozen=True)
class TrainingConfigFactory:
    """Makes each stage's `TrainingConfig`. The last three fields override the derived values unless they are None."""

    training_mode: str
    n_clusters: int
    hidden: tuple[int, ...] | None = None
    learning_rate: float | None = None
    max_steps: int | None = None

    @property
    def uses_published_network(self) -> bool:
        return self.training_mode != "graph"

    def make_autoencoder_config(self, n_points: int, n_features: int) -> TrainingConfig:
        """Configure the encoder, which the decoder mirrors."""
        width = _round_to_power_of_two(n_features / 2, 64, 512)
        code_size = min(int(np.clip(self.n_clusters, 10, 32)), n_features)
        architecture = Architecture(n_features, (width, width // 2), code_size)
        return self._make_config(architecture, n_points, batch_size=128, learning_rate=0.003, min_delta=0.002)

    def make_siamese_config(self, n_points: int, n_features: int) -> TrainingConfig:
        """Configure the Siamese network. A batch has `batch_size` positive pairs and as many negative ones."""
        if self.uses_published_network:
            architecture = self._make_published_architecture(n_features, _PUBLISHED_WIDTH)
            batch_size = _PUBLISHED_BATCH_SIZE // 2
            return self._make_config(architecture, n_points, batch_size, learning_rate=0.003, min_delta=0.002)
        width = _round_to_power_of_two(2 * n_features, 64, 256)
        architecture = Architecture(n_features, self.hidden or (width, width), 32)
        return self._make_config(architecture, n_points, batch_size=128, learning_rate=0.003, min_delta=0.005)

    def make_spectral_config(self, n_points: int, n_features: int) -> TrainingConfig:
        """Configure the spectral network. A batch has at least four points per cluster."""
        n_clusters = self.n_clusters
        if self.uses_published_network:
            architecture = self._make_published_architecture(n_features, n_clusters)
            batch_size = max(_PUBLISHED_BATCH_SIZE, 4 * n_clusters)
            learning_rate = 0.001 if self.training_mode == "published" else 0.005
            return self._make_config(architecture, n_points, batch_size, learning_rate, min_delta=0.0)
        width = max(_round_to_power_of_two(min(4 * n_features, n_points / 16), 64, 256), n_clusters)
        hidden = self.hidden or (width, width)
        n_landmarks = min(max(_round_to_power_of_two(4 * n_points**0.5, 128, 512), 4 * n_clusters), n_points)
        architecture = Architecture(n_features, hidden, n_clusters, n_landmarks=n_landmarks, softmax=True)
        batch_size = max(256, 4 * n_clusters)
        return self._make_config(architecture, n_points, batch_size, learning_rate=0.5 / max(hidden), min_delta=0.001)

    def make_warm_start_config(self, spectral_config: TrainingConfig) -> TrainingConfig:
        """Configure the spectral network's supervised warm start, which tolerates a higher learning rate."""
        return replace(
            spectral_config,
            batch_size=2 * spectral_config.batch_size,
            learning_rate=self.learning_rate or 2 * spectral_config.learning_rate,
            min_delta=0.01,
        )

    def _make_published_architecture(self, n_features: int, n_outputs: int) -> Architecture:
        # k orthonormal outputs need hidden layers of at least k units.
        width = max(_PUBLISHED_WIDTH, 2 * self.n_clusters)
        return Architecture(n_features, self.hidden or (width, width, width), n_outputs, published=True)

    def _make_config(
        self, architecture: Architecture, n_points: int, batch_size: int, learning_rate: float, min_delta: float
    ) -> TrainingConfig:
        min_interval = 100 if self.uses_published_network else 30
        eval_interval = int(np.clip(n_points // batch_size, min_interval, 400))
        return TrainingConfig(
            architecture=architecture,
            batch_size=batch_size,
            learning_rate=self.learning_rate or learning_rate,
            eval_interval=eval_interval,
            max_steps=self.max_steps or _MAX_EVALUATIONS * eval_interval,
            min_delta=min_delta,
        )


def _round_to_power_of_two(value: float, min_value: int, max_value: int) -> int:
    return int(2 ** np.round(np.log2(np.clip(value, min_value, max_value))))
