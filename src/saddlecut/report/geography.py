"""Choose the range of longitudes to draw, so that the date line cuts no cluster."""

import numpy as np

from saddlecut.report.sampling import group_indices_by_label
from saddlecut.utils.arrays import Floats, Ints


def unwrap_longitudes(longitudes: Floats, labels: Ints) -> Floats:
    """Shift `longitudes`, in degrees, by multiples of 360 so that each cluster is contiguous.

    The map starts at 180°W unless a cluster crosses that meridian. Then it starts where it is narrowest.
    """
    longitudes = np.where(longitudes > 180, longitudes - 360, longitudes)
    groups = [members for members in group_indices_by_label(labels, labels.max() + 1) if len(members)]
    arcs = [_unwrap_at_largest_gap(longitudes[members]) for members in groups]
    if all(arc.max() <= 180 for arc in arcs):
        return longitudes
    medians = np.array([np.median(arc) for arc in arcs])
    west_ends = np.array([arc.min() for arc in arcs])
    east_ends = np.array([arc.max() for arc in arcs])

    def compute_shifts(first_median: float) -> Floats:
        return np.asarray(-360 * np.floor((medians - first_median) / 360))

    def compute_width(first_median: float) -> float:
        shifts = compute_shifts(first_median)
        return float((east_ends + shifts).max() - (west_ends + shifts).min())

    shifts = compute_shifts(min(medians, key=compute_width))
    center = ((west_ends + shifts).min() + (east_ends + shifts).max()) / 2
    unwrapped = center + (longitudes - center + 180) % 360 - 180  # for the noise
    for members, arc, shift in zip(groups, arcs, shifts, strict=True):
        unwrapped[members] = arc + shift
    return np.asarray(unwrapped)


def _unwrap_at_largest_gap(longitudes: Floats) -> Floats:
    """Add 360 to the longitudes west of the largest gap, unless that gap contains the date line."""
    ordered = np.sort(longitudes)
    gaps = np.diff(ordered, prepend=ordered[-1] - 360)
    return np.where(longitudes < ordered[gaps.argmax()], longitudes + 360, longitudes)
