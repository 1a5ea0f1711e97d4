"""The sandwich of a survey, whose units are clusters within strata.

- `covariance` holds the classical and the default kinds of `Uncertainty`;
- `working_model` gives the bias and the df of their variances;
- `unconditional` adds the sampling of the rows that an estimate averages over.
"""
