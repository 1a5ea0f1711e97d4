"""statsmodels' marginal effects, for the models in which they are right."""

from typing import Any

import numpy as np
from statsmodels.discrete.discrete_margins import DiscreteMargins

from glminteract.api.result.model import fit_of
from glminteract.arrays import Array
from glminteract.distributions import t_quantile, t_tail
from glminteract.errors import GlmInteractError
from glminteract.models.model import Model


def check_margins(model: Model, *, dummy: bool) -> None:
    """Refuse unless each variable is one column, each row one observation, and the covariance all that tests need."""
    design, sample = model.design, fit_of(model).sample
    uses = [name for term in design.terms for name in term.names]
    is_spread = len(set(uses)) < len(uses)
    for block in design.blocks:
        if block.width > 1 and (block.numbers or dummy):
            is_spread = True
    if is_spread or model.faults:
        cause = "moves one column at a time"
    elif sample.offset is not None or model.rows.counts is not None:
        cause = "ignores offsets, trials and weights"
    elif model.inference in model.inferences:
        cause = "knows only the classical tests"
    else:
        return
    raise GlmInteractError(
        f'get_margeff {cause}, which is wrong for this model. Use gi.slopes(fit, x, average="observed").'
    )


class Margins(DiscreteMargins):
    """On the df of the coefficients' tests, where statsmodels' are always normal."""

    def __init__(self, result: Any, options: tuple[Any, ...], df: float) -> None:
        self._df = df
        super().__init__(result, options)

    @property
    def pvalues(self) -> Array:
        return 2 * t_tail(np.abs(self.tvalues), self._df)

    def conf_int(self, alpha: float = 0.05) -> Array:
        width = t_quantile(alpha / 2, self._df) * self.margeff_se
        return np.column_stack([self.margeff - width, self.margeff + width])
