"""Spectral clustering of a graph: component handling, the eigensolver and label assignment."""
