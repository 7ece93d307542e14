"""A model file: a ZIP archive of one JSON document and its arrays in NumPy's .npy format."""

import json
import math
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np

from saddlecut.persistence.codec import InvalidModelError, require
from saddlecut.persistence.estimator_state import NewerFormatError, check_format, dump_estimator, load_estimator
from saddlecut.utils.atomic import write_atomically

DOCUMENT_NAME = "saddlecut.json"
# What the ZIP, JSON and .npy parsers raise on invalid bytes.
_PARSER_ERRORS = (
    BadZipFile,
    zlib.error,
    TokenError,
    EOFError,
    OSError,
    KeyError,
    ValueError,
    SyntaxError,
    RuntimeError,
)


def write_model(estimator: Any, path: Path) -> None:
    """Write a fitted estimator. The same model always gives the same bytes."""
    try:
        document, arrays = dump_estimator(estimator)
    except InvalidModelError as error:
        raise TypeError(f"Cannot save this model: {error}. Use pickle instead.") from None
    with write_atomically(path) as temporary_path, ZipFile(temporary_path, "w") as archive:
        archive.writestr(ZipInfo(DOCUMENT_NAME), json.dumps(document, allow_nan=False))
        for index, array in enumerate(arrays):
            with archive.open(ZipInfo(f"{index}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_model(path: Path) -> Any:
    """Return the estimator in a file. Only parsing and validation report damage; other errors propagate."""
    with path.open("rb") as file:
        # The document is the first member, so even a truncated file is recognized.
        is_model_file = DOCUMENT_NAME.encode() in file.read(128)
        try:
            document, arrays = _parse_archive(file)
        except NewerFormatError as error:
            raise ValueError(f"{path.name} {error}") from None
        except _PARSER_ERRORS as error:
            if is_model_file:
                raise _make_damage_error(path, error) from error
            raise ValueError(
                f"{path.name} is not a saddlecut model. Pass a file that `save` or --save-model wrote."
            ) from None
    try:
        return load_estimator(document, arrays)
    except InvalidModelError as error:
        raise _make_damage_error(path, error) from error


def _make_damage_error(path: Path, cause: Exception) -> ValueError:
    return ValueError(f"{path.name} is cut short or damaged ({cause}). Copy it again, or save the model again.")


def _parse_archive(file: BinaryIO) -> tuple[dict[str, Any], list[np.ndarray]]:
    with ZipFile(file) as archive:
        compressions = {member.compress_type for member in archive.infolist()}
        require(compressions <= {ZIP_STORED, ZIP_DEFLATED}, "a member has an unsupported compression method")
        document = json.loads(archive.read(DOCUMENT_NAME))
        check_format(document)
        require(isinstance(document.get("arrays"), int), "the number of arrays is missing")
        return document, [_parse_array(archive, f"{index}.npy") for index in range(document["arrays"])]


def _parse_array(archive: ZipFile, name: str) -> np.ndarray:
    """Read a whole member, which makes `zipfile` verify its checksum."""
    with archive.open(name) as member:
        major_version, _ = np.lib.format.read_magic(member)
        read_header = np.lib.format.read_array_header_1_0 if major_version == 1 else np.lib.format.read_array_header_2_0
        shape, _, dtype = read_header(member)
        # NumPy allocates the array before it reads the data.
        n_data_bytes = archive.getinfo(name).file_size - member.tell()
        require(math.prod(shape) * dtype.itemsize == n_data_bytes, f"the header of {name} does not match its size")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)
