"""Read a file of any supported format. Each format's library is imported on use, to keep start-up short."""

import gzip
import sys
import zlib
from pathlib import Path

from saddlecut.io.delimited import read_delimited
from saddlecut.io.fcs import read_fcs
from saddlecut.io.formats import ARRAY_OPTION_FORMATS, TEXT_FORMATS, WORKBOOK_FORMATS, get_file_format, is_gzip
from saddlecut.io.h5ad import read_h5ad
from saddlecut.io.numpy_files import read_npy, read_npz
from saddlecut.io.table import STANDARD_STREAM, ParseOptions, Table


def read_table(path: Path, options: ParseOptions) -> Table:
    """Read the file at `path`, or delimited text from standard input if `path` is "-"."""
    if path.is_dir():
        raise ValueError(
            f"{path} is a directory. Name one file; `cluster --workers 2` takes a directory of Parquet files."
        )
    file_format = get_file_format(path)
    _check_options(options, file_format)
    if file_format in TEXT_FORMATS:
        return read_delimited(path, _read_bytes(path), options)
    if file_format in WORKBOOK_FORMATS:
        from saddlecut.io.workbook import read_workbook

        return read_workbook(path, options)
    if file_format == ".parquet":
        from saddlecut.io.parquet import read_parquet

        return read_parquet(path)
    if file_format == ".h5ad":
        return read_h5ad(path, options)
    if file_format == ".fcs":
        return read_fcs(path, options)
    if file_format == ".npz":
        return read_npz(path, options)
    return read_npy(path)


def _check_options(options: ParseOptions, file_format: str) -> None:
    format_specific_options = [
        ("--sheet", options.sheet_name, WORKBOOK_FORMATS),
        ("--array", options.array_name, ARRAY_OPTION_FORMATS),
        ("--encoding", options.encoding, TEXT_FORMATS),
        ("--cofactor", options.cofactor, (".fcs",)),
    ]
    for flag, value, formats in format_specific_options:
        if value is not None and file_format not in formats:
            raise ValueError(f"{flag} applies only to {', '.join(formats)} files. Remove the option.")


def _read_bytes(path: Path) -> bytes:
    content = sys.stdin.buffer.read() if path == STANDARD_STREAM else path.read_bytes()
    if not is_gzip(path):
        return content
    try:
        return gzip.decompress(content)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path.name} is not a valid gzip file ({error}). Copy or compress it again.") from None
