"""Density estimates, density peaks and their basins."""
