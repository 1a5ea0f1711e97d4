"""`means`, `slopes`, `compare`, `interaction` and `additive_interaction`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from glminteract.api.estimates import Estimates
from glminteract.api.options import read_model
from glminteract.effects.asking import ask
from glminteract.effects.measures.additive import additive_measures, log_risks
from glminteract.effects.query import RATIO_SCALES, SCALES, read_names, read_query, read_references
from glminteract.effects.steps import is_trend, typical_of_steps
from glminteract.errors import GlmInteractError, check_level, choose, listing
from glminteract.formula.rows import Rows

Names = str | Sequence[str] | None
At = Mapping[str, Any] | None

_MOST_DERIVATIVES = 3


def _check_scale(scale: Any, bias_adjust: bool, *, takes_ratios: bool) -> None:
    if takes_ratios:
        choose("scale", scale, (*SCALES, *RATIO_SCALES))
    elif isinstance(scale, str) and scale in RATIO_SCALES:
        raise GlmInteractError(f'scale="{scale}" compares two averages. Use it in gi.compare or gi.interaction.')
    else:
        choose("scale", scale, SCALES)
    if bias_adjust and scale == "link":
        raise GlmInteractError('bias_adjust changes nothing on the link scale. Use scale="response".')


def means(
    fit: Any,
    by: Names = None,
    *,
    at: At = None,
    scale: str = "both",
    average: str = "balanced",
    weights: Any = None,
    offset: float | str = 0,
    bias_adjust: bool = False,
    level: float = 0.95,
    inference: str = "auto",
    df: float | None = None,
    cov: Any = None,
) -> Estimates:
    """Estimate the mean for each combination of `by`.

    Parameters
    ----------
    fit
        A result of `glm`, `fit_many`, `fit_counts`, `from_coefficients` or `pool`, or a statsmodels fit of a formula.
    by : str or list of str, optional
        Variables, named as in the data. A number takes the values in `at`; without them, its two values if it
        has two, else its mean and one SD either side, within the range of the data.
    at : dict, optional
        ``{variable: value or list}``, in the data's own units. A variable outside `by` is averaged over its values.
    scale : {"both", "link", "response"}
        The link scale is that of the coefficients, such as log-odds. The response scale is that of the outcome, such
        as a probability; there each point passes through the inverse link before any averaging.
    average : {"balanced", "observed", "counterfactual"}
        ``"balanced"``: other factors' levels count equally, and numbers stand at their means.
        ``"observed"``: over the rows of each group. ``"counterfactual"``: over all rows, with `by` set.
    weights : "equal", str, Series or array, optional
        What each row counts for in an average. By default that is what it stands for: its frequency, trials and
        sampling weight, and its exposure when an average over the rows is per unit of exposure.
    offset : float or "observed"
        The default of 0 gives results per unit of exposure. An observed offset follows the variables that it is
        made from.
    bias_adjust : bool
        For a transformed response such as ``log(y)``, give arithmetic means on the response scale, by smearing.
    level : float
        The confidence level.
    inference : {"auto", "classical", "score"}
        How tests and intervals are made; it never changes an estimate. ``"auto"`` is whatever holds its level for
        these data. ``"classical"`` is the delta method on the fit's own covariance, as R and statsmodels print it.
        ``"score"`` inverts score tests of a binomial or Poisson likelihood.
    df : float, optional
        The df of the reference distribution, in place of the fit's; inf for the normal.
    cov : DataFrame or array, optional
        The coefficients' covariance, in place of the fit's.

    Returns
    -------
    Estimates

    Examples
    --------
    >>> fit = gi.glm("breaks ~ wool * tension", warpbreaks, family="quasipoisson")
    >>> gi.means(fit, "wool", scale="response").table[["wool", "estimate", "std_error"]].round(2)
      wool  estimate  std_error
    0    A     31.04       2.08
    1    B     25.26       1.88
    """
    model = read_model(fit, inference, df, cov, bias_adjust)
    _check_scale(scale, bias_adjust, takes_ratios=False)
    groups = read_names(model.rows, by, "by")
    query = read_query(model.rows, groups, at=at, scale=scale, average=average, offset=offset, weights=weights)
    return Estimates(ask(model, query, check_level(level)))


def slopes(
    fit: Any,
    x: str,
    by: Names = None,
    *,
    at: At = None,
    scale: str = "both",
    average: str = "balanced",
    weights: Any = None,
    offset: float | str = 0,
    bias_adjust: bool = False,
    level: float = 0.95,
    inference: str = "auto",
    df: float | None = None,
    cov: Any = None,
) -> Estimates:
    """Estimate the slope of `x` for each combination of `by`.

    A slope is the derivative with respect to the raw variable, through every term and transform that uses it.

    Parameters
    ----------
    fit
        Any fit that `means` takes.
    x : str
        A numeric variable. It may also be in `by` and `at`.
    by, at, scale, average, weights, offset, bias_adjust, level, inference, df, cov
        As in `means`.

    Returns
    -------
    Estimates

    Examples
    --------
    >>> fit = gi.glm("released ~ colour * age", arrests, family="binomial")
    >>> gi.slopes(fit, "age", by="colour").table[["colour", "scale", "estimate"]].round(4)
      colour     scale  estimate
    0  Black      link    0.0143
    1  White      link   -0.0229
    2  Black  response    0.0028
    3  White  response   -0.0028
    """
    model = read_model(fit, inference, df, cov, bias_adjust)
    _check_scale(scale, bias_adjust, takes_ratios=False)
    rows = model.rows
    groups, wrt = read_names(rows, by, "by"), [rows.design.variable(x).name]
    query = read_query(rows, groups, wrt=wrt, at=at, scale=scale, average=average, offset=offset, weights=weights)
    return Estimates(ask(model, query, check_level(level)))


def compare(
    fit: Any,
    x: str,
    by: Names = None,
    *,
    contrast: Any = "pairwise",
    reference: Any = None,
    adjust: str | None = None,
    at: At = None,
    scale: str = "both",
    average: str = "balanced",
    weights: Any = None,
    offset: float | str = 0,
    bias_adjust: bool = False,
    level: float = 0.95,
    inference: str = "auto",
    df: float | None = None,
    cov: Any = None,
) -> Estimates:
    """Estimate the effect of changing `x`, such as a treatment, in each combination of `by`.

    `x` is set to each of its values in turn, and the results are contrasted. The result can be contrasted again,
    over a `by` variable, to see how the effect differs.

    Parameters
    ----------
    fit
        Any fit that `means` takes.
    x : str
        A factor, or a number, which takes the values that it would take in `by`.
    contrast, reference, adjust
        As in `Estimates.contrast`. A `reference` alone compares each other level with it.
    scale : {"both", "link", "response", "ratio", "odds_ratio"}
        ``"ratio"`` divides response-scale averages, and ``"odds_ratio"`` their odds, under any link. They give the
        adjusted risk ratio and the marginal odds ratio of a logistic model, with tests on the log scale.
    average : {"balanced", "observed", "counterfactual"}
        Under ``"observed"``, `x` is set over each group's own rows; under ``"counterfactual"``, over all rows.
    by, at, weights, offset, bias_adjust, level, inference, df, cov
        As in `means`.

    Returns
    -------
    Estimates

    Examples
    --------
    >>> fit = gi.glm("released ~ colour * employed + checks", arrests, family="binomial")
    >>> ratios = gi.compare(fit, "colour", by="employed", scale="ratio", average="observed")
    >>> ratios.table[["employed", "colour", "estimate"]].round(2)
      employed         colour  estimate
    0       No  White / Black      1.15
    1      Yes  White / Black      1.08
    """
    model = read_model(fit, inference, df, cov, bias_adjust)
    _check_scale(scale, bias_adjust, takes_ratios=True)
    rows = model.rows
    groups, name = read_names(rows, by, "by"), rows.design.variable(x).name
    if name in groups:
        raise GlmInteractError(f"{name} cannot be both compared and in by. Choose one.")
    query = read_query(rows, [*groups, name], at=at, scale=scale, average=average, offset=offset, weights=weights)
    if reference is not None and isinstance(contrast, str) and contrast == "pairwise":
        contrast = "reference"
    answers = ask(model, replace(query, setting=[name]), check_level(level))
    return Estimates([answer.contrast(contrast, name, adjust, reference) for answer in answers])


def interaction(
    fit: Any,
    *variables: str,
    by: Names = None,
    contrast: Any = None,
    reference: Any = None,
    adjust: str | None = None,
    at: At = None,
    scale: str = "both",
    average: str = "balanced",
    weights: Any = None,
    offset: float | str = 0,
    bias_adjust: bool = False,
    level: float = 0.95,
    inference: str = "auto",
    df: float | None = None,
    cov: Any = None,
) -> Estimates:
    """Estimate how the effect of one variable depends on the others.

    With factors alone this gives differences of differences; with one number, differences of its slopes;
    with two, the change in the first one's slope per unit of the second. A number that has only two values, or
    is given several in `at`, is contrasted between them like a factor. So is one that interacts only through steps,
    as in ``A * I(x > 0) + x``, between its means in each step. Direction is later level minus earlier.

    Parameters
    ----------
    fit
        Any fit that `means` takes.
    *variables : str
        Two or more variables.
    by : str or list of str, optional
        Estimate the interaction within each combination of these.
    contrast : str or dict
        A method of `Estimates.contrast` for every factor, or ``{factor: method}``. The default is all pairs, or
        ``"reference"`` for a factor that has a `reference`.
    reference : optional
        ``{factor: level}``, or a level that only one of the factors has.
    adjust : str, optional
        As in `Estimates.contrast`. The default is ``holm``, or ``bh`` across many responses.
    scale : {"both", "link", "response", "ratio", "odds_ratio"}
        As in `compare`.
    at, average, weights, offset, bias_adjust, level, inference, df, cov
        As in `means`.

    Returns
    -------
    Estimates

    Examples
    --------
    >>> fit = gi.glm("breaks ~ wool * tension", warpbreaks)
    >>> gi.interaction(fit, "wool", "tension").table[["wool", "tension", "estimate", "p_adjusted"]].round(3)
        wool tension  estimate  p_adjusted
    0  B - A   M - L    21.111       0.017
    1  B - A   H - L    10.556       0.309
    2  B - A   H - M   -10.556       0.309
    """
    model = read_model(fit, inference, df, cov, bias_adjust)
    _check_scale(scale, bias_adjust, takes_ratios=True)
    rows = model.rows
    names = read_names(rows, variables[0] if len(variables) == 1 else variables, "The interaction")
    groups = read_names(rows, by, "by")
    if len(names) < 2:
        raise GlmInteractError(_needs_two(names, groups))
    query = read_query(rows, groups, at=at, scale=scale, average=average, offset=offset, weights=weights)
    steps = typical_of_steps(model, names, {*groups, *query.at})
    query = replace(query, at={**query.at, **steps})
    notes = [f"{name} modifies the effect only in steps, and stands at a typical value in each." for name in steps]
    factors = [name for name in names if _is_contrasted(rows, name, names, groups, query.at)]
    both = [name for name in factors if name in groups]
    if both:
        raise GlmInteractError(f"{listing(both)} cannot be both contrasted and in by. Choose one.")
    numbers = [name for name in names if name not in factors]
    if len(numbers) > _MOST_DERIVATIVES:
        raise GlmInteractError(
            f"An interaction takes at most three numeric variables, not {listing(numbers)}. Put some in by=."
        )
    references = read_references(rows, query, factors, reference)
    methods = _read_methods(factors, contrast, references)
    results = []
    for answer in ask(model, replace(query, by=[*groups, *factors], wrt=numbers), check_level(level)):
        within = [*answer.outcome_axes, *groups]
        for name, method in methods.items():
            answer = answer.contrast(method, name, reference=references.get(name))
        results.append(answer.described(groups=within).noting(*notes).adjusted(adjust, "holm"))
    return Estimates(results)


def _needs_two(names: Sequence[str], groups: Sequence[str]) -> str:
    message = 'An interaction needs two or more variables, as in gi.interaction(fit, "A", "x").'
    if not (names and groups):
        return message
    by = groups[0] if len(groups) == 1 else list(groups)
    return f"{message} For the effect of {names[0]} in each group, use gi.compare(fit, {names[0]!r}, by={by!r})."


def _is_contrasted(rows: Rows, name: str, names: Sequence[str], groups: Sequence[str], at: Mapping[str, Any]) -> bool:
    """Tell whether an interaction takes differences between a variable's values, rather than its slope."""
    variable = rows.design.variables[name]
    if variable.is_factor and not is_trend(rows, name, names):
        return True
    if name in groups:  # its slope, at each of these values
        return False
    if name in at:
        return len(set(at[name])) > 1
    return not variable.is_factor and rows.has_levels(variable)


def _read_methods(factors: Sequence[str], contrast: Any, references: Mapping[str, Any]) -> dict[str, Any]:
    """Return each factor's method. With one factor, a dict may also be its planned contrasts."""
    methods: dict[str, Any] = {name: "reference" if name in references else "pairwise" for name in factors}
    if contrast is None:
        return methods
    if not factors:
        raise GlmInteractError("contrast= is for factors, and these are slopes. Give a number's values in at=.")
    if not isinstance(contrast, Mapping) or (len(factors) == 1 and set(contrast) != set(factors)):
        return dict.fromkeys(factors, contrast)
    for name in contrast:
        choose("factor in contrast={factor: method}", name, factors)
    return methods | dict(contrast)


def additive_interaction(
    fit: Any,
    a: str,
    b: str,
    *,
    by: Names = None,
    reference: Any = None,
    at: At = None,
    average: str | None = None,
    weights: Any = None,
    level: float = 0.95,
    inference: str = "auto",
    df: float | None = None,
    cov: Any = None,
) -> Estimates:
    """Measure how far the joint effect of two exposures exceeds the sum of their separate effects.

    With risk ratios R10, R01 and R11 against the first level of both: the relative excess risk due to
    interaction is RERI = R11 - R10 - R01 + 1; the attributable proportion is RERI / R11; and the synergy index
    is (R11 - 1) / (R10 + R01 - 2). No additive interaction gives 0, 0 and 1.

    Parameters
    ----------
    fit
        A result with a log or logit link, or of a Cox model; with `average`, under any link.
    a, b : str
        Factors or two-valued numbers, or any number with its values in `at`. Each level is set against the first.
    reference : optional
        ``{variable: level}``, or a level that only one of the two has, to stand in place of the first.
    average : {"balanced", "observed", "counterfactual"}, optional
        Work from risks that are averaged like this, with both exposures set. So without `by`, ``"observed"`` is
        over all rows, as ``"counterfactual"`` is. By default the ratios are the model's own, and other variables
        are averaged on the link scale. An offset that is not a rate's exposure stays as each row has it.
    by, at, weights, level, inference, df, cov
        As in `means`.

    Returns
    -------
    Estimates
        With a ``measure`` column, and delta-method errors. The synergy index is tested against 1; a Wald interval
        for it is made on the log scale. ``contrast()`` compares RERI and the attributable proportion between the
        groups of `by`, and ``joint_test()`` tests that RERI, or each measure's contrasts, are all 0.

    Examples
    --------
    >>> fit = gi.glm("breaks ~ wool * tension", warpbreaks, family="poisson")
    >>> table = gi.additive_interaction(fit, "wool", "tension").table
    >>> table.loc[table["measure"] == "reri", "estimate"].round(3).tolist()
    [0.474, 0.237]
    """
    model = read_model(fit, inference, df, cov)
    names = read_names(model.rows, [*read_names(model.rows, by, "by"), a, b], "additive_interaction")
    logs = log_risks(
        model, names, at=at, reference=reference, average=average, weights=weights, level=check_level(level)
    )
    return Estimates([additive_measures(logs)])
