"""Serialize the map and the decision graph for the page's script, which builds them with BokehJS.

Bokeh's Python models are not used, because importing them takes longer than building a small report.
"""

import base64
from typing import Any

import numpy as np

from saddlecut.report.decision import DecisionGraph
from saddlecut.report.embedding import Embedding2D
from saddlecut.utils.arrays import Floats

_DECISION_MARKER_SIZE = 4


def serialize_figures(embedding: Embedding2D, decision: DecisionGraph) -> dict[str, Any]:
    """Return the coordinate columns of the drawn rows, and the options of both plots."""
    x, y = embedding.coordinates.T
    columns = {"x": x, "y": y, "density": decision.density, "distance": decision.distance}
    decision_labels = ("relative density", "relative distance")
    if decision.is_from_model:
        decision_labels = ("density ρ", "distance to a denser row δ")
    return {
        "columns": {name: _encode_floats(values) for name, values in columns.items()},
        "map": {
            "axisLabels": embedding.axis_labels,
            "markerSize": float(np.clip(260 / len(x) ** 0.5, 2.6, 8)),
            "aspectRatio": embedding.aspect_ratio,
            "isGeographic": embedding.is_geographic,
        },
        "decision": {"axisLabels": decision_labels, "markerSize": _DECISION_MARKER_SIZE},
    }


def _encode_floats(values: Floats) -> str:
    """Encode `values` as little-endian float64 in Base64, since JSON has no NaN."""
    return base64.b64encode(values.astype("<f8").tobytes()).decode("ascii")
