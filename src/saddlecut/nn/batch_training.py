"""The spectral stage of Shaham et al.: random initialization, and a separate neighbor graph for each random batch."""

import torch
from torch import Tensor

from saddlecut.nn.config import TrainingConfig
from saddlecut.nn.network import NetworkWeights, initialize_network
from saddlecut.nn.orthonormal import compute_orthonormalization
from saddlecut.nn.trainer import Trainer
from saddlecut.utils.arrays import Floats

_N_BATCH_NEIGHBORS = 5
_BANDWIDTH_NEIGHBOR_RANK = 2


def compute_batch_affinities(embedding: Tensor) -> Tensor:
    """Return the symmetric Gaussian affinities of each point to its nearest neighbors in the batch, with a sum of 1.

    The bandwidth is the median distance to the second neighbor.
    """
    distances = torch.cdist(embedding, embedding).fill_diagonal_(torch.inf)
    neighbor_distances, neighbors = distances.topk(min(_N_BATCH_NEIGHBORS, len(embedding) - 1), largest=False)
    bandwidth = neighbor_distances[:, :_BANDWIDTH_NEIGHBOR_RANK][:, -1].median().clamp(min=1e-100)
    kernel_values = torch.exp(-0.5 * (neighbor_distances / bandwidth).square())
    affinities = torch.zeros_like(distances).scatter_(1, neighbors, kernel_values)
    return (affinities + affinities.T) / (2 * affinities.sum())


def compute_spectral_loss(outputs: Tensor, affinities: Tensor) -> Tensor:
    """Return Σ Wᵢⱼ ‖yᵢ − yⱼ‖² divided by twice the number of outputs, through the Laplacian of the symmetric W."""
    laplacian_product = affinities.sum(dim=1, keepdim=True) * outputs - affinities @ outputs
    return (outputs * laplacian_product).sum() / outputs.shape[1]


def train_on_batches(
    trainer: Trainer, points: Floats, embedding: Floats, config: TrainingConfig, *, alternate_batches: bool
) -> NetworkWeights:
    """Train a network on two or more points, with affinities from their distances in `embedding`.

    With `alternate_batches`, as published, one batch sets the orthonormalization layer and another gives the gradient.
    Otherwise the gradient flows through the orthonormalization of its own batch.
    """
    inputs = trainer.to_tensor(points)
    embedding_tensor = trainer.to_tensor(embedding)
    network = initialize_network(config.architecture, inputs, trainer.rng)

    def sample_batch() -> Tensor:
        return trainer.to_tensor(trainer.rng.choice(len(inputs), min(config.batch_size, len(inputs)), replace=False))

    def compute_batch_loss() -> Tensor:
        if alternate_batches:
            # This gradient shrinks the outputs unevenly. A separate layer would become ill-conditioned as that
            # accumulates. Folded into the network, it corrects only one step.
            with torch.no_grad():
                network.fold_output_matrix(compute_orthonormalization(network(inputs[sample_batch()])))
        batch = sample_batch()
        outputs = network(inputs[batch]).double()
        if not alternate_batches:
            outputs = outputs @ compute_orthonormalization(outputs)
        return compute_spectral_loss(outputs, compute_batch_affinities(embedding_tensor[batch].double()))

    trainer.minimize_loss("spectral", network, compute_batch_loss, config)
    return network.export_weights()
