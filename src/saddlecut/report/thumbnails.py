"""Render rows as thumbnails when their columns are the pixels of a small square image."""

import base64
import io
import math

import numpy as np
import scipy.sparse as sp
from PIL import Image

from saddlecut.utils.arrays import Floats, Matrix

_SIDE_LENGTHS = range(8, 65)
_MAX_THUMBNAIL_SIDE = 32
_MAX_PIXEL_VALUE = 1e9
_DETECTION_ROW_COUNT = 1000
# Adjacent pixels differ less than distant ones; all pairs of columns of an embedding differ equally.
_MAX_ADJACENT_DIFFERENCE_RATIO = 0.85


class Thumbnails:
    """Renders the rows of `pixels`, of shape (n_rows, side²), in 16 shades of gray with the minimum as white."""

    def __init__(self, pixels: Floats, side: int) -> None:
        self._pixels = pixels
        self._side = side
        self._min_value = float(pixels.min())
        self._max_value = float(pixels.max())

    def encode_row(self, index: int) -> str:
        """Return row `index` as a PNG data URL."""
        pixels = self._pixels[index].reshape(self._side, self._side)
        intensity = (pixels - self._min_value) / (self._max_value - self._min_value)
        image = Image.fromarray((255 - 17 * np.round(15 * intensity)).astype(np.uint8))
        image.thumbnail((_MAX_THUMBNAIL_SIDE, _MAX_THUMBNAIL_SIDE))
        buffer = io.BytesIO()
        image.save(buffer, "png")
        return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def detect_thumbnails(matrix: Matrix) -> Thumbnails | None:
    """Return a renderer if the rows of `matrix` are square images that are smooth along both axes, else None."""
    side = math.isqrt(matrix.shape[1])
    if sp.issparse(matrix) or side not in _SIDE_LENGTHS or side**2 != matrix.shape[1]:
        return None
    if not np.abs(matrix).max() <= _MAX_PIXEL_VALUE:  # also true for NaN
        return None
    stride = max(len(matrix) // _DETECTION_ROW_COUNT, 1)
    images = matrix[::stride].astype(np.float64).reshape(-1, side, side)
    images -= images.mean(axis=0)
    horizontal = _compute_relative_difference(images[:, :, 1:], images[:, :, :-1])
    vertical = _compute_relative_difference(images[:, 1:], images[:, :-1])
    # In a time series or a spectrum, values half a line apart are closer than values a whole line apart.
    half_line = _compute_relative_difference(images[:, :, side // 2 :], images[:, :, : -(side // 2)])
    if max(horizontal, vertical) < _MAX_ADJACENT_DIFFERENCE_RATIO * min(half_line, 1):
        return Thumbnails(matrix, side)
    return None


def _compute_relative_difference(first: Floats, second: Floats) -> float:
    """Return the mean squared difference, scaled to 1 for uncorrelated arrays of mean 0."""
    return float(np.mean((first - second) ** 2) / (np.mean(first**2 + second**2) or 1))
