"""Latitudes and longitudes. The chord between two unit vectors increases with their great-circle distance."""

import re
from collections.abc import Sequence

import numpy as np

from saddlecut.utils.arrays import Floats

MAX_LATITUDE = 90
MAX_LONGITUDE = 360
# A tenth of a millimeter. Rounding makes the longitudes -170.1 and 189.9 bitwise equal.
_DEGREE_DECIMALS = 9
_LATITUDE_WORD = re.compile(r"\b(lat|latitude)\b")
_LONGITUDE_WORD = re.compile(r"\b(lon|lng|long|longitude)\b")


def compute_unit_vectors(latitudes: Floats, longitudes: Floats) -> Floats:
    """Convert coordinates in degrees to points on the unit sphere, of shape (n_rows, 3)."""
    latitudes = np.radians(latitudes)
    longitudes = np.radians(longitudes)
    radii = np.cos(latitudes)
    return np.column_stack([radii * np.cos(longitudes), radii * np.sin(longitudes), np.sin(latitudes)])


def compute_degrees(vectors: Floats) -> tuple[Floats, Floats]:
    """Return the latitudes and the longitudes of unit `vectors`."""
    x, y, z = np.transpose(vectors)
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


def normalize_coordinates(coordinates: Floats, names: Sequence[object], first_row: int = 0) -> Floats:
    """Return (latitude, longitude) rows with one representation per location. NaN is kept.

    Raise a ValueError for a value out of range, which is named by its column in `names` and its row from `first_row`.
    """
    coordinates = np.round(np.asarray(coordinates, np.float64), _DEGREE_DECIMALS)
    for column, (kind, limit) in enumerate([("latitude", MAX_LATITUDE), ("longitude", MAX_LONGITUDE)]):
        invalid_rows = np.flatnonzero(np.abs(coordinates[:, column]) > limit)
        if len(invalid_rows):
            row = invalid_rows[0]
            raise ValueError(
                f"X has {coordinates[row, column]:g} at row {first_row + row}, column {names[column]!r}, but a {kind} "
                f"is between -{limit} and {limit} degrees. Correct the value, or check that the latitude comes first."
            )
    longitudes = coordinates[:, 1]
    longitudes[:] = np.round(longitudes - 360 * np.floor((longitudes + 180) / 360), _DEGREE_DECIMALS)
    longitudes[np.abs(coordinates[:, 0]) == MAX_LATITUDE] = 0
    return coordinates


def find_location_pairs(names: Sequence[str]) -> list[tuple[str, str]]:
    """Return the (latitude, longitude) pairs among `names`, such as pickup_lat and pickup_lng."""
    latitude_names = {}
    longitude_names = {}
    for name in names:
        words = " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
        if _LATITUDE_WORD.search(words):
            latitude_names[_LATITUDE_WORD.sub("", words)] = name
        elif _LONGITUDE_WORD.search(words):
            longitude_names[_LONGITUDE_WORD.sub("", words)] = name
    return [(name, longitude_names[stem]) for stem, name in latitude_names.items() if stem in longitude_names]


def is_longitude_first(names: Sequence[object]) -> bool:
    """Return whether two column `names` are a longitude and a latitude, in that order."""
    strings = list(map(str, names))
    return find_location_pairs(strings) == [(strings[1], strings[0])]
