"""Seeded, labelled clustering problems of many kinds: the guard against fitting the method to the public suites.

Labels start at 1, and 0 marks background noise, which is clustered but not scored.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist
from scipy.stats import special_ortho_group


class Problem(NamedTuple):
    family: str
    X: np.ndarray
    y: np.ndarray


def draw_log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_cluster_sizes(rng, n, k, max_ratio=100):
    """Split about n rows among k groups: evenly half of the time, else unequal by up to `max_ratio` times."""
    ratio = 1 if rng.random() < 0.5 else draw_log_uniform(rng, 2, max_ratio)
    fractions = ratio ** rng.permutation(np.linspace(0, 1, k))
    return np.maximum((n * fractions / fractions.sum()).astype(int), 15)


def draw_rotation(rng, n_features):
    return special_ortho_group.rvs(n_features, random_state=rng) if n_features > 1 else np.ones((1, 1))


def stack_clusters(groups):
    return np.vstack(groups), np.repeat(np.arange(1, len(groups) + 1), [len(group) for group in groups])


def add_background(rng, X, y):
    """Add uniform noise to a third of the problems."""
    n_noise = int(len(X) * rng.uniform(0.02, 0.15)) if rng.random() < 1 / 3 else 0
    noise = rng.uniform(X.min(axis=0), X.max(axis=0), (n_noise, X.shape[1]))
    return np.r_[X, noise], np.r_[y, np.zeros(n_noise, int)]


def generate_gaussians(rng, n, n_features, k, separation):
    """Ellipsoids, each placed `separation` deviations (along the line between them) from its closest neighbour."""
    stretch, spread = rng.uniform(0, 0.6), rng.uniform(0, 0.4)
    shapes = [
        draw_rotation(rng, n_features) * rng.lognormal(0, stretch, n_features) * rng.lognormal(0, spread)
        for _ in range(k)
    ]
    shapes, centers = np.array(shapes), np.zeros((k, n_features))
    for i in range(1, k):
        direction = rng.normal(size=n_features)
        direction /= np.linalg.norm(direction)
        centers[i] = centers[rng.integers(i)] + direction * rng.uniform(0.05, 0.3)
        while True:
            lines = centers[i] - centers[:i]
            lengths = np.linalg.norm(lines, axis=1)
            own_spreads = np.linalg.norm(lines @ shapes[i], axis=1)
            other_spreads = np.linalg.norm(np.einsum("jd,jde->je", lines, shapes[:i]), axis=1)
            if (2 * lengths**2 / (own_spreads + other_spreads)).min() >= separation:
                break
            centers[i] += direction * 0.3
    tails = rng.choice([np.inf, np.inf, 6])
    groups = []
    for size, center, shape in zip(draw_cluster_sizes(rng, n, k), centers, shapes, strict=True):
        radii = 1 if np.isinf(tails) else np.sqrt(tails / rng.chisquare(tails, (size, 1)))
        groups.append(center + radii * rng.normal(size=(size, n_features)) @ shape.T)
    return stack_clusters(groups)


def draw_cluster_count(rng, n, max_count):
    return int(draw_log_uniform(rng, 2, max(min(max_count, n / 30), 2) + 1))


def generate_blobs(rng, n):
    n_features = rng.choice([1, 2, 2, 2, 2, 3])
    k = draw_cluster_count(rng, n, 6 if n_features == 1 else 200)
    return add_background(rng, *generate_gaussians(rng, n, n_features, k, rng.uniform(5, 10)))


def generate_overlap(rng, n):
    return generate_gaussians(
        rng, n, rng.choice([2, 2, 2, 3, 5]), draw_cluster_count(rng, n / 2, 30), rng.uniform(3, 5)
    )


def generate_figure(rng, n):
    """One plane figure of about unit size: a blob, a disc, a bar, an arc, a wave or a hook."""
    t, kind = rng.random(n), rng.integers(6)
    if kind == 0:
        return rng.normal(size=(n, 2)) * rng.uniform(0.1, 0.3, 2)
    if kind == 1:
        angle = rng.uniform(0, 2 * np.pi, n)
        return np.sqrt(t)[:, None] * np.c_[np.cos(angle), np.sin(angle)] * rng.uniform(0.4, 1, 2)
    if kind == 2:
        return rng.uniform(-1, 1, (n, 2)) * [rng.uniform(0.5, 1.5), rng.uniform(0.1, 0.6)]
    if kind == 3:
        angle = t * rng.uniform(0.8, 2) * np.pi
        curve = np.c_[np.cos(angle), np.sin(angle)] * rng.uniform(0.7, 1.5)
    elif kind == 4:
        curve = np.c_[3 * t - 1.5, np.sin(t * rng.uniform(3, 12)) * rng.uniform(0.1, 0.5)]
    else:
        curve = np.c_[np.maximum(3 * t - 1.5, 0), np.maximum(1.5 - 3 * t, 0)] - 0.4
    jitter = rng.normal(size=(n, 2)) if rng.random() < 0.5 else rng.uniform(-1.7, 1.7, (n, 2))
    return curve + jitter * rng.uniform(0.02, 0.1)


def generate_figures(rng, n):
    """Figures pushed together until only a few point spacings separate them."""
    groups, gap = [], rng.uniform(1, 4)
    for size in draw_cluster_sizes(rng, n, draw_cluster_count(rng, n / 4, 12), 10):
        group = generate_figure(rng, size) @ draw_rotation(rng, 2)
        spacing = np.median(KDTree(group).query(group, 6)[0][:, 5])
        if groups:
            earlier_points, direction = KDTree(np.vstack(groups)), draw_rotation(rng, 2)[0]
            group += earlier_points.data.mean(axis=0)
            while np.quantile(earlier_points.query(group[:500])[0], 0.005) < gap * spacing:
                group += direction * 0.05
        groups.append(group)
    return add_background(rng, *stack_clusters(groups))


def generate_rings(rng, n):
    """Concentric rings or shells, spiral arms, or parallel waves."""
    k, kind, noise = rng.integers(2, 3 + min(n // 300, 3)), rng.integers(4), rng.uniform(0.04, 0.17)
    groups = []
    for i, size in enumerate(draw_cluster_sizes(rng, max(n, 200), k, 3)):
        t = rng.random(size)
        if kind < 2:
            points = rng.normal(size=(size, 3 if kind and n > 1500 else 2))
            points *= (i + 0.3) / np.linalg.norm(points, axis=1, keepdims=True)
        elif kind == 2:
            angle = 2 + 5 * np.sqrt(t)
            points = np.c_[np.cos(angle + 2 * np.pi * i / k), np.sin(angle + 2 * np.pi * i / k)]
            points *= angle[:, None] * k / (2 * np.pi)
        else:
            points = np.c_[8 * t, 1.2 * i + 0.7 * np.sin(8 * t)]
        groups.append(points + rng.normal(0, noise, points.shape))
    return add_background(rng, *stack_clusters(groups))


def generate_nested(rng, n):
    """Dense groups inside, or against the edge of, a sparse one."""
    k, n_features = rng.integers(1, 4), rng.choice([2, 2, 3])
    sizes = draw_cluster_sizes(rng, max(n, 200), k + 1, 3)
    sparse, groups = rng.uniform(-1, 1, (sizes[0], n_features)), []
    for size, corner in zip(sizes[1:], rng.permutation([[1, 1], [1, -1], [-1, 1], [-1, -1]]), strict=False):
        half = min((size / sizes[0] / draw_log_uniform(rng, 10, 100)) ** (1 / n_features), 0.3)
        center = np.r_[corner * rng.uniform(0.4, 1), np.zeros(n_features - 2)]
        shape = (
            rng.uniform(-1, 1, (size, n_features)) if rng.random() < 0.5 else rng.normal(0, 0.45, (size, n_features))
        )
        groups.append(center + half * shape)
        sparse = sparse[np.abs(sparse - center).max(axis=1) > half]
    return stack_clusters([sparse, *groups])


def generate_wide(rng, n):
    """Gaussian groups in up to 30 dimensions, spread over up to 500 noisy columns."""
    rank = int(draw_log_uniform(rng, 4, 30))
    X, y = generate_gaussians(rng, n, rank, draw_cluster_count(rng, n, 200), rng.uniform(4.5, 9))
    n_features = int(draw_log_uniform(rng, rank, 500))
    X = X @ np.linalg.qr(rng.normal(size=(n_features, rank)))[0].T
    return X + rng.normal(0, rng.uniform(0, 0.6), X.shape), y


def generate_manifolds(rng, n):
    """Curved sheets of a few dimensions in many columns, as images and embeddings form."""
    n_features, rank, bend = int(draw_log_uniform(rng, 12, 500)), rng.integers(2, 10), rng.uniform(0.4, 1)
    offset, n_latent = rng.uniform(0.5, 1.1), min(n_features, 40)
    groups = []
    for size in draw_cluster_sizes(rng, n, draw_cluster_count(rng, n / 2, 60), 20):
        angles = rng.normal(size=(size, rank)) @ rng.normal(0, bend / rank**0.5, (rank, n_latent))
        sheet = np.cos(angles + rng.uniform(0, 2 * np.pi, n_latent)) * rng.lognormal(0, 0.15)
        groups.append(sheet - sheet.mean(axis=0) + rng.normal(0, offset * n_latent**-0.25, n_latent))
    X, y = stack_clusters(groups)
    X = X @ np.linalg.qr(rng.normal(size=(n_features, n_latent)))[0].T
    return X + rng.normal(0, rng.uniform(0.02, 0.2), X.shape), y


def generate_table(rng, n):
    """A small standardised table: correlated, skewed and rounded columns, some of which say nothing."""
    n, rank = int(draw_log_uniform(rng, 50, 1500)), rng.integers(2, 9)
    X, y = generate_gaussians(rng, n, rank, draw_cluster_count(rng, n, 7), rng.uniform(2.5, 6))
    X = X @ rng.normal(0, rank**-0.5, (rank, rank + rng.integers(1, 20)))
    X = np.c_[X + rng.normal(0, rng.uniform(0.1, 0.8), X.shape), rng.normal(size=(len(X), rng.integers(4)))]
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    for column in X.T:
        kind = rng.integers(5)
        if kind == 0:
            column[:] = np.exp(column * rng.uniform(0.3, 0.9))
        elif kind == 1:
            column[:] = np.round(column * rng.uniform(1, 3))
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def generate_structureless(rng, n):
    """One Gaussian or uniform cloud, round or stretched."""
    n_features = int(draw_log_uniform(rng, 1, 101))
    X = (
        rng.normal(size=(max(n, 200), n_features))
        if rng.random() < 0.5
        else rng.uniform(size=(max(n, 200), n_features))
    )
    return X * rng.lognormal(0, rng.choice([0, 0.5]), n_features), np.ones(len(X), int)


def generate_spherical(rng):
    """Up to 200 separate, round clusters of at least 10 rows, whose centers may form groups."""
    n_features = int(draw_log_uniform(rng, 3, 130))
    k = int(draw_log_uniform(rng, 2, 200))
    centers = rng.normal(size=(k, n_features))
    if rng.random() < 0.3:
        group_centers = rng.normal(0, draw_log_uniform(rng, 0.5, 2), (max(k // 4, 2), n_features))
        centers += rng.choice(group_centers, k)
    centers *= (draw_log_uniform(rng, 5, 14) + 0.4 * n_features**0.5) / pdist(centers).min()
    sizes = draw_log_uniform(rng, 200, 4000) / k * rng.lognormal(0, rng.choice([0, 0.7]), k)
    y = np.repeat(np.arange(k), np.maximum(sizes, 10).astype(int))
    return centers[y] + rng.normal(size=(len(y), n_features)), y + 1


FAMILIES = [
    generate_blobs,
    generate_overlap,
    generate_figures,
    generate_rings,
    generate_nested,
    generate_wide,
    generate_manifolds,
    generate_table,
    generate_structureless,
]


def generate_problem(seed, max_rows=100_000):
    """Draw a problem. The families alternate; most have 150 to 6,000 rows and one in ten has 50 to `max_rows`."""
    rng = np.random.default_rng(seed)
    family = FAMILIES[seed % len(FAMILIES)]
    n = draw_log_uniform(rng, 50, max_rows) if rng.random() < 0.1 else draw_log_uniform(rng, 150, 6000)
    return Problem(family.__name__.removeprefix("generate_"), *family(rng, int(n)))
