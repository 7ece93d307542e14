"""The commands. Each imports its implementation on use, so that --help is fast."""

import signal
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import click

import saddlecut
from saddlecut.cli import options
from saddlecut.cli.methods import BASELINE_METHODS, METHODS, build_estimator
from saddlecut.cli.startup import import_scikit_learn
from saddlecut.reproduction import EXPERIMENTS
from saddlecut.utils.extras import is_extra_installed

if TYPE_CHECKING:
    from saddlecut.cli.features import LoadOptions
    from saddlecut.cli.outputs import OutputOptions


class _CommandGroup(click.Group):
    command_class = options.SectionCommand

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of definition

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # Click would print "Aborted!" and exit with status 1
            ctx.exit(128 + signal.SIGINT)


@click.group(cls=_CommandGroup, context_settings={"max_content_width": 120})
@click.version_option(saddlecut.__version__, message="saddlecut %(version)s")
def app() -> None:
    """Find clusters of any shape without tuning."""


@app.command(
    "cluster",
    short_help="Cluster the rows of a file.",
    params=[
        options.FILES,
        options.OUTPUT,
        options.REPORT,
        options.SUMMARY,
        options.NAMES,
        options.SAVE_MODEL,
        *options.WRITING,
        options.CLUSTER_RANGE,
        options.METHOD,
        options.ASSIGNMENTS,
        options.METRIC,
        options.MIN_CLUSTER_SIZE,
        options.NOISE,
        options.KNOWN,
        options.PREVIOUS_MODEL,
        options.COLUMNS,
        options.IGNORE,
        options.SCALE,
        options.NUMERIC_ONLY,
        options.TEXT,
        options.EMBEDDING_MODEL,
        *options.READING,
        options.COFACTOR,
        options.JOBS,
        options.DEVICE,
        options.WORKERS,
        options.SCHEDULER,
    ],
)
def run_cluster_command(**values: Any) -> None:
    """Cluster the rows of FILE and print a summary. With -o, write the rows with their clusters and scores."""
    args = SimpleNamespace(**values)
    is_distributed = args.workers is not None or args.scheduler is not None
    _check_cluster_options(args, is_distributed)
    parameters = {
        "n_clusters": args.clusters,
        "min_cluster_size": args.min_cluster_size,
        "noise": args.noise or None,
        "n_jobs": args.n_jobs,
        # Every method measures Euclidean distance on the CPU, so those values are valid for all.
        "metric": None if args.metric == "euclidean" else args.metric,
        "device": None if args.device == "cpu" else args.device,
    }
    import_scikit_learn()
    model = build_estimator(args.method, parameters, args.assignments)

    sets_metric = args.metric is not None or any(text.startswith("metric=") for text in args.assignments)
    allows_any_metric = args.method == "saddlecut" and not sets_metric
    chooses_metric = allows_any_metric and args.scale is None
    selects_features = args.columns or args.ignore or args.scale or args.text_column or args.embedder
    prefers_graph = allows_any_metric and not (selects_features or args.model_path or args.previous_model)
    load_options, outputs = _group_options(values | {"prefers_graph": prefers_graph})
    if is_distributed:
        from saddlecut.cli.distributed import cluster_files_distributed

        cluster_files_distributed(
            model, args.files, load_options, outputs, args.scheduler, args.workers, chooses_metric
        )
    else:
        from saddlecut.cli.cluster import cluster_file

        result_columns = METHODS[args.method].result_columns
        cluster_file(
            model, result_columns, args.files[0], load_options, args.known, outputs, chooses_metric, args.previous_model
        )


@app.command(
    "predict",
    short_help="Label the rows of a file with a saved model.",
    params=[
        options.MODEL,
        options.FILE,
        options.PREDICTION_OUTPUT,
        options.NAMES,
        *options.WRITING,
        options.COLUMNS,
        options.IGNORE,
        options.TEXT,
        options.EMBEDDING_MODEL_LOCATION,
        *options.READING,
        options.JOBS,
    ],
)
def run_predict_command(model: Path, file: Path, **values: Any) -> None:
    """Label the rows of FILE with a saved model. Columns are matched by name and scaled as they were in the fit."""
    import_scikit_learn()
    from saddlecut.cli.predict import predict_file

    load_options, outputs = _group_options(values)
    predict_file(model, file, load_options, outputs)


@app.command(
    "compare",
    short_help="Run several methods on a file, and tabulate their results.",
    params=[
        options.FILE,
        options.TRUTH,
        options.CLUSTER_COUNT,
        options.METHOD_LIST,
        options.SAMPLE,
        options.COLUMNS,
        options.IGNORE,
        options.SCALE,
        options.TEXT,
        options.EMBEDDING_MODEL,
        *options.READING,
        options.COFACTOR,
        options.OUTPUT,
        *options.WRITING,
        options.JOBS,
    ],
)
def run_compare_command(**values: Any) -> None:
    """Run the methods on FILE, and tabulate their clusters, time, agreement and scores."""
    args = SimpleNamespace(**values)
    names = [name.strip() for value in args.methods for name in value.split(",")]
    all_names = [*METHODS, *BASELINE_METHODS]
    _check_option(set(names) <= set(all_names), "--methods", f"use any of {', '.join(all_names)}")
    _check_text_options(args)
    names = names or [name for name in all_names if name != "spectralnet" or is_extra_installed("torch")]
    from saddlecut.cli.baselines import Baseline
    from saddlecut.cli.compare import compare_file

    models = {}
    for name in names:
        if name in BASELINE_METHODS:
            models[name] = Baseline(name, args.clusters, args.n_jobs)
        else:
            models[name] = build_estimator(name, {"n_clusters": args.clusters, "n_jobs": args.n_jobs}, [])
    load_options, outputs = _group_options(values)
    compare_file(models, args.file, load_options, args.truth, args.sample, outputs)


@app.command("demo", short_help="Cluster three example data sets.", params=[options.DEMO_IMAGE])
def run_demo_command(output: Path) -> None:
    """Cluster a set of shapes, handwritten digits and a mixed table, and save an image and a report."""
    from saddlecut.cli.demo import run_demo

    run_demo(output)


@app.command(
    "reproduce",
    short_help="Rerun the experiments of the two papers.",
    params=[options.DATA_DIRECTORY, options.OUTPUT_DIRECTORY, options.EXPERIMENT_NAMES, options.RUNS],
)
def run_reproduce_command(data: Path, output: Path, only: tuple[str, ...], runs: int) -> None:
    """Rerun the experiments of the two papers on the sets in DATA."""
    from saddlecut.cli.reproduce import run_experiments

    run_experiments(data, output, list(only or EXPERIMENTS), runs)


def _group_options(values: dict[str, Any]) -> tuple["LoadOptions", "OutputOptions"]:
    """Assign each of a command's `values` to the field of its name. The other fields keep their defaults."""
    from saddlecut.cli.features import LoadOptions
    from saddlecut.cli.outputs import OutputOptions
    from saddlecut.io.table import ParseOptions

    def select_values(fields: tuple[str, ...]) -> dict[str, Any]:
        return {name: values[name] for name in fields if name in values}

    parsing = ParseOptions(**select_values(ParseOptions._fields))
    load_options = LoadOptions(parsing=parsing, **select_values(LoadOptions._fields))
    return load_options, OutputOptions(**select_values(OutputOptions._fields))


def _check_cluster_options(args: SimpleNamespace, is_distributed: bool) -> None:
    _check_text_options(args)
    is_default_method = args.method == "saddlecut"
    _check_option(is_default_method or not args.known, "--known", "only the default method takes known labels")
    _check_option(is_default_method or not args.previous_model, "--previous-model", "only the default method has ids")
    if not is_distributed:
        path = args.files[0]
        has_many_files = len(args.files) > 1 or path.is_dir() or ("*" in str(path) and not path.exists())
        _check_option(not has_many_files, "FILE", "pass one file, or add --workers to cluster several as one table")
        return
    _check_option(
        args.workers is None or args.scheduler is None,
        "--workers",
        "a cluster named by --scheduler has its own workers",
    )
    _check_option(is_default_method, "--method", "only the default method runs on workers")
    _check_option(
        not (args.report_path or args.summary_path or args.names or args.known or args.previous_model),
        "--workers",
        "--report, --summary, --names, --known and --previous-model need one process",
    )
    _check_option(not (args.text_column or args.embedder), "--workers", "text is embedded in one process; pass vectors")


def _check_text_options(args: SimpleNamespace) -> None:
    if args.text_column or args.embedder:
        selects_other_columns = args.columns or args.array_name
        _check_option(not selects_other_columns, "--text", "text is clustered alone; remove --columns and --array")


def _check_option(is_valid: bool, flag: str, hint: str) -> None:
    if not is_valid:
        raise click.BadParameter(hint, param_hint=flag)
