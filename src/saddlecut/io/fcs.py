"""Read flow and mass cytometry files, with compensation and the arcsinh transform."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from saddlecut.io.header import make_names_unique
from saddlecut.io.table import ParseOptions, Table
from saddlecut.utils.arrays import Floats
from saddlecut.utils.extras import require_extra

_MASS_COFACTOR = 5.0
_FLOW_COFACTOR = 150.0
_MASS_CYTOMETER_PATTERN = re.compile(r"(?i)cytof|helios|dvs|fluidigm")
_ISOTOPE_CHANNEL_PATTERN = re.compile(r"[A-Z][a-z]?\d{2,3}\)?D[id]$")  # Nd142Di, or CD3(Nd142)Dd
# The channels that are not markers, by the reason for leaving them out.
_NON_MARKER_PATTERNS = {
    "time": re.compile(r"(?i)(hdr-t|time)(\b|_|\d|$)"),
    "scatter": re.compile(r"(?i)([a-z]?(fsc|ssc)|fs|ss)(\b|_|\d)|.*\bscatter"),
    "acquisition parameter": re.compile(
        r"(?i)((event|cell)[ _]?(length|#|number|id)|center|offset|width|residual|amplitude|pulse[ _]?width)$"
    ),
}


def read_fcs(path: Path, options: ParseOptions) -> Table:
    """Read the events. `cells` holds the recorded values, and `matrix` the same channels with markers transformed."""
    require_extra("fcs", f"Reading {path.name}")
    import flowio

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            data = flowio.FlowData(file)
            events = data.as_array()
        except (flowio.exceptions.FlowIOException, ValueError, LookupError, EOFError, NotImplementedError) as error:
            raise ValueError(f"{path.name} is not a readable .fcs file ({error}). Export it again.") from None
    if not len(events):
        raise ValueError(f"{path.name} has no events. Pass a file with at least one.")
    names = _name_channels(data.pnn_labels, data.pns_labels)
    excluded_columns = {}
    for name, detector_name in zip(names, data.pnn_labels, strict=True):
        for reason, pattern in _NON_MARKER_PATTERNS.items():
            if pattern.match(detector_name.strip()):
                excluded_columns[name] = reason
    cells = pl.DataFrame(events, names, orient="row")

    matrix = events.copy()
    notes = []
    if _compensate(matrix, data, path.name):
        notes.append("Compensated the channels with the file's spillover matrix.")
    is_mass_cytometry = _is_mass_cytometry(data)
    cofactor = options.cofactor or (_MASS_COFACTOR if is_mass_cytometry else _FLOW_COFACTOR)
    is_marker = [name not in excluded_columns for name in names]
    matrix[:, is_marker] = np.arcsinh(matrix[:, is_marker] / cofactor)
    notes.append(
        f"Read {'mass' if is_mass_cytometry else 'flow'} cytometry data, and transformed the markers by "
        f"arcsinh(x / {cofactor:g}); --cofactor sets the divisor."
    )
    return Table(
        path, cells, names, tuple(notes), matrix=matrix, matrix_columns=names, excluded_columns=excluded_columns
    )


def _name_channels(detector_names: list[str], marker_names: list[str]) -> list[str]:
    """Name each channel by its marker ($PnS) if that is set and unique, and otherwise by its detector ($PnN)."""
    names = [
        marker if marker.strip() and marker_names.count(marker) == 1 else detector
        for detector, marker in zip(detector_names, marker_names, strict=True)
    ]
    return make_names_unique(names)


def _is_mass_cytometry(data: Any) -> bool:
    has_isotope_channels = any(_ISOTOPE_CHANNEL_PATTERN.search(name) for name in data.pnn_labels)
    return has_isotope_channels or bool(_MASS_CYTOMETER_PATTERN.search(data.text.get("cyt", "")))


def _compensate(events: Floats, data: Any, file_name: str) -> bool:
    """Undo the spillover between channels in place, and return whether the file has a matrix that applies."""
    # The keyword holds the channel count n, n detector names and then n × n values, row by row.
    fields = (data.text.get("spillover") or data.text.get("spill") or "0").split(",")
    try:
        n_channels = int(fields[0])
        detector_names = [name.strip() for name in fields[1 : n_channels + 1]]
        # Exports of compensated data rename the channels, for example to Comp-FITC-A, but keep the keyword.
        is_compensated = any(name.lower().startswith(("comp-", "fjcomp-")) for name in data.pnn_labels)
        if not n_channels or is_compensated or not set(detector_names) <= set(data.pnn_labels):
            return False
        spillover = np.array(fields[n_channels + 1 :], float).reshape(n_channels, n_channels)
        inverse = np.linalg.inv(spillover)
    except ValueError as error:
        raise ValueError(f"{file_name} has an invalid spillover matrix ({error}). Export the file again.") from None
    indices = [data.pnn_labels.index(name) for name in detector_names]
    # Unlike BLAS, `einsum` gives each row the same result whatever the other rows are.
    events[:, indices] = np.einsum("ij,jk->ik", events[:, indices], inverse)
    return not np.array_equal(spillover, np.eye(n_channels))
