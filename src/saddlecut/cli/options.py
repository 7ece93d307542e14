"""The arguments and options of the commands, grouped as --help shows them."""

import codecs
import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import click

from saddlecut.cli.methods import BASELINE_METHODS, METHODS
from saddlecut.reproduction import EXPERIMENTS

_METRICS = ("mixed", "haversine", "euclidean", "cosine", "manhattan", "precomputed")
_PATH = click.Path(path_type=Path)
_POSITIVE_INTEGER = click.IntRange(min=1)


class SectionOption(click.Option):
    """An option that --help lists under the heading `section`."""

    def __init__(self, section: str, description: str, *names: str, **parameters: Any) -> None:
        super().__init__(names, help=description, **parameters)
        self.section = section


class SectionCommand(click.Command):
    """A command whose --help groups the options by section."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[getattr(parameter, "section", "Options")].append(record)
        for section, records in sections.items():
            with formatter.section(section):
                formatter.write_dl(records)


def _parse_cluster_range(text: str) -> int | tuple[int, int]:
    match = re.fullmatch(r"([1-9]\d*)(?:-([1-9]\d*))?", text.strip())
    if not match:
        raise click.BadParameter("use a positive integer, or a range like 5-8")
    return int(match[1]) if match[2] is None else (int(match[1]), int(match[2]))


def _parse_cofactor(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise click.BadParameter("use a positive number")
    return float(text)


def _parse_encoding(name: str) -> str:
    try:
        "".encode(name)  # unlike `codecs.lookup`, this also rejects binary codecs such as base64
    except LookupError:
        raise click.BadParameter("use a name such as cp1252, latin-1 or utf-16") from None
    return codecs.lookup(name).name


_method_option = partial(SectionOption, "Method")
_column_option = partial(SectionOption, "Columns")
_reading_option = partial(SectionOption, "Reading")
_output_option = partial(SectionOption, "Output")
_output_file_option = partial(_output_option, type=_PATH, metavar="FILE")
_hardware_option = partial(SectionOption, "Hardware")

_FILE_HELP = (
    "One row per item: CSV or TSV (also .gz, or - for standard input), Excel, Parquet, .npy, .npz, .h5ad or .fcs."
)
FILE = click.Argument(["file"], type=_PATH, help=_FILE_HELP)
FILES = click.Argument(
    ["files"],
    type=_PATH,
    nargs=-1,
    required=True,
    metavar="FILE",
    help=f"{_FILE_HELP} Several files need --workers or --scheduler.",
)
MODEL = click.Argument(["model"], type=_PATH, help="A file from --save-model, or from `save` in Python.")

CLUSTER_RANGE = _method_option(
    "The number of clusters, or a range like 5-8; by default automatic.",
    "--clusters",
    "-k",
    type=_parse_cluster_range,
    metavar="N",
)
CLUSTER_COUNT = _method_option(
    "The number of clusters; by default each method selects it.",
    "--clusters",
    "-k",
    type=_POSITIVE_INTEGER,
    metavar="N",
)
METHOD = _method_option(
    f"One of {', '.join(METHODS)}.", "--method", type=click.Choice(list(METHODS)), default="saddlecut", metavar="NAME"
)
METHOD_LIST = _method_option(
    f"Any of {', '.join([*METHODS, *BASELINE_METHODS])}.", "--methods", multiple=True, metavar="A,B"
)
SAMPLE = _method_option(
    "Fit a random sample of at most N rows; by default 10,000.",
    "--sample",
    type=_POSITIVE_INTEGER,
    default=10_000,
    metavar="N",
)
ASSIGNMENTS = _method_option(
    "A parameter of the method's estimator.", "--set", "assignments", multiple=True, metavar="NAME=VALUE"
)
METRIC = _method_option(
    f"One of {', '.join(_METRICS)}; by default as the columns require.",
    "--metric",
    type=click.Choice(_METRICS, case_sensitive=False),
    metavar="NAME",
)
MIN_CLUSTER_SIZE = _method_option(
    "The minimum number of rows in a cluster.", "--min-cluster-size", type=_POSITIVE_INTEGER, metavar="N"
)
NOISE = _method_option("Label rows in low-density regions -1.", "--noise", is_flag=True)
KNOWN = _method_option("A column with the known labels of some rows.", "--known", metavar="COLUMN")
PREVIOUS_MODEL = _method_option(
    "Keep the cluster ids of this saved model, and list what changed.", "--previous-model", type=_PATH, metavar="FILE"
)
TRUTH = _method_option("A column of true labels to score against.", "--truth", metavar="COLUMN")

COLUMNS = _column_option("Use only these columns.", "--columns", multiple=True, metavar="A,B")
IGNORE = _column_option("Exclude these columns.", "--ignore", multiple=True, metavar="A,B")
SCALE = _column_option(
    "Use the Euclidean distance between the numbers, standardised or as they are.", "--scale/--no-scale", default=None
)
NUMERIC_ONLY = _column_option("Leave out categories and flags.", "--numeric-only", is_flag=True)
TEXT = _column_option("Cluster the free text in this column.", "--text", "text_column", metavar="COLUMN")
EMBEDDING_MODEL = _column_option(
    "For text: a Hugging Face name, a directory or tfidf; by default all-MiniLM-L6-v2.",
    "--embedding-model",
    "embedder",
    metavar="NAME",
)
EMBEDDING_MODEL_LOCATION = _column_option(
    "The new location of the embedding model of the fit, if it has moved.",
    "--embedding-model",
    "embedder",
    metavar="NAME",
)

READING = (
    _reading_option(
        "Whether the first row holds the column names.", "--header/--no-header", "has_header", default=None
    ),
    _reading_option("The decimal mark.", "--decimal", "decimal_mark", type=click.Choice([".", ","])),
    _reading_option(
        "The encoding of a text file; by default UTF-8.", "--encoding", type=_parse_encoding, metavar="NAME"
    ),
    _reading_option("Another marker of a missing value, like -999.", "--missing", "missing_markers", multiple=True),
    _reading_option("The sheet of a workbook.", "--sheet", "sheet_name", metavar="NAME"),
    _reading_option(
        "The matrix in an .npz or .h5ad file, or a column of vectors.", "--array", "array_name", metavar="NAME"
    ),
)
COFACTOR = _reading_option(
    "The arcsinh cofactor of an .fcs file; by default 5 or 150.", "--cofactor", type=_parse_cofactor, metavar="X"
)

OUTPUT = _output_file_option("Write the table with its results; - for standard output.", "--output", "-o", "table_path")
PREDICTION_OUTPUT = _output_file_option(
    "Write the table with its results; by default to standard output.", "--output", "-o", "table_path", default="-"
)
REPORT = _output_file_option(
    "Write an interactive report on the clusters.", "--report", "report_path", metavar="FILE.html"
)
SAVE_MODEL = _output_file_option("Save the model for `saddlecut predict`.", "--save-model", "model_path")
SUMMARY = _output_file_option(
    "Write a table of the clusters: names, sizes, stability and features.", "--summary", "summary_path"
)
NAMES = _output_option("Add the column cluster_name to the output.", "--names", is_flag=True)
WRITING = (
    _output_option("A prefix for the names of the result columns.", "--prefix", default=""),
    _output_option("Replace input columns that have those names.", "--overwrite", is_flag=True),
    _output_option("Print the summary as JSON.", "--json", is_flag=True),
)

JOBS = _hardware_option("The number of threads; by default all.", "--jobs", "-j", "n_jobs", type=int, metavar="N")
DEVICE = _hardware_option("cpu (the default), cuda or cuda:N.", "--device", metavar="NAME")
WORKERS = _hardware_option("Start N local Dask workers.", "--workers", type=_POSITIVE_INTEGER, metavar="N")
SCHEDULER = _hardware_option("Use the Dask cluster at this address.", "--scheduler", metavar="ADDRESS")

DEMO_IMAGE = click.Option(
    ["--output", "-o"], type=_PATH, default="saddlecut-demo.png", show_default=True, help="The image file to write."
)
DATA_DIRECTORY = click.Argument(
    ["data"], type=click.Path(exists=True, file_okay=False, path_type=Path), help="The directory of benchmark sets."
)
OUTPUT_DIRECTORY = click.Option(
    ["--output", "-o"],
    type=_PATH,
    default="reproduction",
    show_default=True,
    help="The directory for tables and figures.",
)
EXPERIMENT_NAMES = click.Option(
    ["--only"],
    type=click.Choice(list(EXPERIMENTS)),
    multiple=True,
    metavar="NAME",
    help=f"Any of {', '.join(EXPERIMENTS)}.",
)
RUNS = click.Option(
    ["--runs"],
    type=_POSITIVE_INTEGER,
    default=10,
    show_default=True,
    metavar="N",
    help="The number of runs of each method that has a random seed.",
)
