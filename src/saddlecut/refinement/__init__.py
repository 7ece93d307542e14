"""From a cut of the tree to the final partition: refine the boundaries, number the clusters, and label rows."""
