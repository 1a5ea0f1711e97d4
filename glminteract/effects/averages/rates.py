"""When a count model's precision weights are its exposures."""

import numpy as np

from glminteract.models.model import Model


def is_weighted_rate(model: Model) -> bool:
    """Tell whether the response is counts over their exposure, which is then its ``var_weights``.

    A count family's variance over a weight is that of such a rate. Only whole numbers may be the counts themselves.
    """
    sample, family = model.sample, model.family
    if sample is None or family is None or sample.var_weights is None:
        return False
    return family.is_discrete and family.kind != "binomial" and not np.array_equal(sample.y, np.rint(sample.y))


def has_exposure(model: Model) -> bool:
    """Tell whether the response is a rate whose rows have exposures, as offsets or as weights."""
    has_offset = model.sample is not None and model.sample.offset is not None
    return bool(model.labels.rate) and (has_offset or is_weighted_rate(model))
