"""The IDPCA paper's Fig. 2: how well γ separates three centers from the other rows, under five densities."""

from collections.abc import Iterator

import numpy as np
from sklearn.datasets import make_blobs

from saddlecut import IDPCA, DensityPeaks, plot
from saddlecut.reproduction.context import ExperimentContext, format_table

_CENTERS = ((0, 0), (6, 0), (3, 5))


def run_experiment(context: ExperimentContext) -> Iterator[str]:
    """Compare the third γ with the fourth. The paper's data is unknown, so each run samples three Gaussians."""
    models = {
        "cutoff": DensityPeaks(3, "cutoff", dc=1),
        "Gaussian": DensityPeaks(3, dc=1),
        "DPC-KNN": DensityPeaks(3, "knn", n_neighbors=4),
        "FKNN-DPC": DensityPeaks(3, "fknn", n_neighbors=4),
        "IDPCA": IDPCA(3, n_neighbors=4, r=2, dc=1),
    }
    samples = [make_blobs(300, centers=_CENTERS, random_state=seed)[0] for seed in range(context.n_runs)]
    rows = []
    with context.create_figure("densities", len(models)) as axes:
        for ax, (name, model) in zip(axes, models.items(), strict=True):
            gammas = np.array([np.sort(model.fit(X).gamma_) for X in samples])
            ratios = gammas[:, -3] / gammas[:, -4]
            rows.append([name, f"{ratios.mean():.1f} ± {ratios.std():.1f}"])
            plot.gamma_curve(model, ax, top=15).set(title=name, ylabel=None)
        axes[0].set_ylabel("γ")
    yield f"The third γ divided by the fourth, in {context.n_runs} samples of three Gaussians (K = 4, d_c = 1, r = 2)."
    yield format_table(["density", "ratio"], rows)
    yield "![Sorted γ under five densities](densities.png)"
