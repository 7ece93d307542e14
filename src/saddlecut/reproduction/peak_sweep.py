"""The IDPCA paper's sweep of K and r, on Circle (pathbased) and S2."""

from collections.abc import Iterator

from saddlecut.metrics import accuracy
from saddlecut.reproduction.context import ExperimentContext, format_table
from saddlecut.reproduction.peaks import make_published_idpca

# The paper's symbol, the parameter of IDPCA, and its values.
_SWEEPS = (
    ("K", "n_neighbors", (3, 4, 5, 6, 7, 8, 9, 10)),
    ("r", "r", (0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 1.75, 2.0)),
)


def run_experiment(context: ExperimentContext) -> Iterator[str]:
    """Vary one parameter at a time, starting from K = 4 and r = 1."""
    datasets = {name: context.load_dataset(f"shapes/sipu_{name}") for name in ("pathbased", "s2")}
    yield "Accuracy in %, from K = 4 and r = 1."
    with context.create_figure("peak-sweep", 2, sharey=True) as axes:
        for ax, (symbol, parameter, values) in zip(axes, _SWEEPS, strict=True):
            rows = []
            for name, (X, y) in datasets.items():
                models = (make_published_idpca(len(set(y))).set_params(**{parameter: value}) for value in values)
                percentages = [100 * accuracy(y, model.fit_predict(X)) for model in models]
                ax.plot(values, percentages, ".-", label=name)
                rows.append([name, *(f"{percentage:.1f}" for percentage in percentages)])
            ax.set_xlabel(symbol)
            yield format_table([symbol, *map(str, values)], rows)
        axes[0].set_ylabel("accuracy, %")
        axes[1].legend()
    yield "![Accuracy against K and r](peak-sweep.png)"
