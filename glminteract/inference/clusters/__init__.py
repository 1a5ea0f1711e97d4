"""Sandwich covariances for clusters and surveys.

- `scores` holds the estimating equations by row, whichever model they come from;
- `rotation` turns each cluster's rows so that its block of the hat matrix is diagonal;
- `grouping` reads the sandwich, and what rests on a single cluster, from those rows;
- `freedom` reads the degrees of freedom from them;
- `one_way`, `two_way` and `survey` are the kinds of `Uncertainty`.
"""
