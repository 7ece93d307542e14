"""`saddlecut reproduce`: rerun the experiments of the two papers."""

from importlib import import_module
from pathlib import Path

from saddlecut.reproduction import EXPERIMENTS
from saddlecut.reproduction.context import ExperimentContext
from saddlecut.utils.extras import require_extra


def run_experiments(data_directory: Path, output_directory: Path, names: list[str], n_runs: int) -> None:
    """Run each experiment in `names`, print its results, and write them as Markdown beside its figures."""
    require_extra("plot", "saddlecut reproduce")
    output_directory.mkdir(parents=True, exist_ok=True)
    for name in names:
        print(f"# {name}\n", flush=True)
        experiment = import_module(f"saddlecut.reproduction.{EXPERIMENTS[name]}")
        context = ExperimentContext(data_directory, output_directory, n_runs)
        text = "\n\n".join(experiment.run_experiment(context)) + "\n"
        (output_directory / f"{name}.md").write_text(f"# {name}\n\n{text}", encoding="utf-8")
        print(text)
    print(f"Wrote {output_directory}")
