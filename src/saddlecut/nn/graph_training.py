"""The default spectral stage: a warm start, then training on short random walks in the graph of all points."""

import numpy as np
import torch
from torch import Tensor, nn

from saddlecut.nn.config import TrainingConfig
from saddlecut.nn.network import NetworkWeights, initialize_network
from saddlecut.nn.orthonormal import compute_orthonormalization
from saddlecut.nn.random_walk import RandomWalkSampler
from saddlecut.nn.trainer import Trainer
from saddlecut.utils.arrays import Floats

# Label smoothing keeps the softmax from saturating, which would leave the spectral loss without a gradient.
_LABEL_SMOOTHING = 0.01
# The number of steps between the ends of a pair. Too few single edges cross a boundary to move it.
_WALK_LENGTH = 4
# At 1, boundaries stay near their initial position. At 0, they blur into smooth gradients.
_SOFTNESS_WEIGHT = 0.3


def compute_pair_loss(memberships: Tensor, pair_weights: Tensor) -> Tensor:
    """Return the loss per output of m pairs. `memberships` has the m sources, followed by the m targets.

    The loss is ½ Σ weightᵢ ‖yᵢ − yⱼ‖² of the orthonormalized memberships, plus a penalty on soft memberships. Without
    the penalty, a smooth gradient along one elongated cluster costs less than a boundary between two. For hard
    memberships the penalty is 0 and the loss is the normalized cut. For an empty cluster the penalty is very large.
    """
    memberships = memberships.double()
    sample_weights = pair_weights.repeat(2) / 2
    sources, targets = (memberships @ compute_orthonormalization(memberships, sample_weights)).chunk(2)
    spectral_loss = pair_weights @ (sources - targets).square().mean(dim=1) / 2
    softness_penalty = torch.log((sample_weights @ memberships) / (sample_weights @ memberships.square())).mean()
    return spectral_loss + _SOFTNESS_WEIGHT * softness_penalty


def train_on_graph(
    trainer: Trainer,
    points: Floats,
    sampler: RandomWalkSampler,
    dimension: float,
    warm_start_config: TrainingConfig,
    config: TrainingConfig,
) -> NetworkWeights:
    """Train a network to predict `sampler.labels`, then minimize the spectral loss to move the boundaries."""
    inputs = trainer.to_tensor(points)
    initial_labels = trainer.to_tensor(sampler.labels.astype(np.int64))
    network = initialize_network(config.architecture, inputs, trainer.rng)
    landmarks = trainer.to_tensor(sampler.sample_landmarks(config.architecture.n_landmarks))
    network.set_landmarks(inputs[landmarks], dimension)

    def compute_warm_start_loss() -> Tensor:
        indices, _ = sampler.sample_points(warm_start_config.batch_size)
        batch = trainer.to_tensor(indices)
        logits = network.compute_logits(inputs[batch])
        return nn.functional.cross_entropy(logits, initial_labels[batch], label_smoothing=_LABEL_SMOOTHING)

    def compute_batch_loss() -> Tensor:
        sources, pair_weights = sampler.sample_points(config.batch_size)
        targets = sampler.sample_walk_ends(sources, _WALK_LENGTH)
        batch = trainer.to_tensor(np.r_[sources, targets])
        return compute_pair_loss(network(inputs[batch]), trainer.to_tensor(pair_weights))

    trainer.minimize_loss("warm_start", network, compute_warm_start_loss, warm_start_config)
    trainer.minimize_loss("spectral", network, compute_batch_loss, config)
    return network.export_weights()
