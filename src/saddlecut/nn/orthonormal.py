"""SpectralNet's last layer, which orthonormalizes the outputs over a batch."""

import torch
from torch import Tensor

# The fraction of the Gram matrix's trace that is added to its diagonal. It is far above float64's rounding error, so
# the Cholesky factorization succeeds for any number of outputs, even linearly dependent ones.
_RIDGE = 1e-12


def compute_orthonormalization(outputs: Tensor, sample_weights: Tensor | None = None) -> Tensor:
    """Return the float64 matrix A for which Y = outputs · A satisfies YᵀY = m·I over the m rows.

    With `sample_weights`, which sum to 1, Yᵀ diag(sample_weights) Y = I. Gradients flow through A to `outputs`.
    """
    outputs = outputs.double()
    weighted_outputs = outputs / len(outputs) if sample_weights is None else outputs * sample_weights[:, None]
    gram = outputs.T @ weighted_outputs
    identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
    ridge = _RIDGE * gram.trace().detach() + 1e-300
    # Non-finite outputs give a non-finite result, which the training loop reports.
    factor = torch.linalg.cholesky_ex(gram + ridge * identity, upper=True).L
    return torch.linalg.solve_triangular(factor, identity, upper=True)
