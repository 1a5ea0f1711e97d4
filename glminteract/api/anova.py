"""`anova`: tests of whole terms."""

from collections.abc import Sequence
from typing import Any

from glminteract.api.options import read_model
from glminteract.api.tests import Tests, tests_of_terms
from glminteract.effects.hypotheses.anova import find_terms, term_tests
from glminteract.errors import choose


def anova(
    fit: Any,
    *,
    term: str | Sequence[str] | None = None,
    type: int = 2,
    test: str | None = None,
    inference: str = "auto",
    df: float | None = None,
    cov: Any = None,
) -> Tests:
    """Test each term of the model. No answer depends on a factor's coding, and df counts what is estimable.

    Parameters
    ----------
    fit
        Any fit that `means` takes.
    term : str or list of str, optional
        The terms to test, such as ``"A:B"``. The default is all.
    type : {2, 3}
        Type 2 tests each term after all terms that do not contain it. Type 3 tests balanced means, with
        numbers at their means.
    test : {"lr", "f", "score", "wald"}, optional
        The default is ``lr`` where the dispersion is fixed, ``f`` where it is estimated, and ``wald`` for a
        robust covariance or a model without a likelihood. Under ``inference="auto"``, a term that rests on few
        events gets ``score`` in place of ``lr``. Both stay valid under separation.
    inference : {"auto", "classical", "score"}
        As in `means`. Except under ``"classical"``, df leaves out any stratum whose outcomes are all alike.
    df, cov
        As in `means`; they imply a Wald test.

    Returns
    -------
    Tests

    Examples
    --------
    >>> fit = gi.glm("breaks ~ wool * tension", warpbreaks, family="poisson")
    >>> gi.anova(fit, inference="classical").table[["term", "statistic", "df"]].round(2)
               term  statistic  df
    0          wool      16.04   1
    1       tension      70.94   2
    2  wool:tension      28.09   2
    """
    model = read_model(fit, inference, df, cov)
    type = {"II": 2, "III": 3}.get(str(type), type)
    choose("type", type, (2, 3))
    why_wald = ""
    if df is not None or cov is not None:
        why_wald = "df= and cov= describe a Wald test"
    return tests_of_terms(model, term_tests(model, find_terms(model.design, term), type, test, why_wald))
