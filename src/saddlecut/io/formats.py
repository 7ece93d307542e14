"""File formats, identified by the suffix of the file name."""

from pathlib import Path

from saddlecut.io.table import STANDARD_STREAM

TEXT_FORMATS = (".csv", ".tsv", ".txt")
WORKBOOK_FORMATS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
NUMPY_FORMATS = (".npy", ".npz")
READABLE_FORMATS = (*TEXT_FORMATS, ".parquet", *NUMPY_FORMATS, ".h5ad", ".fcs", *WORKBOOK_FORMATS)
# Archives of several matrices, and tables that can have a column of vectors.
ARRAY_OPTION_FORMATS = (".npz", ".h5ad", ".parquet", *TEXT_FORMATS, *WORKBOOK_FORMATS)
WRITABLE_FORMATS = (*TEXT_FORMATS, ".parquet", ".xlsx", *NUMPY_FORMATS, ".h5ad")


def get_file_format(path: Path, supported_formats: tuple[str, ...] = READABLE_FORMATS) -> str:
    """Return the lower-case suffix that identifies the format of `path`. A text format may be followed by .gz."""
    if path == STANDARD_STREAM:
        return ".txt"
    suffix = path.with_suffix("").suffix if is_gzip(path) else path.suffix
    if suffix.lower() not in (TEXT_FORMATS if is_gzip(path) else supported_formats):
        raise ValueError(
            f"Unknown file format of {path.name or path}. "
            f"Use a name that ends in {', '.join(supported_formats)} or .csv.gz."
        )
    return suffix.lower()


def is_gzip(path: Path) -> bool:
    """Return whether `path` has the suffix .gz."""
    return path.suffix.lower() == ".gz"
