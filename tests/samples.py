"""Small labeled inputs for the tests."""

import numpy as np
from sklearn.datasets import make_moons


def generate_moons(row_count, seed=0):
    return make_moons(row_count, noise=0.05, random_state=seed)


def generate_blobs(centers, sizes, standard_deviation=1.0, seed=0):
    centers = np.asarray(centers, float)
    y = np.repeat(np.arange(len(centers)), sizes)
    noise = np.random.default_rng(seed).normal(0, standard_deviation, (len(y), centers.shape[1]))
    return centers[y] + noise, y


def generate_three_blobs(seed=0):
    return generate_blobs([[0, 0], [12, 0], [0, 40]], [200, 150, 100], seed=seed)


def generate_customers(n_rows, seed=0):
    """Return a pandas frame whose overlapping numbers and categories together give three clusters, and the labels."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    labels = np.arange(n_rows) % 3

    def draw_category(*levels):
        return np.array(levels)[np.where(rng.random(n_rows) < 0.85, labels, rng.integers(0, 3, n_rows))]

    columns = {
        "age": rng.normal(np.array([28, 42, 58])[labels], 7).round(),
        "income": rng.lognormal(np.array([10, 11.2, 10.6])[labels], 0.4).round(2),
        "visits": rng.poisson(np.array([9, 2, 5])[labels]),
        "plan": draw_category("basic", "family plus", "none"),
        "channel": draw_category("app", "web", "store"),
        "payment": draw_category("card", "invoice", "cash"),
        "gender": rng.choice(["female", "male"], n_rows),
    }
    return pd.DataFrame(columns), labels


def generate_locations():
    """Return a pandas frame of three clusters, one of them on longitude 180, and the labels."""
    import pandas as pd

    labels = np.arange(450) % 3
    X = np.array([[-17, 180], [-20, 175], [-14, 186]])[labels] + np.random.default_rng(0).normal(0, 0.3, (450, 2))
    return pd.DataFrame({"latitude": X[:, 0], "longitude": (X[:, 1] + 180) % 360 - 180}).round(5), labels
