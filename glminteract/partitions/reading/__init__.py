"""From a Dask DataFrame to a design, and to each partition's rows of it."""
