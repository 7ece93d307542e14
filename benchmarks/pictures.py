"""Draw the pictures of the default method into docs/images, from generated data."""

import warnings
from pathlib import Path

from matplotlib.figure import Figure
from peers import GIVEN_K, WITHOUT_K
from problems import generate_problem
from scipy.cluster.hierarchy import dendrogram
from suites import MAX_GENERATED_ROWS, N_GENERATED, TEST_SEED, count_classes, fill_unlabeled, score_labels

from saddlecut import SaddleCut
from saddlecut.cli.demo import generate_shapes, run_demo

IMAGE_DIRECTORY = Path(__file__).parents[1] / "docs" / "images"
GALLERY = {"SaddleCut, no k": WITHOUT_K["SaddleCut"], "HDBSCAN, no k": WITHOUT_K["HDBSCAN (15)"]} | {
    f"{name}, k given": GIVEN_K[name] for name in ("SaddleCut", "Lumbermark", "spectral", "GMM")
}


def draw_points(axes, points, colors, cmap="tab20", size=3):
    axes.scatter(*points.T, c=colors, s=size, cmap=cmap, linewidths=0)
    axes.set(xticks=[], yticks=[])


def draw_stages():
    X, _ = generate_shapes()
    model = SaddleCut().fit(X)
    hierarchy = model.get_stages().hierarchy
    point = model.get_stages().point_set.point_of_row
    figure = Figure(figsize=(13, 3.1), layout="constrained")
    density, basins, tree, result = figure.subplots(1, 4)
    draw_points(density, X, hierarchy.graph.statistics.log_density[point], "viridis")
    draw_points(basins, X, hierarchy.basin_of_point[point] * 7 % 20)
    draw_points(result, X, model.labels_, "tab10")
    linkage = model.to_linkage(30)
    height = linkage[-model.n_clusters_ : len(linkage) - model.n_clusters_ + 2, 2].mean()
    dendrogram(linkage, ax=tree, no_labels=True, color_threshold=height, above_threshold_color="gray")
    tree.axhline(height, color="black", linestyle=":")
    titles = ["density", f"{hierarchy.tree.n_leaves:,} basins", "the top of the tree", f"{model.n_clusters_} clusters"]
    for axes, title in zip(figure.axes, titles, strict=True):
        axes.set(title=title, yticks=[])
    return figure


def draw_gallery():
    """Draw the first two-column problem of 1,000 rows or more in each family, whatever the result."""
    problems = {}
    seeds = range(TEST_SEED, TEST_SEED + N_GENERATED)
    for family, X, y in (generate_problem(seed, MAX_GENERATED_ROWS) for seed in seeds):
        if X.shape[1] == 2 and len(X) >= 1000 and y.max() > 1:
            problems.setdefault(family, (X, y))
    figure = Figure(figsize=(2 * len(GALLERY), 2 * len(problems)), layout="constrained")
    for row, (X, y) in zip(figure.subplots(len(problems), len(GALLERY)), problems.values(), strict=True):
        for axes, (name, method) in zip(row, GALLERY.items(), strict=True):
            labels = fill_unlabeled(X, method(X, count_classes(y) if "given" in name else None))
            draw_points(axes, X, labels % 20, size=2)
            axes.set_title(f"{name}: {score_labels(labels, y):.2f}", fontsize=9)
    return figure


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_demo(IMAGE_DIRECTORY / "demo.png")
    (IMAGE_DIRECTORY / "demo.html").unlink()
    draw_stages().savefig(IMAGE_DIRECTORY / "stages.png", dpi=90)
    draw_gallery().savefig(IMAGE_DIRECTORY / "gallery.png", dpi=80)
