"""A self-contained HTML report on the clusters of a fitted model."""

from saddlecut.report.build import build_report
from saddlecut.report.page import Report

__all__ = ["Report", "build_report"]
