"""Each function of the package, beside the same question put to the oracle."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import linalg, stats

import glminteract as gi
from tests.pairs import oracle
from tests.pairs.models import FRAMES, STUDY, Setup, fitted
from tests.pairs.oracle import LINKS, Default

AT = {"none": {}, "z": {"z": [-1.0, 2.0]}}
GIVEN_DF, GIVEN_FACTOR = 7, 1.7
_FAR = 1e-5  # a p-value
_DIGITS = {"rtol": 1e-4, "atol": 2e-6}  # nested differences and statsmodels' optimizers leave about five


def is_close(actual, expected):
    return np.allclose(actual, expected, **_DIGITS)


def assert_close(actual, expected, what):
    assert_allclose(np.asarray(actual, float), expected, **_DIGITS, err_msg=what, equal_nan=False)


@dataclass(frozen=True)
class Case:
    setup: Setup
    function: str
    scale: str = "link"
    average: str | None = "balanced"
    weights: str | None = None
    at: str = "none"
    held_offset: float | str = 0
    inference: str = "auto"
    given: str = "none"  # df= or cov=

    @property
    def fit(self):
        return fitted(self.setup)[0]

    @property
    def truths(self):
        return fitted(self.setup)[1]

    @property
    def uncertainty(self):
        options = {"inference": self.inference}
        if self.given == "df":
            options["df"] = GIVEN_DF
        if self.given == "cov":
            names = [*oracle.COLUMNS, *oracle.UNIT_COLUMNS][: oracle.design(self.truths[0].points).shape[1]]
            cov = self.errors_of(self.truths[0]).cov[: len(names), : len(names)]
            options["cov"] = pd.DataFrame(cov, names, names)
        return options

    @property
    def averaging(self):
        return {"average": self.average, "weights": self.weights, "at": AT[self.at]}

    @property
    def query(self):
        return self.averaging | {"scale": self.scale, "offset": self.held_offset}

    @property
    def options(self):
        return self.query | self.uncertainty

    @property
    def is_wald(self):
        return self.inference == "classical" or self.given != "none"

    @property
    def has_textbook_errors(self):
        """The default corrects the errors of a survey, or of several predictors, in ways that have their own tests."""
        if self.inference != "auto" or self.given == "cov":
            return True
        if self.setup.kind.left == "g0":  # so it does those of many responses, if the formula has subjects
            return self.setup.units == "none"
        has_several = self.setup.kind.left in ("grade", "inflated")
        return not (self.setup.is_survey or (has_several and self.setup.covariance != "model"))

    @property
    def has_textbook_distance(self):
        """So it does the metric of a sandwich of counts, to which it gives a floor. Pooling takes the errors alone."""
        is_discrete = self.setup.kind.left in ("event", "visits", "spread")
        is_sandwich = self.setup.covariance != "model" or "GEE" in self.setup.model
        if len(self.truths) > 1:
            return self.setup.covariance != "two-way"  # whose covariance is the nearest true one
        return not (is_discrete and is_sandwich)

    def errors_of(self, truth):
        """Return the covariance, the df and any likelihood that the options call for."""
        errors = Default(truth.cov, lambda _: truth.df, truth.glm)
        if self.given == "cov":
            return replace(errors, cov=GIVEN_FACTOR * (truth.cov + np.diag(np.abs(truth.cov).sum(axis=1))))
        if self.inference == "auto" and truth.default:
            errors = truth.default
        if self.given == "df":
            return replace(errors, df=lambda _: GIVEN_DF)
        return errors

    def averages(self, by, combine=None, **changes):
        """Put a question to the oracle. `combine` takes outcomes by the axes of `by` by a batch."""

        def question(truth):
            function = oracle.averages(truth, by, **self.query | changes)
            return lambda thetas: (combine or np.positive)(function(thetas)).reshape(-1, thetas.shape[1])

        return question


def first_response(table):
    return table[table["response"] == "g0"] if "response" in table else table


def composed(outer, question):
    def outer_question(truth):
        function = question(truth)
        return lambda thetas: outer(function(thetas))

    return outer_question


def delta_method(case, question, working=LINKS["identity"]):
    """Return the rows on their working scale, with their errors and df. The df are None if the oracle lacks them."""
    values, variances, dfs = [], [], []
    for truth in case.truths:
        errors = case.errors_of(truth)
        own, jacobian = oracle.value_and_jacobian(composed(working.forward, question)(truth), truth.theta)
        values.append(own)
        variances.append(np.max([np.sum(jacobian @ cov * jacobian, axis=1) for cov in (errors.cov, *errors.ways)], 0))
        if truth.survey and not case.has_textbook_errors and case.average != "balanced":
            variances[-1] = oracle.with_sampled_rows(composed(working.forward, question), truth, jacobian)
        if errors.df is None:
            return own, np.sqrt(variances[0]), None
        dfs.append([errors.df(row[None]) for row in jacobian])
    if len(values) == 1:
        return values[0], np.sqrt(variances[0]), np.array(dfs[0])
    value, variance, df = oracle.rubin(values, variances, np.mean(dfs, axis=0))
    return value, np.sqrt(variance), np.full(len(df), GIVEN_DF) if case.given == "df" else df


def constrained_statistic(case, question, rows, null, wald, outer=np.positive):
    """Return the chi-square of the test by a constrained fit that these options allow.

    A distance is scaled as if its covariance gave Wald's statistic for these rows, which `wald` is at this null.
    """
    truths, errors = case.truths, [case.errors_of(truth) for truth in case.truths]
    functions = [question(truth) for truth in truths]

    def function(thetas):
        return outer(np.mean([each(thetas) for each in functions], axis=0))[rows]

    glm = errors[0].glm
    if len(truths) == 1 and glm and glm.family in ("binomial", "poisson"):
        return oracle.likelihood_statistic(function, null, glm)
    thetas = np.array([truth.theta for truth in truths])
    cov = np.mean([sum(each.ways) if each.ways else each.cov for each in errors], axis=0)
    if len(truths) > 1:
        cov = cov + (1 + 1 / len(truths)) * np.cov(thetas.T)
    parts = [oracle.value_and_jacobian(composed(outer, question)(truth), truth.theta) for truth in truths]
    value, jacobian = (np.mean(each, axis=0)[rows] for each in zip(*parts, strict=True))
    plain = quadratic(value - null, jacobian @ cov @ jacobian.T)
    return oracle.distance_statistic(function, null, thetas.mean(axis=0), cov) * wald / plain


def must_constrain(case):
    return case.inference == "score" or ("Firth" in case.setup.model and not case.is_wald)


def check_rows(case, table, question, *, working=LINKS["identity"], is_ratio=False, null=0.0, outer=np.positive):
    """Check every estimate, error and df, and the last row's test and the low end of its interval."""
    table = first_response(table)
    is_ratio = is_ratio or case.scale in ("ratio", "odds_ratio")
    shown = LINKS["log"] if is_ratio else working
    value, error, df = delta_method(case, composed(outer, question), working)
    assert (table["status"] == "ok").all(), table["reason"].tolist()
    assert_close(table["estimate"], shown.back(value), "estimate")
    if not case.has_textbook_errors:
        assert_allclose(table["std_error"], error * np.abs(shown.slope(value)), rtol=0.5, equal_nan=False)
        assert table["conf_low"].notna().all()
        return
    assert_close(table["std_error"], error * np.abs(shown.slope(value)), "std_error")
    if df is not None and "df" in table:
        assert_close(1 / table["df"], 1 / df, "df")

    last = table.iloc[-1]
    if "df" not in table and df is None:
        return
    df = last["df"] if "df" in table else df[-1]
    low, critical = shown.forward(last["conf_low"]), stats.t.isf(0.025, df)
    # The sizes of the statistics at the low end and at the null value. Far out, an optimiser loses its way.
    expected = [critical, stats.t.isf(max(last["p_value"], _FAR) / 2, df)]
    wald = np.abs(value[-1] - np.array([low, null])) / error[-1]
    capped = np.minimum(wald, [np.inf, stats.t.isf(_FAR / 2, df)])
    if case.is_wald or (is_close(capped, expected) and not must_constrain(case)):
        assert_close(capped, expected, "Wald's interval and test")
        return
    if not case.has_textbook_distance:
        assert last["conf_low"] < last["estimate"] < last["conf_high"]
        return
    for null_value, own, wanted in zip([low, null][: 1 + (last["p_value"] > _FAR)], wald, expected, strict=False):
        chi2 = constrained_statistic(case, question, [-1], working.back(null_value), own**2, outer)
        assert_close(np.sqrt(chi2), wanted, "the constrained interval and test")


def quadratic(value, cov):
    return value @ np.linalg.solve(cov, value)


def wald_test(case, question, truth):
    """Return Wald's chi-square, with Hotelling's factor where clusters are few, and the denominator's df."""
    errors = case.errors_of(truth)
    value, jacobian = oracle.value_and_jacobian(question(truth), truth.theta)
    covs = [jacobian @ cov @ jacobian.T for cov in (errors.cov, *errors.ways)]
    chi2 = min((quadratic(value, cov) for cov in covs if np.linalg.eigvalsh(cov)[0] > 0), default=np.nan)
    df = None if errors.df is None else errors.df(jacobian)
    if errors.is_hotelling and case.given == "none":
        return chi2 * (df - len(value) + 1) / df, df - len(value) + 1
    return chi2, df


def pooled_test(case, question):
    """Return k times D1, with the mean small-sample factor of the copies."""
    parts = [oracle.value_and_jacobian(question(truth), truth.theta) for truth in case.truths]
    covs = [j @ case.errors_of(truth).cov @ j.T for (_, j), truth in zip(parts, case.truths, strict=True)]
    values = np.array([value for value, _ in parts])
    (m, k), within, mean = values.shape, np.mean(covs, axis=0), values.mean(axis=0)
    increase = (1 + 1 / m) * np.trace(np.linalg.solve(within, np.atleast_2d(np.cov(values.T)))) / k
    return mean @ np.linalg.solve(within, mean) / (1 + increase)


def check_joint(case, row, question):
    """Check a test of several df. The default may choose Wald's test or a constrained one."""
    chi2 = row["statistic"] * (1 if np.isinf(row["df_resid"]) else row["df"])
    if np.isnan(chi2):  # a two-way covariance is a difference
        assert "not positive" in row["reason"]
        assert any(np.isnan(wald_test(case, question, truth)[0]) for truth in case.truths)
        return
    assert_close(row["p_value"], stats.f.sf(chi2 / row["df"], row["df"], min(row["df_resid"], 1e10)), "p_value")
    if not case.has_textbook_errors:
        return
    if len(case.truths) > 1:
        if not case.errors_of(case.truths[0]).is_hotelling:
            assert_close(chi2, pooled_test(case, question), "D1")
        return
    wald, df = wald_test(case, question, case.truths[0])
    if df is not None:
        assert_close(1 / row["df_resid"], 1 / df, "df_resid")
    if case.is_wald or (is_close(chi2, wald) and not must_constrain(case)):
        assert_close(chi2, wald, "Wald test")
        return
    if case.has_textbook_distance:
        assert_close(chi2, constrained_statistic(case, question, slice(None), 0, wald), "constrained test")


# The functions


def effect_of_a(cells):
    """A is the last variable."""
    return cells[..., 1, :] - cells[..., 0, :]


def second_differences(cells):
    effects = effect_of_a(cells)
    return effects[:, 1:] - effects[:, :1]


def means(case):
    table = gi.means(case.fit, ["B", "A"], **case.options).table
    if case.scale == "link" and case.setup.model.endswith(("ordinal", "Cox")):
        assert (table["status"] == "not_estimable").all()  # these scales have no origin
        return
    working = case.truths[0].working if case.scale == "response" else LINKS["identity"]
    check_rows(case, table, case.averages(["B", "A"]), working=working)


def slopes(case):
    check_rows(case, gi.slopes(case.fit, "x", "A", **case.options).table, case.averages(["A"], wrt="x"))


def _compare(case, **options):
    result = gi.compare(case.fit, "A", "B", **case.options, **options)
    return result, case.averages(["B", "A"], effect_of_a, setting=["A"])


def compare(case):
    result, question = _compare(case)
    check_rows(case, result.table, question)


def compare_numbers(case):
    at = AT[case.at] | {"x": [0.5, 1.5]}
    table = gi.compare(case.fit, "x", "A", **case.options | {"at": at}).table
    check_rows(case, table, case.averages(["A", "x"], effect_of_a, at=at))


def interaction(case):
    table = gi.interaction(case.fit, "A", "B", contrast="reference", **case.options).table
    check_rows(case, table, case.averages(["B", "A"], second_differences))


def interaction_of_slopes(case):
    table = gi.interaction(case.fit, "A", "x", **case.options).table
    check_rows(case, table, case.averages(["A"], effect_of_a, wrt="x"))


def contrast(case):
    planned = {"against p": {"p": -1, "q": 0.25, "r": 0.75}}
    table = _compare(case)[0].contrast(planned, over="B").table
    weights = np.array(list(planned["against p"].values()))
    check_rows(case, table, case.averages(["B", "A"], lambda cells: weights @ effect_of_a(cells), setting=["A"]))


def exp(case):
    result, question = _compare(case)
    check_rows(case, result.exp().table, question, is_ratio=True)


def transform(case):
    is_ratio = case.scale in ("ratio", "odds_ratio")

    def function(rows):
        return rows[-1] + rows[0] ** 2 / 4 - 1.25 * is_ratio

    result, question = _compare(case)
    table = result.transform(lambda rows: function(rows.to_numpy())).table

    def outer(rows):
        return function(np.exp(rows) if is_ratio else rows)[None]

    check_rows(replace(case, scale="response"), table, question, outer=outer)


def test(case):
    result, question = _compare(case)
    null = np.exp(0.05) if case.scale in ("ratio", "odds_ratio") else 0.05
    check_rows(case, result.test(null=null).table, question, null=0.05)


def _whole_interaction(case):
    """Keep independent rows: the probabilities of several outcomes sum to 1."""
    function = case.averages(["B", "A"], second_differences)
    jacobian = oracle.value_and_jacobian(function(case.truths[0]), case.truths[0].theta)[1]
    _, triangle, order = linalg.qr(jacobian.T, pivoting=True)
    kept = order[: np.count_nonzero(np.abs(triangle.diagonal()) > 1e-7)]
    return composed(lambda rows: rows[kept], function)


def joint_test(case):
    result = gi.interaction(case.fit, "A", "B", **case.options).joint_test()
    row = first_response(result.table).iloc[0]
    check_joint(case, row, _whole_interaction(case))


def cov(case):
    result, question = _compare(case)
    matrix = result.cov(response="g0" if case.setup.kind.left == "g0" else None).to_numpy()
    errors = first_response(result.table)["std_error"].to_numpy()
    assert_close(np.sqrt(matrix.diagonal()), errors, "the diagonal")
    if not case.has_textbook_errors:
        return
    parts = [(*oracle.value_and_jacobian(question(each), each.theta), case.errors_of(each).cov) for each in case.truths]
    expected = np.mean([j @ own @ j.T for _, j, own in parts], axis=0)
    if len(parts) > 1:
        expected += (1 + 1 / len(parts)) * np.cov([value for value, _, _ in parts], rowvar=False)
    if case.setup.covariance != "two-way":  # whose correlations are those of the nearest true covariance
        deviations = np.sqrt(expected.diagonal())
        assert_allclose(matrix / np.outer(errors, errors), expected / np.outer(deviations, deviations), atol=1e-4)


def bias_adjust(case):
    """Smear by brute force. Only the estimates are checked."""
    table = gi.compare(case.fit, "A", "B", bias_adjust=True, **case.options).table
    values = []
    for truth in case.truths:
        rows, back = truth.rows, truth.working.back
        residuals = truth.working.forward(rows.positive) - oracle.design(truth.points) @ truth.theta - rows.offset

        def smear(eta, back=back, residuals=residuals, rows=rows):
            return np.average(back(eta[..., None] + residuals.to_numpy()), axis=-1, weights=rows["count"])

        smeared = replace(truth, response_scale=oracle.one_predictor(smear))
        values.append(case.averages(["B", "A"], effect_of_a, setting=["A"])(smeared)(truth.theta[:, None])[:, 0])
    shown = np.exp if case.scale == "ratio" else np.positive
    assert_close(table["estimate"], shown(np.mean(values, axis=0)), "estimate")


def exports(case):
    result, question = _compare(case)
    value = delta_method(case, question)[0][-1]
    if case.scale in ("ratio", "odds_ratio"):
        value = np.exp(value)
    for text in (result.to_markdown(), result.to_latex(), result.to_html()):
        assert_printed(value, text)
    assert str(result) and result.explain()


def assert_printed(value, text):
    numbers = pd.Series([text.replace("−", "-").replace("$-$", "-")]).str.findall(r"-?\d+\.\d+")[0]
    assert any(f"{value:.{len(each.partition('.')[2])}f}" == each for each in numbers if float(each)), value


def _log_risks(case, combine):
    changes = {"scale": "ratio"} if case.average else {"scale": "link", "average": "balanced"}
    if case.average and not case.truths[0].is_rate and case.setup.offset != "none":
        case = replace(case, held_offset="observed")
    return case.averages(["B", "A"], combine, setting=["A", "B"], **changes)


def _reri(logs):
    ratios = np.exp(logs - logs[:, :1, :1])
    return ratios[:, 1:, 1] - ratios[:, 1:, 0] - ratios[:, :1, 1] + 1


def _check_additive(case, table):
    statistics = table["statistic"].abs().clip(upper=4).to_numpy().reshape(-1, 3)
    if not case.is_wald:  # the three measures have one null hypothesis
        assert (np.nanmax(statistics, axis=1) - np.nanmin(statistics, axis=1) <= 0.2).all()
    case = replace(case, scale="response")
    check_rows(case, table[table["measure"] == "reri"], _log_risks(case, _reri))
    proportions = _log_risks(case, lambda logs: _reri(logs) / np.exp(logs[:, 1:, 1] - logs[:, :1, 0]))
    assert_close(
        table.query("measure == 'attributable_proportion'")["estimate"], delta_method(case, proportions)[0], "AP"
    )


def additive_interaction(case):
    table = gi.additive_interaction(case.fit, "B", "A", **case.averaging, **case.uncertainty).table
    _check_additive(case, table)


def effect_modification(case):
    result = gi.effect_modification(case.fit, "A", "B", **case.averaging, **case.uncertainty)
    table = result.table
    check_rows(case, table.query("measure == 'within_modifier'"), _log_risks(case, effect_of_a), is_ratio=True)
    reri = delta_method(case, _log_risks(case, _reri))[0]
    assert_close(table.query("measure == 'reri'")["estimate"], reri, "RERI")
    assert_printed(reri[-1], result.to_markdown())
    if case.setup.model != "stated without rows":
        assert_close(table.query("measure == 'joint'")["total"], _observations(case).ravel(), "totals")


def _observations(case):
    rows = case.truths[0].rows
    counts = np.ones(len(rows)) if case.setup.weight == "sampling" else rows["count"]
    return rows.assign(n=counts).groupby(["B", "A"])["n"].sum().unstack().to_numpy()


def recode(case):
    table = gi.recode(case.fit, {"B": {"reference": "r"}}, **case.uncertainty).table
    cells = {"A": [*"ababab"], "B": [*"ppqqrr"], "x": [0] * 6, "z": [0] * 6}
    x = oracle.design(pd.DataFrame(cells).assign(**({} if case.setup.units == "none" else {"unit": "u0"})))
    picks = {"A[T.b]": [0, 0, 0, 0, -1, 1], "A[T.b]:B[T.p]": [-1, 1, 0, 0, 1, -1]}
    weights = np.array(list(picks.values()))

    def question(truth):
        return lambda thetas: (weights @ truth.link_scale(thetas, x, np.zeros(6))).reshape(-1, thetas.shape[1])

    check_rows(case, table[table["coefficient"].isin(picks)], question)


def _check_term(case, table, term, question):
    """Check the test of a term, by whichever of the deviance, the score and Wald's statistic it used."""
    row = first_response(table).set_index("term").loc[term]
    truth = case.truths[0]
    glm = case.errors_of(truth).glm
    if not glm or glm.is_penalised or case.given != "none" or len(case.truths) > 1:
        check_joint(case, row, question)
        return
    zero = oracle.value_and_jacobian(question(truth), truth.theta)[1]
    small = glm.maximum(zero)
    deviance = 2 * (glm.log_likelihood(glm.maximum()) - glm.log_likelihood(small))
    score = glm.score(small) @ np.linalg.solve(glm.information(small), glm.score(small))
    chi2 = row["statistic"] * (1 if np.isinf(row["df_resid"]) else row["df"]) * glm.dispersion
    is_score = case.inference == "score" or (case.inference == "auto" and is_close(chi2, score))
    assert_close(chi2, score if is_score else deviance, "the test of a term")


def _anova(case, type):
    test = "wald" if case.setup.model in ("ordinal", "multinomial", "zero-inflated", "Cox") else None
    return gi.anova(case.fit, type=type, test=test, **case.uncertainty).table


def anova_2(case):
    _check_term(case, _anova(case, 2), "A:B", case.averages(["B", "A"], second_differences))


def anova_3(case):
    _check_term(case, _anova(case, 3), "A", case.averages(["A"], effect_of_a))


def johnson_neyman(case):
    regions = gi.johnson_neyman(case.fit, "A", "x", **case.options)
    values = regions.curve["x"].unique()
    at = AT[case.at] | {"x": [values[0], values[100]]}
    question = case.averages(["x", "A"], effect_of_a, at=at, setting=["A"])
    check_rows(case, regions.curve[regions.curve["x"].isin(at["x"])], question)
    for _, boundary in regions.boundaries.iterrows():
        at = AT[case.at] | {"x": [boundary["value"]]}
        table = gi.compare(case.fit, "A", "x", **case.options | {"at": at}).table
        assert_allclose(table["p_value"].iloc[np.argmin(abs(table["p_value"] - 0.05))], 0.05, rtol=1e-3)


def subgroups(case):
    setup = case.setup
    options = {"scale": case.scale, "inference": case.inference, **setup.options}
    data = FRAMES[setup.frame](STUDY)
    table = gi.subgroups(setup.formula("A * x + z"), data, "A", "B", setup.kind.family, **options).table.iloc[1:]
    case = replace(case, average="observed", held_offset=0 if case.truths[0].is_rate else "observed")
    check_rows(case, table, case.averages(["B", "A"], effect_of_a, setting=["A"]))
    assert_close(table[["n_control", "n_treated"]], _observations(case), "counts")
    joint = gi.compare(case.fit, "A", "B", **case.options).contrast(over="B").joint_test(by=[]).table
    assert_close(table["p_interaction"], joint["p_value"][0], "p_interaction")


def power(case):
    """At the study's own size, the noncentrality is the Wald statistic."""
    n = int(_observations(case).sum())
    table = gi.power(case.fit, "A", "B", n=n, scale=case.scale).table
    question, truth = _whole_interaction(case), case.truths[0]
    # The errors are the default's, but for a shape, which is taken as true. `joint_test` checks the default's df.
    is_known = case.setup.model == "negative binomial" and truth.glm
    planned = replace(case, inference="classical" if is_known else "auto", given="df")
    test = gi.interaction(case.fit, "A", "B", scale=case.scale, inference=planned.inference).joint_test()
    df = min(test.table["df_resid"][0], 1e7)
    k = len(question(truth)(truth.theta[:, None]))
    chi2 = wald_test(planned, question, truth)[0] if len(case.truths) == 1 else pooled_test(planned, question)
    assert_close(table["power"], stats.ncf.sf(stats.f.isf(0.05, k, df), k, df, chi2), "power")


def plot(case):
    options = case.query | {"inference": case.inference, "response": "g0" if case.setup.kind.left == "g0" else None}
    figure = gi.plot(case.fit, "B", "A", ax=Figure(), **options)
    drawn = np.concatenate([np.asarray(line.get_ydata(), float) for axes in figure.axes for line in axes.lines])
    if case.scale == "link" and case.setup.model.endswith(("ordinal", "Cox")):
        return
    working = case.truths[0].working if case.scale == "response" else LINKS["identity"]
    expected = working.back(delta_method(case, case.averages(["B", "A"]), working)[0])
    assert np.isclose(drawn, expected[:, None], 1e-4, 1e-6).any(axis=1).all()


def report(case):
    text = str(gi.report(case.fit, inference=case.inference))
    assert "This part is left out" not in text
    if case.setup.model != "Cox" and case.setup.kind.left != "g0":
        question = case.averages(["B", "A"], effect_of_a, scale="response")
        assert_printed(delta_method(case, question)[0][-1], text)
