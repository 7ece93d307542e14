"""Training pairs for a user's own Siamese network."""

from types import SimpleNamespace
from typing import Any

from sklearn.base import BaseEstimator

from saddlecut.nn.pairs import PAIR_METHODS, Pairs, PairSelector, map_pairs_to_rows
from saddlecut.preprocessing.model_input import read_rows
from saddlecut.preprocessing.unprojected import UnprojectedPointSet
from saddlecut.utils.parameters import (
    N_JOBS,
    POSITIVE_INTEGER,
    SEED,
    check_parameters,
    integer_at_least,
    make_generator,
    one_of,
)
from saddlecut.utils.threads import limit_threads

PAIR_CONSTRAINTS = {
    "pairs": one_of(*PAIR_METHODS),
    "n_neighbors": POSITIVE_INTEGER,
    "mu0": integer_at_least(2),
    "random_state": SEED,
}


def siamese_pairs(
    X: Any,
    pairs: str = "parameter-free",
    *,
    n_neighbors: int = 2,
    mu0: int = 7,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Pairs:
    """Return positive and negative pairs of rows for training a Siamese network. PyTorch is not required.

    A row has as many negatives as positives, unless too few other rows remain. Identical rows are not paired with
    each other. They get the same partners, and a partner with duplicates is identified by its first row.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        The rows to pair.
    pairs : {"parameter-free", "refined", "knn"}, default="parameter-free"
        A row's positives are the neighbors that it selects in the parameter-free graph, those that it selects by the
        μ₀ rule, or its `n_neighbors` nearest. Its negatives are the farthest of its 1,000 nearest neighbors or, with
        "knn", a random sample of the other rows.
    n_neighbors : int, default=2
        The number of positives per row with "knn".
    mu0 : int, default=7
        The μ₀ of "refined".
    random_state : int, Generator, RandomState or None, default=0
        The seed of "knn". The other methods are deterministic.
    n_jobs : int or None, default=None
        The number of threads, as in `SaddleCut`.

    Returns
    -------
    positive, negative : ndarray of int64 of shape (n_pairs, 2)
        The index of a row, then that of its partner. A pair that both rows select is listed in both orders.

    Examples
    --------
    >>> positive, negative = siamese_pairs([[0], [1], [10], [12]], "knn", n_neighbors=1)
    >>> positive.tolist()
    [[0, 1], [1, 0], [2, 3], [3, 2]]
    """
    arguments = SimpleNamespace(pairs=pairs, n_neighbors=n_neighbors, mu0=mu0, random_state=random_state, n_jobs=n_jobs)
    check_parameters(arguments, **PAIR_CONSTRAINTS, n_jobs=N_JOBS)
    selector = PairSelector(pairs, n_neighbors, mu0)
    with limit_threads(n_jobs):
        point_set = UnprojectedPointSet(read_rows(BaseEstimator(), X, reset=True))
        point_pairs = selector.select_pairs(point_set.points, point_set.unit, make_generator(random_state))
    return map_pairs_to_rows(point_pairs, point_set.point_of_row, point_set.row_of_point)
