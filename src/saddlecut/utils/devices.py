"""Resolve the `device` parameter."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch


def find_device(name: str) -> "torch.device":
    """Return the device named "cpu", "cuda" or "cuda:N"; raise a ValueError if it is unavailable."""
    import torch

    device = torch.device(name)
    if device.type != "cuda":
        return device
    gpu_count = torch.cuda.device_count()
    if (device.index or 0) < gpu_count:
        return device
    cause = f"PyTorch finds {gpu_count or 'no'} CUDA GPU{'s' * (gpu_count > 1)}"
    if not torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
        cause = "this PyTorch was built without CUDA and can use no GPU"
    raise ValueError(f"device={name!r} is unavailable: {cause}. Use device='cpu'.")
