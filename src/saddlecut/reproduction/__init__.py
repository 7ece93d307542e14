"""The two papers' experiments. Each is a module whose `run_experiment(context)` yields blocks of Markdown."""

# Maps each value of `--only` to its module in this package.
EXPERIMENTS = {
    "graphs": "graphs",
    "graph-sweep": "graph_sweep",
    "peaks": "peaks",
    "peak-sweep": "peak_sweep",
    "densities": "densities",
    "spectralnet": "spectral_net",  # last, since only it requires PyTorch
}
