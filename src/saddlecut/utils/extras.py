"""Report a missing optional dependency."""

from importlib.util import find_spec
from typing import Literal, TypeAlias

Extra: TypeAlias = Literal["anndata", "dask", "fcs", "plot", "text", "torch"]

# Per extra: the top-level modules that it provides, and the argument of `pip install` that installs them.
_EXTRAS: dict[str, tuple[tuple[str, ...], str]] = {
    "anndata": (("anndata",), "anndata"),
    "dask": (("cryptography", "dask", "distributed"), "'dask[array,distributed]' cryptography"),
    "fcs": (("flowio",), "flowio"),
    "plot": (("matplotlib",), "matplotlib"),
    "text": (
        ("huggingface_hub", "onnx", "onnxruntime", "safetensors", "tokenizers"),
        "huggingface-hub onnx onnxruntime safetensors 'tokenizers>=1'",
    ),
    "torch": (("torch",), "torch"),
}


def is_extra_installed(extra: Extra) -> bool:
    """Return whether the modules of `extra` can be imported, without importing them."""
    module_names, _ = _EXTRAS[extra]
    return all(find_spec(name) is not None for name in module_names)


def require_extra(extra: Extra, feature: str) -> None:
    """Raise an ImportError if `extra` is not installed. `feature` is the subject of the message: "SpectralNet"."""
    if not is_extra_installed(extra):
        _, requirement = _EXTRAS[extra]
        raise ImportError(f"{feature} needs the extra saddlecut[{extra}]. Add it with: pip install {requirement}")
