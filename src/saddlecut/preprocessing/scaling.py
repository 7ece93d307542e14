"""Rescale points or distances so that their typical size is about 1."""

import numpy as np

from saddlecut.utils.arrays import Floats

# Rescaled values are clipped to this magnitude, beyond which a squared distance could overflow a float32.
MAX_MAGNITUDE = 1e15


def compute_scale(lengths: Floats) -> float:
    """Return a power of two near the median positive length. Division by it is exact, so it preserves ties."""
    lengths = lengths[lengths > 0]
    if not len(lengths):
        return 1.0
    _, exponent = np.frexp(np.quantile(lengths, 0.5, method="lower"))
    return float(np.ldexp(0.5, exponent))


def normalize_rows(points: Floats) -> Floats:
    """Return `points` scaled to unit length. A row of zeros is unchanged."""
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), np.finfo(np.float32).tiny)
