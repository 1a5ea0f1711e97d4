"""Rows that stay in the partitions of a Dask DataFrame.

Each partition is read into the ordinary `Rows` and `Sample` of one shared design, so the ordinary code runs on it.
What the package needs of the rows is then of two kinds.

- **Sums** add over partitions: scores and informations, sandwiches, counts by cell, and averages. Each takes a *pass*.
- **Examples** prove the rest. Rows that span the design show its rank, and rows that are not separated show that
  the whole is not. So a sample is kept in memory, with every level and every extreme: the *witnesses*. Where they
  lack rank or are separated, a pass looks for rows that say otherwise, and those join them.

`reading` learns the design and makes the passes, and `fitting` finds the maximum and its errors. Dask itself is
imported only where its frames are handled.
"""
