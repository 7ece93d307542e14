"""Projection and neighbor search on a PyTorch device, with the same results as on the CPU."""
