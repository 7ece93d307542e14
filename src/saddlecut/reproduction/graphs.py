"""The graph paper's main comparison: its method against methods 1 to 6 on eleven data sets."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from sklearn.decomposition import PCA

from saddlecut import GraphSpectral, PrototypeSpectral, plot, reduced_graph
from saddlecut.metrics import edge_percentage
from saddlecut.reproduction.context import ExperimentContext, format_mean_std, format_table
from saddlecut.utils.arrays import Floats, Ints

# The paper's E% and ARI.
PUBLISHED = {
    "shapes/paper_sparse303": (16.06, 0.957),
    "shapes/paper_ring238": (6.32, 0.974),
    "shapes/paper_sparse622": (1.45, 1.000),
    "shapes/paper_circlesincos1304": (0.51, 0.700),
    "tables/iris": (4.45, 0.723),
    "tables/wine": (7.83, 0.930),
    "tables/breast_wisconsin": (3.48, 0.872),
    "real/satimage": (0.28, 0.470),
    "real/mnist_test": (1.07, 0.453),
    "real/pendigits": (0.52, 0.671),
    "tables/magic": (0.41, 0.059),
}
PROTOTYPE_METHODS = {
    1: ("kmeans", "local-scale"),
    2: ("kmeans", "conn"),
    3: ("som", "conn"),
    4: ("kmeans", "hybrid"),
    5: ("som", "hybrid"),
}
BASELINES = range(1, 7)
# Two pairs of m and μ₀, used for every data set.
_BASELINE_PARAMETERS = ((36, 7), (100, 20))


def make_baseline(method: int, n_clusters: int, n_prototypes: int, mu0: int) -> Callable[..., Any]:
    """Return a factory for one of the paper's methods 1 to 6."""
    if method not in PROTOTYPE_METHODS:
        return partial(GraphSpectral, n_clusters, "refined", mu0=mu0)
    prototypes, similarity = PROTOTYPE_METHODS[method]
    return partial(PrototypeSpectral, n_clusters, n_prototypes, prototypes, similarity)


def run_experiment(context: ExperimentContext) -> Iterator[str]:
    """Score every method on every data set, and draw the graphs of the synthetic ones."""
    parameter_free_rows = []
    baseline_rows = []
    with context.create_figure("graphs", 4) as axes:
        unused_axes = iter(axes)
        for name, (published_edges, published_ari) in PUBLISHED.items():
            X, y = _load_preprocessed(context, name)
            title = name.split("/")[1].removeprefix("paper_")
            n_clusters = len(set(y))
            graph = reduced_graph(X)
            ari = format_mean_std(context.score_runs(partial(GraphSpectral, n_clusters), X, y))
            edges = f"{edge_percentage(graph):.2f}"
            parameter_free_rows.append(
                [title, graph.nnz // 2, edges, f"{published_edges:.2f}", ari, f"{published_ari:.3f}"]
            )
            for n_prototypes, mu0 in _BASELINE_PARAMETERS:
                factories = [make_baseline(method, n_clusters, n_prototypes, mu0) for method in BASELINES]
                cells = [format_mean_std(context.score_runs(make_model, X, y)) for make_model in factories]
                baseline_rows.append([title, f"{n_prototypes}, {mu0}", *cells])
            if X.shape[1] == 2:
                ax = plot.graph(X, graph, next(unused_axes), labels=GraphSpectral(n_clusters).fit_predict(X))
                ax.set(title=title, xticks=[], yticks=[])
    yield f"The parameter-free graph; ARI over {context.n_runs} runs."
    yield format_table(["set", "edges", "E%", "E%, paper", "ARI", "ARI, paper"], parameter_free_rows)
    yield "![The graphs of the four synthetic sets](graphs.png)"
    yield f"Methods 1 to 6; ARI over {context.n_runs} runs."
    yield format_table(["set", "m, μ₀", *map(str, BASELINES)], baseline_rows)


def _load_preprocessed(context: ExperimentContext, name: str) -> tuple[Floats, Ints]:
    """Load a data set with the paper's preprocessing."""
    X, y = context.load_dataset(name)
    if name == "tables/wine":
        X = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    elif name == "real/mnist_test":
        X = PCA(100, random_state=0).fit_transform(X)
    return X, y
