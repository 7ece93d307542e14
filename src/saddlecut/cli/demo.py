"""`saddlecut demo`: run the default method on generated shapes, handwritten digits and a mixed table."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from saddlecut.cli.mixed_summary import format_treatments
from saddlecut.cli.summary import print_clusters, summarize_clusters, summarize_fit
from saddlecut.description import describe_clusters
from saddlecut.estimators.saddle_cut import SaddleCut
from saddlecut.report import build_report
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.atomic import write_atomically
from saddlecut.utils.extras import require_extra

_DIGITS_PER_CLUSTER = 14


def run_demo(image_path: Path) -> None:
    """Cluster the data sets with default parameters, print the results, and save an image and an HTML report."""
    require_extra("plot", "The demo")
    print("The first run after installing compiles for some seconds.\n")
    points, shape_labels = generate_shapes()
    digits, digit_labels = load_digits(return_X_y=True)
    shape_model = _fit_and_print("Shapes", points, shape_labels)
    digit_model = _fit_and_print("Handwritten digits", digits, digit_labels)
    customers, customer_labels = generate_customers()
    _fit_and_print("Customers, with categories and blanks", customers, customer_labels, metric="mixed")
    with write_atomically(image_path) as temporary_path:
        _draw_figure(points, digits, shape_model, digit_model).savefig(temporary_path, dpi=110)
    report_path = image_path.with_suffix(".html")
    build_report(digit_model, digits, table={"digit": digit_labels}, title="Handwritten digits").save(report_path)
    print(f"Saved {image_path}, and a report on the digits to open in a browser: {report_path}")


def generate_shapes() -> tuple[Floats, Ints]:
    """Return the points and labels of two spiral arms, a ring around a blob, two touching blobs and a wave."""
    rng = np.random.default_rng(0)

    def add_noise(x: Floats, y: Floats, standard_deviation: float) -> Floats:
        return np.asarray(np.c_[x, y] + rng.normal(0, standard_deviation, (len(x), 2)))

    first_arm, second_arm = 1.5 + 7 * np.sqrt(rng.random((2, 900)))
    ring_angles = rng.uniform(0, 2 * np.pi, 900)
    wave_positions = rng.random(900)
    shapes = [
        add_noise(0.35 * first_arm * np.cos(first_arm), 0.35 * first_arm * np.sin(first_arm), 0.11),
        add_noise(-0.35 * second_arm * np.cos(second_arm), -0.35 * second_arm * np.sin(second_arm), 0.11),
        add_noise(6 + 1.8 * np.cos(ring_angles), 1.4 + 1.8 * np.sin(ring_angles), 0.13),
        rng.normal([6, 1.4], 0.35, (300, 2)),
        rng.normal([4.7, -2.2], 0.45, (500, 2)),
        rng.normal([6.9, -2.2], 0.4, (400, 2)),
        add_noise(11 * wave_positions - 3, 0.45 * np.sin(14 * wave_positions) - 4.7, 0.13),
    ]
    return np.vstack(shapes), np.repeat(np.arange(len(shapes)), [len(shape) for shape in shapes])


def generate_customers() -> tuple[pl.DataFrame, Ints]:
    """Return a table of four segments, with an identifier, an unrelated column, blanks and a mistyped income."""
    rng = np.random.default_rng(0)
    n_rows = 2000
    labels = rng.choice(4, n_rows, p=[0.35, 0.3, 0.2, 0.15])

    def draw_category(*levels: str) -> list[str]:
        codes = np.where(rng.random(n_rows) < 0.8, labels, rng.integers(4, size=n_rows))
        return [levels[code] for code in codes]

    income = rng.lognormal(np.log([24_000, 62_000, 34_000, 140_000])[labels], 0.45).round(-2)
    income[rng.random(n_rows) < 0.1] = np.nan
    income[0] = 9_999_999
    columns = {
        "customer_id": np.arange(n_rows) + 1001,
        "age": rng.normal(np.array([26, 41, 68, 50])[labels], 5).round(),
        "income": income,
        "visits": rng.poisson(np.array([12, 5, 3, 1.5])[labels]),
        "plan": draw_category("prepaid", "family", "basic", "premium"),
        "channel": draw_category("app", "web", "store", "web"),
        "payment": draw_category("wallet", "debit", "invoice", "credit"),
        "gender": rng.choice(["female", "male"], n_rows),
    }
    return pl.DataFrame(columns), labels


def _fit_and_print(title: str, X: Any, true_labels: Ints, metric: str = "euclidean") -> SaddleCut:
    model = SaddleCut(metric=metric).fit(X)
    ari = adjusted_rand_score(true_labels, model.labels_)
    print(f"{title}: {true_labels.max() + 1} true groups, adjusted Rand index {ari:.2f}.")
    if metric == "mixed":
        diagnostics: dict[str, Any] = model.diagnostics_
        print(*format_treatments(diagnostics["columns"]), sep="\n")
        for row in describe_clusters(X, model.labels_).unique("cluster", maintain_order=True).iter_rows(named=True):
            print(f"Cluster {row['cluster']}: {row['name']}")
    results = {"cluster": model.labels_, "probability": model.probabilities_}
    print_clusters(summarize_clusters(results) | summarize_fit(model))
    print()
    return model


def _draw_figure(points: Floats, digits: Floats, shape_model: SaddleCut, digit_model: SaddleCut) -> Any:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.6), layout="constrained")
    shape_axes, digit_axes = figure.subplots(1, 2)
    colors = shape_model.labels_ % 10
    shape_axes.scatter(points[:, 0], points[:, 1], c=colors, s=4, cmap="tab10", vmin=-0.5, vmax=9.5, linewidths=0)
    peaks = points[shape_model.exemplars_]
    shape_axes.scatter(peaks[:, 0], peaks[:, 1], marker="^", c="black", s=30)
    shape_axes.set(title=f"{shape_model.n_clusters_} clusters of shapes, with their density peaks", aspect="equal")
    shape_axes.set_axis_off()

    rng = np.random.default_rng(0)
    image_rows = []
    for label in range(digit_model.n_clusters_):
        members = rng.permutation(digits[digit_model.labels_ == label])
        images = np.resize(members, (_DIGITS_PER_CLUSTER, 64)).reshape(-1, 8, 8)
        image_rows.append(np.hstack(list(np.pad(images, ((0, 0), (1, 1), (0, 1))))))
    digit_axes.imshow(np.vstack(image_rows), cmap="gray_r")
    digit_axes.set(title=f"{digit_model.n_clusters_} clusters of digits, each row sampled from one")
    digit_axes.set_axis_off()
    return figure
