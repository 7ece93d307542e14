"""Distances on a device that have the same bits as those of the CPU kernels."""

import torch

from saddlecut.neighbors.simd import ROW_LANES


def compute_squared_distances(queries: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    """Return float32 squared distances along the last axis, summed in the order of `simd.compute_reduced_distance`."""
    terms = (points - queries).float().square_()
    sums = terms.new_zeros((*terms.shape[:-1], ROW_LANES))
    for lanes in terms.split(ROW_LANES, dim=-1):  # type: ignore[no-untyped-call]
        sums[..., : lanes.shape[-1]].add_(lanes)
    while half := sums.shape[-1] // 2:
        sums = sums[..., :half] + sums[..., half:]
    return sums[..., 0].contiguous()
