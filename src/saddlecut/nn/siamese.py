"""The Siamese stage: an embedding in which positive pairs are close and negative pairs are a margin apart."""

import numpy as np
import torch
from torch import Tensor

from saddlecut.nn.config import TrainingConfig
from saddlecut.nn.network import NetworkWeights, initialize_network
from saddlecut.nn.pairs import Pairs
from saddlecut.nn.trainer import Trainer
from saddlecut.utils.arrays import Floats

_MARGIN = 1.0


def compute_contrastive_loss(distances: Tensor, n_positive: int) -> Tensor:
    """Return the mean of d² over the first `n_positive` pairs and of max(margin − d, 0)² over the others."""
    return torch.cat([distances[:n_positive], (_MARGIN - distances[n_positive:]).relu()]).square().mean()


def train_siamese_network(trainer: Trainer, points: Floats, pairs: Pairs, config: TrainingConfig) -> NetworkWeights:
    """Train a network on `pairs`, which must have at least one positive and one negative pair."""
    inputs = trainer.to_tensor(points)
    network = initialize_network(config.architecture, inputs, trainer.rng)

    def compute_batch_loss() -> Tensor:
        positive = pairs.positive[trainer.rng.integers(len(pairs.positive), size=config.batch_size)]
        negative = pairs.negative[trainer.rng.integers(len(pairs.negative), size=config.batch_size)]
        # Both ends form one batch, so that batch normalization uses the same statistics for both.
        batch = trainer.to_tensor(np.concatenate([positive, negative]).T.ravel())
        sources, targets = network(inputs[batch]).chunk(2)
        return compute_contrastive_loss(torch.linalg.vector_norm(sources - targets, dim=1), config.batch_size)

    trainer.minimize_loss("siamese", network, compute_batch_loss, config)
    return network.export_weights()
