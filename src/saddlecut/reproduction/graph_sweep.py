"""The graph paper's Fig. 6: the sensitivity of the baselines' ARI on iris to m and μ₀."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from saddlecut import GraphSpectral
from saddlecut.reproduction.context import ExperimentContext, format_table
from saddlecut.reproduction.graphs import BASELINES, PROTOTYPE_METHODS, make_baseline

M_VALUES = (10, 20, 30, 40, 50, 60, 70, 80, 90, 100)
MU0_VALUES = (3, 5, 7, 10, 15, 20, 30, 40, 60, 80)


def run_experiment(context: ExperimentContext) -> Iterator[str]:
    """Sweep each baseline's parameter."""
    X, y = context.load_dataset("tables/iris")
    n_clusters = len(set(y))
    parameter_free_scores = context.score_runs(partial(GraphSpectral, n_clusters), X, y)
    scores_by_method = {"parameter-free": parameter_free_scores[None]}
    with context.create_figure("graph-sweep", 3, 2, sharey=True) as axes:
        for method, ax in zip(BASELINES, axes.flat, strict=True):
            symbol = "m" if method in PROTOTYPE_METHODS else "μ₀"
            values = M_VALUES if method in PROTOTYPE_METHODS else MU0_VALUES
            factories = [make_baseline(method, n_clusters, n_prototypes=value, mu0=value) for value in values]
            scores = np.array([context.score_runs(make_model, X, y) for make_model in factories])
            scores_by_method[f"method {method}"] = scores
            ax.errorbar(values, scores.mean(axis=1), scores.std(axis=1), marker=".", capsize=2)
            ax.axhline(parameter_free_scores.mean(), color="C3", linestyle="--", label="parameter-free")
            ax.set(title=f"method {method}", xlabel=symbol)
        for ax in axes[:, 0]:
            ax.set_ylabel("ARI")
        axes[0, 0].legend()
    rows = []
    for name, scores in scores_by_method.items():
        means = scores.mean(axis=1)
        rows.append([name, f"{means.min():.3f}", f"{means.max():.3f}", f"{scores.std(axis=1).max():.3f}"])
    yield f"Iris; ARI over {context.n_runs} runs for each parameter value."
    yield format_table(["method", "lowest mean", "highest mean", "largest deviation"], rows)
    yield "![ARI against m and μ₀ on iris](graph-sweep.png)"
