"""A fit's data and design in the forms that other tools read from statsmodels. Each is built when it is read."""

from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import patsy
from statsmodels.base.data import PandasData

from glminteract.errors import GlmInteractError
from glminteract.formula.columns.operands import FactorOperand, NumberOperand, Operand
from glminteract.formula.rows import Rows
from glminteract.formula.spec import DesignSpec


def refuse_absorbed(design: DesignSpec) -> None:
    """Refuse what multiplies the design matrix by `params`, which lack the absorbed effects."""
    if design.absorbed:
        terms = " + ".join(term.label for term in design.absorbed)
        raise GlmInteractError(
            f"This needs the design matrix, and a fit with absorbed factors has none. Write + {terms} for the bar."
        )


class LazyData(PandasData):
    """What statsmodels keeps as ``model.data``."""

    def __init__(self, rows: Rows, response: Any, label: str) -> None:
        design = rows.design
        self._rows, self._cache = rows, {"row_labels": rows.index}
        self.endog, self.orig_endog = response, pd.DataFrame(response, rows.index, copy=False)
        self.xnames, self.ynames, self.formula = list(design.listed_columns), label, design.formula
        self.k_constant = int(frozenset() in design.spanned)
        self.const_idx = self.xnames.index("Intercept") if "Intercept" in self.xnames else None

    @cached_property
    def exog(self) -> Any:
        refuse_absorbed(self._rows.design)
        return self._rows.matrix()

    @property
    def orig_exog(self) -> pd.DataFrame:
        return pd.DataFrame(self.exog, self._rows.index, self.xnames, copy=False)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The rows of the data that were fitted."""
        source, positions = self._rows.source, self._rows.positions
        assert source is not None
        columns = {name: source.series(name).iloc[positions].array for name in source.names}
        return pd.DataFrame(columns, self._rows.index, copy=True)

    @property
    def model_spec(self) -> patsy.DesignInfo:
        """Built anew each time, because patsy's objects cannot be pickled."""
        refuse_absorbed(self._rows.design)
        return design_info(self._rows.design)

    design_info = model_spec  # its name in statsmodels 0.14


@dataclass(frozen=True)
class _Factor:
    """An operand as one of patsy's factors, so that patsy builds our columns, however the formula is spelled."""

    design: DesignSpec
    operand: Operand
    origin: None = None

    def name(self) -> str:
        return self.operand.label

    def eval(self, state: Any, data: Any) -> Any:
        points, complete = self.design.read(self.design.open(data))
        values = points.of(self.operand)
        if isinstance(self.operand, FactorOperand):
            codes = np.full(len(complete), -1)
            codes[complete] = values
            return pd.Series(pd.Categorical.from_codes(codes, pd.Index(self.operand.levels)), _index(data))
        numbers = np.full((len(complete), len(values)), np.nan)
        numbers[complete] = values.T
        return pd.DataFrame(numbers, _index(data))


def _index(data: Any) -> pd.Index | None:
    return data.index if isinstance(data, pd.DataFrame) else None


def design_info(design: DesignSpec) -> patsy.DesignInfo:
    factors = {operand: _Factor(design, operand) for operand in design.operands}
    infos = {}
    for operand, factor in factors.items():
        if isinstance(operand, FactorOperand):
            infos[factor] = patsy.FactorInfo(factor, "categorical", {}, categories=tuple(operand.levels))
        elif isinstance(operand, NumberOperand):
            infos[factor] = patsy.FactorInfo(factor, "numerical", {}, num_columns=len(operand.suffixes))
    terms: dict[patsy.Term, list[patsy.SubtermInfo]] = {}
    for block in design.blocks:
        contrasts = {}
        for operand, coding in zip(block.factors, block.codings, strict=True):
            contrasts[factors[operand]] = patsy.ContrastMatrix(coding.matrix, list(coding.suffixes))
        subterm = patsy.SubtermInfo([factors[operand] for operand in block.operands], contrasts, block.width)
        terms.setdefault(patsy.Term([factors[operand] for operand in block.term.operands]), []).append(subterm)
    return patsy.DesignInfo(design.columns, infos, OrderedDict(terms))
