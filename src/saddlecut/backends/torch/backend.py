"""The back end for a PyTorch device."""

from functools import partial

import numpy as np
import torch

from saddlecut.backends.local import LocalBackend, LocalNeighborLists
from saddlecut.backends.torch.memory import translate_out_of_memory
from saddlecut.backends.torch.projection import Projector
from saddlecut.backends.torch.search import search_on_device
from saddlecut.neighbors import BruteForceIndex, NeighborIndex, build_index
from saddlecut.preprocessing.deduplication import get_rows_per_block
from saddlecut.preprocessing.transform import FeatureTransform
from saddlecut.utils.arrays import Ints, Matrix


class TorchBackend(LocalBackend):
    """A `Backend` that projects dense rows and filters neighbor candidates on `device`. Its results are CPU arrays."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._search = partial(search_on_device, device)

    @translate_out_of_memory()
    def index_rows(self, X: Matrix, rows: Ints, transform: FeatureTransform) -> NeighborIndex:
        if isinstance(X, np.ndarray) and transform.components is not None:
            projector = Projector(transform, self.device)
            points = transform.transform_blocks(X, rows, projector.project_to_host, 4 * get_rows_per_block(X))
        elif transform.is_sparse and transform.components is None:
            return super().index_rows(X, rows, transform)
        else:
            points = transform.transform(X, rows)
        return build_index(points, transform.metric, self._search)

    @translate_out_of_memory()
    def find_neighbors(self, index: NeighborIndex, k: int) -> LocalNeighborLists:
        if isinstance(index, BruteForceIndex):
            return LocalNeighborLists(index.find_neighbors(k, self._search))
        return super().find_neighbors(index, k)
