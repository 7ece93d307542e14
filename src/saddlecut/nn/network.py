"""The multilayer perceptron that every stage uses, and its trained weights as NumPy arrays."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from saddlecut.nn.config import Architecture
from saddlecut.nn.threads import limit_torch_threads
from saddlecut.utils.arrays import Floats
from saddlecut.utils.threads import map_blocks

_INFERENCE_BATCH_SIZE = 1024
_STANDARDIZATION_SAMPLE_SIZE = 4096
# Standardized inputs grow logarithmically beyond about this value, so that no outlier dominates a batch.
_LINEAR_INPUT_RANGE = 4.0
# Logits are clamped to this far below their maximum. Smaller terms become subnormal, which slows a CPU 100-fold.
_MAX_LOGIT_RANGE = 25.0


class Dense(nn.Module):
    """A linear layer that, unlike `nn.Linear`, does not use the global random generator."""

    def __init__(self, n_inputs: int, n_outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(n_outputs, n_inputs))
        self.bias = nn.Parameter(torch.zeros(n_outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        return nn.functional.linear(inputs.to(self.weight.dtype), self.weight, self.bias)


class LandmarkLayer(nn.Module):
    """A linear layer on a point's normalized inverse distances to fixed landmarks, raised to `exponent`.

    A network on coordinates alone needs thousands of steps to fit a thin curve. With this layer it needs dozens.
    """

    points: Tensor
    exponent: Tensor

    def __init__(self, n_landmarks: int, n_features: int, n_outputs: int) -> None:
        super().__init__()
        self.register_buffer("points", torch.zeros(n_landmarks, n_features, dtype=torch.float64))
        self.register_buffer("exponent", torch.zeros(()))
        self.linear = Dense(n_landmarks, n_outputs)

    def forward(self, points: Tensor) -> Tensor:
        # A matrix product would lose the distances within a compact cluster far from the origin.
        distances = torch.cdist(points, self.points, compute_mode="donot_use_mm_for_euclid_dist")
        logits = distances.to(self.exponent.dtype).clamp_(min=1e-30).log_().mul_(-self.exponent)
        return self.linear(_apply_clamped_softmax(logits))


class Network(nn.Module):
    """Maps float64 points to outputs. `initialize_network` returns one that is ready for training."""

    center: Tensor
    scale: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        n_inputs = architecture.n_inputs
        first_width = architecture.hidden[0]
        # Model files store the arrays in the order of these definitions.
        self.register_buffer("center", torch.zeros(n_inputs, dtype=torch.float64))
        self.register_buffer("scale", torch.ones((), dtype=torch.float64))
        self.input_layer = Dense(n_inputs, first_width)
        n_landmarks = architecture.n_landmarks
        self.landmark_layer = LandmarkLayer(n_landmarks, n_inputs, first_width) if n_landmarks else None
        self.layers = nn.Sequential()
        for width, next_width in pairwise((*architecture.hidden, architecture.n_outputs)):
            if architecture.published:
                self.layers.append(nn.Softplus())
                self.layers.append(nn.BatchNorm1d(width))
            else:
                self.layers.append(nn.ReLU())
            self.layers.append(Dense(width, next_width))

    def set_landmarks(self, points: Tensor, dimension: float) -> None:
        """Set the landmarks. Distances concentrate in high dimensions, so the exponent grows with `dimension`."""
        assert self.landmark_layer is not None
        self.landmark_layer.points.copy_(points)
        self.landmark_layer.exponent.fill_(float(np.clip(2 * dimension, 5, 24)))
        # The layer's inputs sum to 1, so its weights must not shrink with the number of landmarks.
        self.landmark_layer.linear.weight.data *= 0.5 * len(points) ** 0.5

    def fold_output_matrix(self, matrix: Tensor) -> None:
        """Change the output layer so that the outputs are multiplied by `matrix`."""
        output_layer = self.layers[-1]
        assert isinstance(output_layer, Dense)
        output_layer.weight.data.copy_(matrix.T @ output_layer.weight.data.double())
        output_layer.bias.data.copy_(output_layer.bias.data.double() @ matrix)

    def standardize_inputs(self, points: Tensor) -> Tensor:
        """Return the input of the first layer."""
        scaled = (points - self.center) / (_LINEAR_INPUT_RANGE * self.scale)
        return _LINEAR_INPUT_RANGE * torch.asinh(scaled.to(self.input_layer.weight.dtype))

    def compute_logits(self, points: Tensor) -> Tensor:
        """Return the outputs before any softmax."""
        activations = self.input_layer(self.standardize_inputs(points))
        if self.landmark_layer is not None:
            activations = activations + self.landmark_layer(points.double())
        return self.layers(activations)

    def forward(self, points: Tensor) -> Tensor:
        logits = self.compute_logits(points)
        return _apply_clamped_softmax(logits) if self.architecture.softmax else logits

    def export_weights(self) -> "NetworkWeights":
        """Return a copy of the current weights."""
        return NetworkWeights(self.architecture, [tensor.cpu().numpy().copy() for tensor in self.state_dict().values()])


class NetworkWeights(NamedTuple):
    """A trained network. It runs on the CPU in float64, so that rounding cannot make a label depend on the batch."""

    architecture: Architecture
    arrays: list[Floats]  # the values of `Network.state_dict`, in order

    def compute_outputs(self, points: Floats) -> Floats:
        """Return the outputs, of shape (len(points), n_outputs)."""
        network = Network(self.architecture).double().eval().requires_grad_(False)
        names = network.state_dict()
        network.load_state_dict({name: torch.tensor(array) for name, array in zip(names, self.arrays, strict=True)})
        outputs = np.empty((len(points), self.architecture.n_outputs))

        def compute_block(start: int, stop: int) -> None:
            outputs[start:stop] = network(torch.tensor(points[start:stop], dtype=torch.float64)).numpy()

        with limit_torch_threads(1):
            map_blocks(compute_block, len(points), size=_INFERENCE_BATCH_SIZE)
        return outputs


def initialize_network(architecture: Architecture, points: Tensor, rng: np.random.Generator) -> Network:
    """Return a network with random weights, on the device of `points` and with its standardization fitted to them."""
    network = Network(architecture)
    # Softplus is nearly linear over a narrow range, and the outputs must be linearly independent from the start.
    gain = 3.0 if architecture.published else 1.0
    for layer in network.modules():
        if isinstance(layer, Dense):
            bound = gain / layer.weight.shape[1] ** 0.5
            for parameter in (layer.weight, layer.bias):
                parameter.data.copy_(torch.from_numpy(rng.uniform(-bound, bound, parameter.shape)))
    sample = points[:: max(len(points) // _STANDARDIZATION_SAMPLE_SIZE, 1)].double().cpu()
    network.center = sample.median(dim=0).values
    # One scale for all columns preserves the distances from which the pairs and the graph were built.
    scale = (sample - network.center).square().mean(dim=1).sqrt().quantile(0.6)
    if scale > 0:
        network.scale = scale
    return network.to(points.device)


def make_constant_network(n_inputs: int) -> NetworkWeights:
    """Return a network whose single output is always 1, the first eigenvector of any graph."""
    return Network(Architecture(n_inputs, (1,), 1, softmax=True)).export_weights()


def list_array_shapes(architecture: Architecture) -> list[tuple[int, ...]]:
    """Return the shapes of `NetworkWeights.arrays`, without allocating them."""
    with torch.device("meta"):
        return [tuple(tensor.shape) for tensor in Network(architecture).state_dict().values()]


def _apply_clamped_softmax(logits: Tensor) -> Tensor:
    shifted = logits - logits.detach().amax(dim=1, keepdim=True)
    return shifted.clamp(min=-_MAX_LOGIT_RANGE).softmax(dim=1)
