"""An exponentiated average of logarithms is called a geometric mean, wherever that differs from one point's value."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import glminteract as gi
from tests.data import glm, make_data

DATA = make_data()
DATA["C"] = np.where(np.arange(len(DATA)) % 2, "p", "q")
DATA = DATA.assign(k=np.rint(3 * DATA.positive), hit=(DATA.y > DATA.y.median()).astype(int))


def words(shown):
    return " ".join(str(shown).split())


def test_groups_with_their_own_rows_are_compared_by_geometric_means():
    fit = glm("k ~ A * B + x", DATA, family="poisson")
    result = gi.means(fit, "B", average="observed", scale="link").contrast("reference")
    logs = np.log(fit.fittedvalues).groupby(DATA.B).mean()
    ratio = np.exp(logs.iloc[1] - logs.iloc[0])
    assert result.exp().table["estimate"][0] == pytest.approx(ratio)
    assert result.explain().startswith(f"The geometric mean of k is {ratio:.2f}")
    assert "Ratio of geometric means (95% CI)" in result.exp().to_markdown()
    assert "conditional" not in words(gi.means(fit, "B", average="observed").exp().contrast("reference"))


@pytest.mark.parametrize(("response", "family"), [("k", "poisson"), ("hit", "binomial")])
@pytest.mark.parametrize("average", ["balanced", "observed", "counterfactual"])
@pytest.mark.parametrize(("terms", "is_geometric"), [("B + A + x", False), ("B * A + x * A", True)])
@pytest.mark.parametrize(("ask", "name"), [(gi.compare, "B"), (gi.slopes, "x")])
def test_an_effect_is_geometric_if_it_varies_within_the_average(
    response, family, average, terms, is_geometric, ask, name
):
    result = ask(glm(f"{response} ~ {terms}", DATA, family=family), name, average=average)
    (sheet,) = result.exp().sheets()
    for text in (sheet.title, sheet.headings["estimate"], " ".join(sheet.notes), result.explain().brief):
        assert ("geometric mean" in text) == is_geometric
    assert ("Logarithms were averaged over A," in result.explain()) == is_geometric


def test_the_effects_behind_an_interaction_keep_what_cancels_from_it():
    result = gi.interaction(glm("hit ~ A * B + B * C + A * C", DATA, family="binomial"), "A", "B", scale="link")
    assert "geometric" not in words(result.exp())
    assert "geometric mean odds" in result.explain().brief and "levels of C count equally" in result.explain()
    bent = gi.interaction(glm("y ~ B * x + I(x^2)", DATA), "B", "x")
    assert " and x = " in bent.explain().split(",")[0]


def test_papers_plots_and_functions_say_so_too():
    fit = glm("hit ~ A * B + B * C", DATA, family="binomial")
    table, means = gi.effect_modification(fit, "B", "A"), gi.means(fit, "B").exp()
    assert table.sheets()[0].title.startswith("Ratio of geometric mean odds")
    for shown in (table, table.explain(), gi.additive_interaction(fit, "A", "B"), means.transform(np.sum)):
        assert "Logarithms were averaged over" in words(shown)
    (ax,) = means.plot(ax=Figure()).axes
    assert "geometric mean odds" in words(ax.get_xlabel() + ax.get_ylabel()).lower()
    assert "geometric" not in words(gi.effect_modification(fit, "B", "A", average="counterfactual"))


def test_a_ratio_of_averages_says_so_in_sentences():
    result = gi.compare(glm("hit ~ B + x", DATA, family="binomial"), "B", scale="odds_ratio", average="observed")
    assert "Ratios are taken after the probabilities are averaged." in result.explain()
