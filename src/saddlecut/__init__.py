"""Find clusters of any shape without tuning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from saddlecut.utils.version import __version__ as __version__

if TYPE_CHECKING:
    from saddlecut.estimators.density_peaks import DensityPeaks
    from saddlecut.estimators.graph_spectral import GraphSpectral
    from saddlecut.estimators.idpca import IDPCA
    from saddlecut.estimators.prototype_spectral import PrototypeSpectral
    from saddlecut.estimators.reduced_graph import ReducedGraph, reduced_graph
    from saddlecut.estimators.saddle_cut import SaddleCut
    from saddlecut.estimators.siamese_pairs import siamese_pairs
    from saddlecut.estimators.spectral_net import SpectralNet
    from saddlecut.persistence import load

__all__ = [
    "IDPCA",
    "DensityPeaks",
    "GraphSpectral",
    "PrototypeSpectral",
    "ReducedGraph",
    "SaddleCut",
    "SpectralNet",
    "load",
    "reduced_graph",
    "siamese_pairs",
]

# Imported on first use, so that the command line starts without loading NumPy, numba and scikit-learn.
_LAZY_IMPORTS = {
    "DensityPeaks": "saddlecut.estimators.density_peaks",
    "IDPCA": "saddlecut.estimators.idpca",
    "GraphSpectral": "saddlecut.estimators.graph_spectral",
    "PrototypeSpectral": "saddlecut.estimators.prototype_spectral",
    "ReducedGraph": "saddlecut.estimators.reduced_graph",
    "SaddleCut": "saddlecut.estimators.saddle_cut",
    "SpectralNet": "saddlecut.estimators.spectral_net",
    "load": "saddlecut.persistence",
    "reduced_graph": "saddlecut.estimators.reduced_graph",
    "siamese_pairs": "saddlecut.estimators.siamese_pairs",
}
_LAZY_SUBMODULES = ("metrics", "plot", "report", "scanpy")


def __getattr__(name: str) -> Any:
    if name in _LAZY_SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _LAZY_IMPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY_IMPORTS[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
