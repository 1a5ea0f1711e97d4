"""Sandwich covariances for clusters and surveys.

- `scores` holds the estimating equations by row, whichever model they come from;
- `rotation` turns each cluster's rows so that its block of the hat matrix is diagonal;
- `grouping` reads the sandwich from those rows, `freedom` its df, and `lone` what rests on a single cluster;
- `merging` keeps the df quick where both clusters and coefficients are many;
- `units` keeps the effects of many units out of that work;
- `one_way` and `two_way` are the kinds of `Uncertainty`.
"""
