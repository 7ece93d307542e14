"""Describe a cluster by its center, if the data has a latitude and a longitude column."""

import numpy as np

from saddlecut.description.columns import Column
from saddlecut.description.effect_sizes import MIN_EFFECT_SIZE, Groups, ScoreMatrix
from saddlecut.description.features import Candidate, Feature
from saddlecut.description.measurement import compute_median
from saddlecut.preprocessing.locations import compute_degrees, compute_unit_vectors
from saddlecut.utils.arrays import Floats, Ints

_EARTH_RADIUS_KM = 6371.0
_KM_PER_DEGREE = np.radians(_EARTH_RADIUS_KM)


class LocationFinder:
    """Locates each cluster on the sphere, so that one across the date line has a correct center.

    The effect size is 1 minus the ratio of the RMS distances from the center to the cluster's rows and to the others.

    Parameters
    ----------
    latitude, longitude : Column
        In degrees.
    weights : ndarray of shape (n_rows,)
        Sums to 1.
    """

    def __init__(self, latitude: Column, longitude: Column, weights: Floats) -> None:
        self._column_name = f"{latitude.name}, {longitude.name}"
        self._weights = weights
        self._vectors = compute_unit_vectors(latitude.to_floats(), longitude.to_floats())
        is_observed = np.isfinite(self._vectors).all(axis=1, keepdims=True)
        self._vectors = np.where(is_observed, self._vectors, np.nan)
        self._scores = ScoreMatrix(np.nan_to_num(np.hstack([self._vectors, is_observed])), weights)
        self._overall_radius = self._compute_radius(np.arange(len(weights)), self._scores.means[:3])

    def find_candidates(self, groups: Groups) -> list[list[Candidate]]:
        """Return one candidate for each group that is nearer to its center than the other rows are."""
        inside, outside = self._scores.compute_group_means(groups)
        centers = _normalize(inside[:, :3])
        inside_spreads = _compute_spreads(inside, centers)
        effect_sizes = 1 - np.sqrt(inside_spreads / _compute_spreads(outside, centers))
        candidates: list[list[Candidate]] = [[] for _ in centers]
        for group in np.flatnonzero((effect_sizes >= MIN_EFFECT_SIZE) & (inside[:, 3] > 0.5)):
            radius = self._compute_radius(groups.members[group], centers[group])
            center = _format_center(centers[group], radius)
            feature = Feature(
                kind="location",
                column=self._column_name,
                value=center,
                direction="near",
                effect_size=float(effect_sizes[group]),
                phrase=f"around {center}",
                statistic="radius_km",
                cluster_value=radius,
                overall_value=self._overall_radius,
            )
            overlap = (1 - centers @ centers[group] <= inside_spreads[group] / 4).astype(np.float64)
            candidates[group].append(Candidate(feature, 1.0, overlap))
        return candidates

    def _compute_radius(self, members: Ints, center: Floats) -> float:
        """Return the median great-circle distance in km from the direction `center` to the rows `members`."""
        chords = np.linalg.norm(self._vectors[members] - _normalize(center), axis=1)
        return compute_median(2 * _EARTH_RADIUS_KM * np.arcsin(np.minimum(chords / 2, 1)), self._weights[members])


def _normalize(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300))


def _compute_spreads(means: Floats, centers: Floats) -> Floats:
    """Return half the mean squared chord to each center, from the means of (x, y, z, is_observed)."""
    mean_cosines = (means[:, :3] * centers).sum(axis=1) / np.maximum(means[:, 3], 1e-300)
    return np.asarray(np.maximum(1 - mean_cosines, 1e-15))


def _format_center(center: Floats, radius_km: float) -> str:
    """Format a unit vector as latitude and longitude, to a precision that resolves `radius_km`."""
    latitude, longitude = compute_degrees(center)
    decimals = int(np.clip(np.ceil(np.log10(_KM_PER_DEGREE / max(radius_km, 1e-3))), 0, 4))
    north_or_south = "S" if latitude < 0 else "N"
    east_or_west = "W" if longitude < 0 else "E"
    return f"{abs(latitude):.{decimals}f}°{north_or_south} {abs(longitude):.{decimals}f}°{east_or_west}"
