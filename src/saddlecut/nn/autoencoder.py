"""The code space of Shaham et al.: the bottleneck layer of an autoencoder."""

from torch import Tensor, nn

from saddlecut.nn.config import Architecture, TrainingConfig
from saddlecut.nn.network import NetworkWeights, initialize_network
from saddlecut.nn.trainer import Trainer
from saddlecut.utils.arrays import Floats


def train_encoder(trainer: Trainer, points: Floats, config: TrainingConfig) -> NetworkWeights:
    """Train an autoencoder on `points`, and return the encoder."""
    inputs = trainer.to_tensor(points)
    architecture = config.architecture
    encoder = initialize_network(architecture, inputs, trainer.rng)
    mirrored = Architecture(architecture.n_outputs, architecture.hidden[::-1], architecture.n_inputs)
    decoder = initialize_network(mirrored, inputs.new_zeros(1, architecture.n_outputs), trainer.rng)

    def compute_batch_loss() -> Tensor:
        batch = inputs[trainer.to_tensor(trainer.rng.integers(len(inputs), size=config.batch_size))]
        return nn.functional.mse_loss(decoder(encoder(batch)), encoder.standardize_inputs(batch))

    trainer.minimize_loss("autoencoder", nn.ModuleList([encoder, decoder]), compute_batch_loss, config)
    return encoder.export_weights()
