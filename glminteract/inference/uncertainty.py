"""One object says how uncertain a function of the parameters is. Nothing else knows of covariances or df."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.estimability import OK
from glminteract.errors import GlmInteractError
from glminteract.fitting.data.sampling import Sampling
from glminteract.inference.functions import Evaluated, Functions
from glminteract.inference.pivots import Pivot, WaldPivot


@dataclass(frozen=True)
class Errors:
    """Standard errors of rows by responses, and what broadcasts against them."""

    error: Array  # NaN where it is withheld
    df: Array | float
    reason: Array | str = ""  # read only where the error is withheld
    status: Array | int = OK  # worse than ok where a response's own values do not determine a row
    estimate: Array | None = None  # replaces the rows' values at the parameters, as a pooled estimate does


@dataclass(frozen=True)
class Restriction:
    """The hypothesis that some independent, estimable functions have given values."""

    functions: Functions
    departures: Array  # the estimates minus those values, in rows by responses
    separated: str = ""  # the cause, if any of the functions is separated
    given: "Restriction | None" = None  # a part of the hypothesis that is assumed, so that only the rest is tested
    null: Array | float = 0.0


@dataclass(frozen=True)
class Joint:
    """A test of several df, for each response. ``chi2 / df`` follows F on `df` and `df_resid`."""

    chi2: Array
    df: Array
    df_resid: Array | float = np.inf
    status: Array | int = OK
    reason: Array | str = ""  # read only where there is no test
    method: str = ""  # the test's name, unless it is Wald's
    remark: str = ""  # what was done to its covariance

    @classmethod
    def withheld(cls, df: int, df_resid: Array | float, reason: str, status: int = OK) -> "Joint":
        return cls(np.full(1, np.nan), np.array([df]), df_resid, status, reason)

    def __sub__(self, other: "Joint") -> "Joint":
        """Return the test of what this hypothesis adds to a smaller one."""
        return replace(
            self,
            chi2=np.maximum(self.chi2 - other.chi2, 0),
            df=self.df - other.df,
            status=np.maximum(self.status, other.status),
            reason=np.where(np.isnan(self.chi2), self.reason, other.reason),
        )


def with_lengths(spread: Array, errors: Array) -> Array:
    """Return a root with the correlations of `spread` and these standard errors, which may be each row's own."""
    lengths = np.linalg.norm(spread, axis=1)
    return spread * (errors / np.where(lengths > 0, lengths, 1))[:, None]


class Uncertainty(ABC):
    """Errors, degrees of freedom, tests and intervals for any functions of a model's parameters."""

    label: str  # names the covariance in a footnote
    df: float | Array  # of the reference distribution, before any that is particular to a row

    @property
    def is_robust(self) -> bool:
        """Whether the errors rest on the residuals rather than the likelihood, so that deviances cannot test."""
        return False

    @property
    def trusts_family(self) -> bool:
        """Whether the errors would be wrong if the response varied more than its family says."""
        return not self.is_robust

    @property
    def counted_sampling(self) -> Sampling | None:
        """A survey's design, if the errors count the sampling of the rows that an estimate averages over."""
        return None

    @abstractmethod
    def errors(self, functions: Functions) -> Errors:
        """Return the rows' standard errors. Those of undetermined rows are ignored."""

    @abstractmethod
    def spread(self, functions: Functions) -> Array:
        """Return a matrix whose product with its transpose is the rows' covariance.

        `errors` may then correct each row's length, as for its bias or its few events.
        """

    @abstractmethod
    def test_whole(self, restriction: Restriction) -> Joint:
        """Test all of a restriction, whatever part of it is given."""

    @abstractmethod
    def with_df(self, df: float) -> "Uncertainty":
        """Return Wald tests with the same errors, on these df."""

    def test(self, restriction: Restriction) -> Joint:
        """Test what a restriction adds to its given part."""
        if restriction.given is None:
            return self.test_whole(restriction)
        return self.test_whole(restriction) - self.test_whole(restriction.given)

    def pivot(self, functions: Functions, evaluated: Evaluated) -> Pivot:
        """Return the statistics behind the rows' tests and intervals."""
        return WaldPivot(evaluated, functions.working)

    def response_keys(self) -> dict[str, Any]:
        """Return the columns that say which of many responses a row is of. One response has none."""
        return {}

    def response_facts(self) -> dict[str, Array]:
        """Return the columns that follow the results of each of many responses."""
        return {}

    def of_response(self, response: Any) -> tuple[int, "Uncertainty", Array]:
        """Return the position of one of many responses, its own uncertainty, and its values."""
        raise GlmInteractError("response= chooses among the responses of gi.fit_many, and this fit has one.")
