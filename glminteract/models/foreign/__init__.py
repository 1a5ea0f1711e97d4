"""Fits that the user made with statsmodels. Importing an adapter registers it.

An adapter in `classes` names what its class uses, and builds a `Model` from these shared pieces:

- `dispatch` finds the adapter, and refuses results that no adapter could trust;
- `reading` rebuilds the rows from the fit's data frame, and checks them against the fit;
- `refitting` runs our solver on them, which gives the audit;
- `reconciling` chooses between the fit's numbers and ours, where both are of the same GLM;
- `adopting` takes the fit's numbers, where the model is not a GLM.
"""

from glminteract.models.foreign import classes, dispatch

__all__ = ["classes", "dispatch"]
