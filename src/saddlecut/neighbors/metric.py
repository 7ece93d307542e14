"""The distance between rows."""

from enum import StrEnum


class Metric(StrEnum):
    """The values of the `metric` parameter."""

    EUCLIDEAN = "euclidean"
    COSINE = "cosine"
    MANHATTAN = "manhattan"
    HAVERSINE = "haversine"
    MIXED = "mixed"
    PRECOMPUTED = "precomputed"

    @property
    def minkowski_order(self) -> int:
        """The order p of the Minkowski distance between points. Under COSINE, points are rows of unit length.

        Under HAVERSINE they lie on a sphere, and under MIXED they are encoded rows.

        The search kernels compare *reduced distances*: distances to the power p.
        """
        return 1 if self is Metric.MANHATTAN else 2
