"""The methods that the benchmarks compare, each as `method(X, k)` with one fixed setting.

pip install genieclust lumbermark fast-hdbscan evoc umap-learn igraph pydpc
"""

import random
from importlib import import_module

import joblib
import numpy as np
from sklearn import cluster, mixture
from sklearn.metrics import silhouette_score
from sklearn.neighbors import kneighbors_graph

MAX_WARD_ROWS = 20_000
_last_layout = {}


def wrap_estimator(path, **parameters):
    """Wrap the estimator at a dotted path; it is told k unless k is None."""
    module, name = path.rsplit(".", 1)

    def method(X, k):
        count_parameter = {} if k is None else {"n_clusters": k}
        return getattr(import_module(module), name)(**count_parameter, **parameters).fit_predict(X)

    return method


def compute_umap_layout(X):
    from umap import UMAP

    key = joblib.hash(X)
    if key not in _last_layout:
        _last_layout.clear()
        _last_layout[key] = UMAP(n_components=5, min_dist=0.0, random_state=0).fit_transform(X)
    return _last_layout[key]


def run_umap_hdbscan(X, k):
    return wrap_estimator("fast_hdbscan.HDBSCAN", min_cluster_size=max(10, len(X) // 200))(compute_umap_layout(X), None)


def run_leiden(X, k):
    import igraph

    random.seed(0)
    graph = igraph.Graph(X.shape[0], np.transpose(kneighbors_graph(X, 15).nonzero()).tolist()).simplify()
    return np.array(graph.community_leiden("modularity", n_iterations=2).membership)


def run_pydpc(X, k):
    from pydpc import Cluster

    model = Cluster(X, autoplot=False)
    centers = np.argsort(model.density * model.delta)[-k:]
    model.assign(model.density[centers].min() * 0.999, model.delta[centers].min() * 0.999)
    return model.membership


def run_kmeans(X, k):
    return cluster.KMeans(k, n_init=10, random_state=0).fit_predict(X)


def run_ward(X, k):
    """Ward's method takes quadratic memory, so a large input is sampled, and its other rows stay unlabeled."""
    rows = np.sort(np.random.default_rng(0).permutation(len(X))[:MAX_WARD_ROWS])
    labels = np.full(len(X), -1)
    labels[rows] = cluster.AgglomerativeClustering(k).fit_predict(X[rows])
    return labels


def run_kmeans_by_silhouette(X, k):
    """Select the count from 2 to 10 that has the highest silhouette."""
    counts = range(2, min(11, len(X) // 3))
    partitions = [cluster.KMeans(count, n_init=3, random_state=0).fit_predict(X) for count in counts]
    return max(partitions, key=lambda labels: silhouette_score(X, labels, sample_size=2000, random_state=0))


GIVEN_K = {
    "SaddleCut": wrap_estimator("saddlecut.SaddleCut"),
    "Lumbermark": wrap_estimator("lumbermark.Lumbermark"),
    "Genie": wrap_estimator("genieclust.Genie"),
    "spectral": wrap_estimator("sklearn.cluster.SpectralClustering", affinity="nearest_neighbors", random_state=0),
    "k-means": run_kmeans,
    "Ward": run_ward,
    "GMM": lambda X, k: mixture.GaussianMixture(k, n_init=3, random_state=0).fit_predict(X),
    "UMAP + k-means": lambda X, k: run_kmeans(compute_umap_layout(X), k),
}
WITHOUT_K = {
    "SaddleCut": wrap_estimator("saddlecut.SaddleCut"),
    "HDBSCAN (5)": wrap_estimator("fast_hdbscan.HDBSCAN", min_cluster_size=5),
    "HDBSCAN (15)": wrap_estimator("fast_hdbscan.HDBSCAN", min_cluster_size=15),
    "PLSCAN": wrap_estimator("fast_hdbscan.PLSCAN"),
    "EVoC": lambda X, k: wrap_estimator("evoc.EVoC", random_state=0)(X.astype(np.float32), None),
    "Leiden": run_leiden,
    "UMAP + HDBSCAN": run_umap_hdbscan,
    "k-means by silhouette": run_kmeans_by_silhouette,
}
