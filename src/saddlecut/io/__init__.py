"""Read files as tables with typed columns, and write them back with result columns."""
