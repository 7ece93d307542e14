from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

DATA = Path(__file__).parents[2] / "shared" / "data"

# No deadline: the first example of a test may compile kernels.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def load_shared_set():
    """Load a benchmark set such as "shapes/sipu_flame" as (X, its first labelling)."""

    def load(name):
        path = DATA / f"{name}.npz"
        if not path.exists():
            pytest.skip(f"the benchmark set {name} is not in ../shared/data; its terms forbid shipping it")
        with np.load(path) as arrays:
            return arrays["X"].astype(float), arrays["y"][0]

    return load
