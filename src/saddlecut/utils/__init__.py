"""Compilation, threads, progress, parameter validation and array utilities."""
