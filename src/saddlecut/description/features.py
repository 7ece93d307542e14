"""The result types of a description."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from saddlecut.utils.arrays import Floats
from saddlecut.utils.formatting import format_date, format_number, format_number_pair, format_percentage

FeatureKind: TypeAlias = Literal["number", "date", "category", "missing", "keyword", "marker", "location"]
Direction: TypeAlias = Literal["high", "low", "medium", "frequent", "near"]
Statistic: TypeAlias = Literal["median", "mean", "fraction", "radius_km"]


@dataclass(frozen=True)
class Feature:
    """One property that distinguishes a cluster from the other rows.

    Attributes
    ----------
    kind : {"number", "date", "category", "missing", "keyword", "marker", "location"}
    column : str
        The column's name. For a location, the names of both coordinates.
    value : str or None
        The category, the keyword or the location's center.
    direction : {"high", "low", "medium", "frequent", "near"}
    effect_size : float
        From -1 to 1; 0 means no difference from the other rows.
    phrase : str
        The feature as part of a name, such as "high income".
    statistic : {"median", "mean", "fraction", "radius_km"}
        What `cluster_value` and `overall_value` measure.
    cluster_value, overall_value : float
        The statistic in the cluster and over all rows. A date is in seconds since 1970-01-01.
    """

    kind: FeatureKind
    column: str
    value: str | None
    direction: Direction
    effect_size: float
    phrase: str
    statistic: Statistic
    cluster_value: float = math.nan
    overall_value: float = math.nan

    def format_value(self, value: float) -> str:
        """Format one `value` of this feature's statistic. NaN gives the empty string."""
        if math.isnan(value):
            return ""
        if self.kind == "date":
            return format_date(value)
        if self.statistic == "fraction":
            return format_percentage(value)
        if self.statistic == "radius_km":
            return f"{format_number(value, 2)} km"
        return format_number(value)

    def format_values(self) -> tuple[str, str]:
        """Format `cluster_value` and `overall_value`, with enough digits to show their difference."""
        if self.kind in ("number", "marker"):
            return format_number_pair(self.cluster_value, self.overall_value)
        return self.format_value(self.cluster_value), self.format_value(self.overall_value)


@dataclass(frozen=True)
class ClusterDescription:
    """The name, size and distinguishing features of one cluster.

    Attributes
    ----------
    label : int
        The cluster's value in `labels`.
    cluster_id : int
        The number that users see: `cluster_ids[label]`, or `label` if there are no ids.
    name : str
        Unique among the clusters that were described together.
    size : int or float
        The number of rows, or their total weight if there are weights.
    fraction : float
        `size` relative to all rows, including those with label -1.
    features : tuple of Feature
        In order of importance; possibly empty.
    """

    label: int
    cluster_id: int
    name: str
    size: float
    fraction: float
    features: tuple[Feature, ...]


class Candidate(NamedTuple):
    """A feature of one cluster, with the data that ranks it for the cluster's name."""

    feature: Feature
    score: float  # from 0 to 1
    overlap: Floats  # shape (n_groups,); how well the feature also fits each cluster, from 0 to 1
    is_nameable: bool = True  # False for a category that most of the cluster lacks, or an unnamed dimension
