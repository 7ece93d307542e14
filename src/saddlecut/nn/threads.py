"""PyTorch's thread count."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def limit_torch_threads(n_threads: int) -> Iterator[None]:
    """Set PyTorch's number of threads inside the block."""
    previous_n_threads = torch.get_num_threads()
    torch.set_num_threads(n_threads)
    try:
        yield
    finally:
        torch.set_num_threads(previous_n_threads)
