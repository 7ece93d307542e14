"""Describe and name clusters by the columns, categories and keywords that distinguish them."""

from saddlecut.description.describe import compute_descriptions, describe_clusters
from saddlecut.description.features import ClusterDescription, Feature

__all__ = ["ClusterDescription", "Feature", "compute_descriptions", "describe_clusters"]
