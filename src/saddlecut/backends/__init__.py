"""Where the passes over all rows and edges run: in this process, on Dask or on a PyTorch device."""

from typing import Any

from saddlecut.backends.dask import is_dask
from saddlecut.backends.local import LocalBackend
from saddlecut.pipeline.backend import Backend
from saddlecut.utils.devices import find_device
from saddlecut.utils.extras import require_extra


def select_backend(X: Any, device: str = "cpu") -> Backend:
    """Return the back end for the caller's X and the `device` parameter."""
    if is_dask(X):
        if device != "cpu":
            raise ValueError(f"Dask workers compute on their CPUs, so device={device!r} is invalid. Use device='cpu'.")
        require_extra("dask", "A Dask input")
        from saddlecut.backends.dask.backend import DaskBackend

        return DaskBackend()
    if device != "cpu":
        require_extra("torch", f"device={device!r}")
        from saddlecut.backends.torch.backend import TorchBackend

        return TorchBackend(find_device(device))
    return LocalBackend()
