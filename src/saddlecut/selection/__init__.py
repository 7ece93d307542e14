"""Select the number of clusters, and the tree to cut at that number."""
