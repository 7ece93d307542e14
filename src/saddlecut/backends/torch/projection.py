"""The projection of dense rows on a device."""

import numpy as np
import torch

from saddlecut.backends.torch.memory import upload_array
from saddlecut.neighbors.metric import Metric
from saddlecut.preprocessing.deduplication import get_float_dtype
from saddlecut.preprocessing.scaling import MAX_MAGNITUDE
from saddlecut.preprocessing.transform import FeatureTransform
from saddlecut.utils.arrays import Floats


class Projector:
    """Applies a `FeatureTransform` to blocks of rows in float64, which neither TF32 nor autocast affects."""

    def __init__(self, transform: FeatureTransform, device: torch.device) -> None:
        self.metric = transform.metric
        self.center = upload_array(np.asarray(transform.center, np.float64), device)
        # A tensor, since CUDA divides by a Python scalar through its reciprocal, which may overflow.
        self.scale = upload_array(np.array([transform.scale], np.float64), device)
        self.components = upload_array(np.asarray(transform.components, np.float64), device)

    def project_to_host(self, block: Floats) -> Floats:
        """Return the points of `block` as a NumPy array. Overwrites `block` if the device is the CPU."""
        return self.project_on_device(block).cpu().numpy()

    def project_on_device(self, block: Floats) -> torch.Tensor:
        """Return the points of `block` on the device."""
        # Another thread may have another current GPU, so the device and its index are taken from a tensor.
        rows = upload_array(np.asarray(block, get_float_dtype(block)), self.components.device).double()
        if self.metric is Metric.COSINE:
            for order in (torch.inf, 2):  # the maximum norm first, so that squares neither overflow nor underflow
                norms = torch.linalg.vector_norm(rows, order, dim=1, keepdim=True)
                rows /= norms.masked_fill_(norms == 0, 1)
        return rows.sub_(self.center).div_(self.scale).clamp_(-MAX_MAGNITUDE, MAX_MAGNITUDE) @ self.components
