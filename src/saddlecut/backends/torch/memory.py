"""The free memory of a device, and uploads to it."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

_CPU_DEVICE_BYTES = 1 << 28


def get_free_bytes(device: torch.device) -> int:
    """Return the bytes that PyTorch can allocate on `device` now, including its unused reserve."""
    if device.type != "cuda":
        return _CPU_DEVICE_BYTES
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return free_bytes + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def upload_array(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Return `array` on `device`, without synchronizing. The result may share its memory, so it is read-only."""
    return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device, non_blocking=True)


@contextmanager
def translate_out_of_memory() -> Iterator[None]:
    """Turn PyTorch's error for a full device into a ValueError with a remedy."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise ValueError(
            "The GPU ran out of memory, probably because another process is using it. Free its memory, choose "
            "another GPU with device='cuda:N', or use device='cpu', which gives the same labels."
        ) from error
