"""SpectralNet's stages. Only `config`, `pairs` and `random_walk` can be imported without PyTorch."""
