"""From a weighted neighbor graph to a merge tree of its density basins."""
