"""Labeled tables of numbers, categories and missing values: generated ones, and variants of public ones.

Each function yields `Problem`s. Variants of one public table share a `source`, so that they are left out together.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import make_circles, make_moons


class Problem(NamedTuple):
    name: str
    source: str
    table: pd.DataFrame
    labels: np.ndarray


def draw_log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def name_levels(codes, rng):
    """Return strings for integer codes, in an alphabetical order that says nothing about the codes."""
    names = np.array([f"level {chr(97 + index % 26)}{index // 26}" for index in range(codes.max() + 1)], object)
    return rng.permutation(names)[codes]


def discretize(values, n_levels, rng):
    """Cut `values` at random quantiles into codes from 0 to n_levels - 1."""
    fractions = np.cumsum(rng.dirichlet(np.full(n_levels, 4.0)))[:-1]
    return np.searchsorted(np.quantile(values, fractions), values)


def generate_column(latent, kind, rng):
    """Return a column of one `kind` that increases with the standardized `latent` values."""
    if kind == "normal":
        return (latent * draw_log_uniform(rng, 0.1, 1000) + rng.uniform(-100, 100)).round(3)
    if kind == "integer":
        return (latent * rng.uniform(3, 15) + 45).round()
    if kind == "amount":
        return (np.exp(latent * rng.uniform(0.4, 1.5)) * draw_log_uniform(rng, 10, 50_000)).round(2)
    if kind == "count":
        return rng.poisson(np.exp(0.9 * latent) * draw_log_uniform(rng, 1, 20))
    if kind == "zero_inflated":
        return (np.exp(latent) * 200).round(2) * (latent > np.quantile(latent, rng.uniform(0.2, 0.7)))
    if kind == "rating":
        return 1 + discretize(latent, 5, rng)
    return np.array(["no", "yes"], object)[discretize(latent, 2, rng)]


def generate_category(labels, purity, rng):
    """Return a column in which a fraction `purity` of each class has the class's own level."""
    n_levels = rng.integers(2, 8)
    background = rng.choice(n_levels, len(labels), p=rng.dirichlet(np.full(n_levels, 2.0)))
    class_levels = rng.permutation(max(n_levels, labels.max() + 1)) % n_levels
    return name_levels(np.where(rng.random(len(labels)) < purity, class_levels[labels], background), rng)


COLUMN_KINDS = ("normal", "integer", "amount", "amount", "count", "zero_inflated", "rating", "flag")


def add_irrelevant_columns(table, n_columns, rng):
    for index in range(n_columns):
        if rng.random() < 0.35:
            table[f"other_{chr(97 + index)}"] = generate_category(np.zeros(len(table), int), 0, rng)
        else:
            kind = rng.choice(COLUMN_KINDS)
            table[f"other_{chr(97 + index)}"] = generate_column(rng.normal(size=len(table)), kind, rng)


def add_defects(table, rng):
    """Add, each to some tables: a copied column, typing errors, blanks at random, and a block of blanks."""
    n_rows = len(table)
    if rng.random() < 0.2:
        table["copied"] = table[rng.choice(table.columns)]
    numeric_names = [name for name in table.select_dtypes("number") if table[name].nunique() > 20]
    if numeric_names and rng.random() < 0.3:
        name = rng.choice(numeric_names)
        table[name] = table[name] * np.where(rng.permutation(n_rows) < 2, 1000, 1)
    if rng.random() < 0.4:
        table = table.mask(rng.random(table.shape) < rng.uniform(0, 0.2, table.shape[1]))
    if table.shape[1] > 6 and rng.random() < 0.2:
        is_in_block = rng.permutation(table.shape[1]) < 3
        table = table.mask(np.outer(rng.random(n_rows) < 0.35, is_in_block))
    return table


def generate_table(seed, n_classes=None, n_rows=None, loading=None):
    """Return a problem with latent classes, within which `loading` sets the correlation of the numeric columns."""
    rng = np.random.default_rng(seed)
    n_classes = n_classes or int(rng.choice([2, 2, 3, 3, 4, 4, 5, 6, 8]))
    n_rows = n_rows or int(draw_log_uniform(rng, 200, 4000))
    labels = rng.choice(n_classes, n_rows, p=rng.dirichlet(np.full(n_classes, 5.0)))
    n_columns = int(draw_log_uniform(rng, 4, 20))
    n_categories = rng.binomial(n_columns, rng.choice([0, 0.2, 0.5, 0.8, 1]))
    separation = rng.uniform(0.9, 2.2) * (8 / n_columns) ** 0.3
    factors = rng.normal(size=(n_rows, 2))
    random_loading = rng.choice([0, 0.5, 1.0])
    loading = random_loading if loading is None else loading
    table = pd.DataFrame(index=range(n_rows))
    for index in range(n_columns - n_categories):
        noise = factors @ rng.normal(0, loading, 2) + rng.normal(size=n_rows)
        latent = rng.normal(0, separation, n_classes)[labels] + noise / noise.std()
        latent = (latent - latent.mean()) / latent.std()
        table[f"value_{chr(97 + index)}"] = generate_column(latent, rng.choice(COLUMN_KINDS), rng)
    for index in range(n_categories):
        purity = np.clip(rng.normal(0.4 * separation, 0.15), 0.1, 0.95) * (n_classes > 1)
        table[f"choice_{chr(97 + index)}"] = generate_category(labels, purity, rng)
    add_irrelevant_columns(table, rng.integers(0, 7), rng)
    return Problem(f"generated {seed}", f"generated {seed}", add_defects(table, rng), labels)


def generate_large_table(n_rows, is_mixed):
    """Return 20 columns of five classes: all normal, or numbers of every kind and categories, with 5% blanks."""
    rng = np.random.default_rng(0)
    labels = rng.integers(5, size=n_rows)
    table = pd.DataFrame(index=range(n_rows))
    for index in range(20):
        latent = (rng.normal(0, 1.2, 5)[labels] + rng.normal(size=n_rows)) / 1.5
        if not is_mixed:
            column = generate_column(latent, "normal", rng)
        elif index < 12:
            column = generate_column(latent, COLUMN_KINDS[index % len(COLUMN_KINDS)], rng)
        else:
            column = generate_category(labels, 0.5, rng)
        table[f"value_{chr(97 + index)}"] = pd.Series(column).mask(rng.random(n_rows) < 0.05 * is_mixed)
    return Problem("large", "large", table, labels)


def generate_shape_table(seed):
    """Return two curved clusters in different units, beside irrelevant columns and perhaps a related category."""
    rng = np.random.default_rng(seed)
    n_rows = int(draw_log_uniform(rng, 500, 3000))
    if seed % 2:
        X, labels = make_moons(n_rows, noise=0.06, random_state=seed)
    else:
        X, labels = make_circles(n_rows, noise=0.04, factor=0.4, random_state=seed)
    table = pd.DataFrame(X * [3, 800] + [20, 5000], columns=["width", "load"])
    if rng.random() < 0.5:
        table["choice"] = generate_category(labels, 0.6, rng)
    add_irrelevant_columns(table, rng.integers(0, 4), rng)
    return Problem(f"shape {seed}", f"shape {seed}", table, labels)


def read_mixed_tables(data_directory: Path):
    for path in sorted((data_directory / "mixed").glob("*.csv")):
        table = pd.read_csv(path)
        labels = pd.factorize(table.pop("reference"))[0]
        yield Problem(path.stem, path.stem, table, labels)


def read_numeric_tables(data_directory: Path):
    for path in sorted((data_directory / "tables").glob("*.npz")):
        with np.load(path) as arrays:
            table = pd.DataFrame(arrays["X"].astype(float)).add_prefix("value_")
            yield Problem(path.stem, path.stem, table, arrays["y"][0] - 1)


def derive_subsets(problems, n_variants=4):
    """Yield random subsets of the rows, the columns and, where there are many, the classes of each problem."""
    for problem in problems:
        for seed in range(n_variants):
            rng = np.random.default_rng([seed, *problem.table.shape])
            n_classes = problem.labels.max() + 1
            classes = rng.permutation(n_classes)[: rng.integers(min(n_classes, 3), min(n_classes, 8) + 1)]
            is_kept = np.isin(problem.labels, classes) & (rng.random(len(problem.labels)) < 0.8)
            n_columns = problem.table.shape[1]
            table = problem.table.iloc[is_kept, np.sort(rng.permutation(n_columns)[: round(0.7 * n_columns)])]
            labels = pd.factorize(problem.labels[is_kept])[0]
            yield Problem(f"{problem.name} {seed}", problem.source, table.reset_index(drop=True), labels)


def derive_discretized(problems, n_variants=2):
    """Yield each numeric problem with half or nearly all of its columns cut into categories, and with defects."""
    for problem in problems:
        for seed in range(n_variants):
            rng = np.random.default_rng([seed, *problem.table.shape])
            rows = rng.permutation(len(problem.labels))[:2000]
            table = problem.table.iloc[rows, rng.permutation(problem.table.shape[1])[:20]].reset_index(drop=True)
            for name in table.columns[rng.random(table.shape[1]) < (0.5, 0.9)[seed % 2]]:
                table[name] = name_levels(discretize(table[name].to_numpy(), rng.integers(2, 6), rng), rng)
            add_irrelevant_columns(table, rng.integers(0, 4), rng)
            yield Problem(f"{problem.name} {seed}", problem.source, add_defects(table, rng), problem.labels[rows])
