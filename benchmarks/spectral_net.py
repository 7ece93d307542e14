"""SpectralNet's accuracy and time, as Markdown.

    python benchmarks/spectral_net.py DATA {sets,stages,mnist,peer-moons,peer-digits}

DATA has the layout that `saddlecut reproduce` reads. The peer benchmarks require the `spectralnet` package.
"""

import argparse
import contextlib
import io
import time
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from saddlecut import SaddleCut, SpectralNet
from saddlecut.metrics import accuracy
from saddlecut.reproduction.context import ExperimentContext, format_table
from saddlecut.reproduction.spectral_net import SETS, generate_half_circles

# The parameters of the peer's own example for two moons.
PEER_MOONS_PARAMETERS = {
    "spectral_batch_size": 712,
    "spectral_epochs": 40,
    "spectral_is_local_scale": False,
    "spectral_n_nbg": 8,
    "spectral_scale_k": 2,
    "spectral_lr": 1e-2,
    "spectral_hiddens": [128, 128, 2],
}
N_MNIST_TRAINING_ROWS = 60_000


def time_call(function, *arguments):
    """Return the function's result and the elapsed seconds."""
    start_time = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - start_time


def benchmark_defaults(context):
    """Score the default parameters over five seeds."""
    rows = []
    for title, name in (SETS | {"banking77": "real/banking77"}).items():
        X, y = generate_half_circles() if name is None else context.load_dataset(name)
        runs = [time_call(SpectralNet(len(set(y)), random_state=seed).fit_predict, X) for seed in range(5)]
        scores = [adjusted_rand_score(y, labels) for labels, _ in runs]
        max_seconds = max(seconds for _, seconds in runs)
        rows.append([title, f"{np.median(scores):.3f}", f"{min(scores):.3f}", f"{max_seconds:.1f} s"])
    return format_table(["set", "median ARI", "lowest ARI", "slowest fit"], rows)


def benchmark_stages(context):
    """Score each variant on one seed."""
    variants = {
        "default": {},
        "`pairs=None`": {"pairs": None},
        "`autoencoder=True`": {"autoencoder": True},
        '`training="batch"`': {"training": "batch"},
        '`training="published"`': {"training": "published"},
    }
    rows = []
    for name in "optdigits", "pbmc3k", "banking77", "mnist_test":
        X, y = context.load_dataset(f"real/{name}")
        n_clusters = len(set(y))
        models = [SaddleCut(n_clusters)] + [SpectralNet(n_clusters, **parameters) for parameters in variants.values()]
        rows.append([name] + [f"{adjusted_rand_score(y, model.fit_predict(X)):.3f}" for model in models])
    return format_table(["set", "SaddleCut", *variants], rows)


def benchmark_mnist(context):
    """Fit the 60,000 training images and predict the 10,000 test images."""
    X, y = context.load_dataset("large/mnist")
    X_train, X_test = np.split(X.astype(np.float32), [N_MNIST_TRAINING_ROWS])
    y_train, y_test = np.split(y, [N_MNIST_TRAINING_ROWS])
    rows = []
    for model in SpectralNet(10), SaddleCut(10):
        _, fit_seconds = time_call(model.fit, X_train)
        labels, predict_seconds = time_call(model.predict, X_test)
        accuracies = [f"{accuracy(y_train, model.labels_):.4f}", f"{accuracy(y_test, labels):.4f}"]
        rows.append([type(model).__name__, *accuracies, f"{fit_seconds:.1f} s", f"{predict_seconds:.2f} s"])
    return format_table(["method", "accuracy, fitted", "accuracy, unseen", "fit", "predict"], rows)


def compare_with_peer(X, y, peer_variants, n_seeds):
    import spectralnet
    import torch

    n_clusters = len(set(y))
    X = X.astype(np.float32)

    def run_peer(parameters, seed):
        torch.manual_seed(seed)
        np.random.seed(seed)  # noqa: NPY002  (the peer has no seed parameter)
        # The peer's default network, whose last width the caller must set to the number of clusters.
        parameters = {"spectral_hiddens": [1024, 1024, 512, n_clusters]} | parameters
        model = spectralnet.SpectralNet(n_clusters, **parameters)
        inputs = torch.tensor(X)
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            model.fit(inputs)
            return model.predict(inputs)

    def run_saddlecut(seed):
        return SpectralNet(n_clusters, random_state=seed).fit_predict(X)

    torch.optim.Adam([torch.zeros(1)])  # excludes the import of PyTorch's compiler from the peer's time
    methods = {"saddlecut": run_saddlecut}
    methods |= {title: partial(run_peer, parameters) for title, parameters in peer_variants.items()}
    rows = []
    for title, run_method in methods.items():
        runs = [time_call(run_method, seed) for seed in range(n_seeds)]
        accuracies = ", ".join(f"{accuracy(y, labels):.4f}" for labels, _ in runs)
        rows.append([title, accuracies, f"{np.median([seconds for _, seconds in runs]):.1f} s"])
    return format_table(["method", "accuracy by seed", "median time"], rows)


def benchmark_peer_moons(context):
    X, y = make_moons(7000, noise=0.075, random_state=0)
    variants = {"spectralnet, defaults": {}, "spectralnet, its example's parameters": PEER_MOONS_PARAMETERS}
    return compare_with_peer(X, y, variants, context.n_runs)


def benchmark_peer_digits(context):
    X, y = context.load_dataset("real/mnist_test")
    return compare_with_peer(X / 255, y, {"spectralnet, defaults": {}}, context.n_runs)


BENCHMARKS = {
    "sets": benchmark_defaults,
    "stages": benchmark_stages,
    "mnist": benchmark_mnist,
    "peer-moons": benchmark_peer_moons,
    "peer-digits": benchmark_peer_digits,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("benchmark", choices=BENCHMARKS)
    parser.add_argument("--seeds", type=int, default=1, help="runs of each method in the peer benchmarks")
    options = parser.parse_args()
    for n_features in 2, 100:  # load PyTorch and the compiled kernels
        SpectralNet(2).fit(np.random.default_rng(0).normal(size=(200, n_features)).astype(np.float32))
    print(BENCHMARKS[options.benchmark](ExperimentContext(options.data, Path(), options.seeds)))


if __name__ == "__main__":
    main()
