"""Convert texts to vectors, with a pretrained sentence model or with TF-IDF."""
