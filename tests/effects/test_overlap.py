"""The caution on averages that set rows to a group whose covariates do not reach theirs."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import special

import glminteract as gi

REMEDY = 'average="observed" keeps'
OVER_ROWS = {"average": "counterfactual"}


def words(shown):
    return " ".join(str(shown).split())


def cohort(n=600, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"age": rng.integers(25, 75, n), "a": rng.integers(0, 2, n), "b": rng.integers(0, 2, n)})
    data["y"] = rng.binomial(1, special.expit((data.age - 60) / 20))
    return data.assign(older=1 * (data.age > 50), on=data.a * (data.age > 50))


DATA = cohort()
FIT = gi.glm("y ~ a * older + age", DATA, "binomial")


def beyond(data, is_member, group, weights=None):
    ages = data.age[is_member]
    share = np.average(~data.age.between(ages.min(), ages.max()), weights=weights)
    return f"age is beyond the rows with {group} ({ages.min()} to {ages.max()}) in {share:.0%} of the rows set"


@pytest.mark.parametrize("ask", [gi.effect_modification, gi.additive_interaction])
def test_a_table_of_two_exposures_is_cautioned_only_if_it_depends_on_the_covariate(ask):
    assert "Extrapolation" not in words(ask(FIT, "a", "older"))
    for average in ("counterfactual", "observed"):
        result = ask(FIT, "a", "older", average=average)
        for text in (words(result), words(result.explain())):
            assert all(beyond(DATA, DATA.older == level, f"older = {level}") in text for level in (0, 1))
            assert REMEDY not in text
    balanced = words(ask(FIT, "a", "older", average="balanced"))
    assert "Extrapolation" in balanced and REMEDY not in balanced
    assert "Extrapolation" in words(ask(gi.glm("y ~ a * older + a * age", DATA, "binomial"), "a", "older"))


@pytest.mark.parametrize("average", ["balanced", "counterfactual"])
@pytest.mark.parametrize(
    ("ask", "helps"),
    [
        (lambda **options: gi.means(FIT, "older", **options), True),
        (lambda **options: gi.compare(FIT, "a", by="older", **options), True),
        (lambda **options: gi.interaction(FIT, "a", "older", **options), True),
        (lambda **options: gi.compare(FIT, "older", **options), False),
        (lambda **options: gi.means(FIT, "a", at={"older": 1}, **options), False),
    ],
)
def test_the_observed_average_is_offered_only_where_it_helps(ask, helps, average):
    text = words(ask(average=average))
    assert "Extrapolation" in text and (REMEDY in text) == helps
    assert ("Extrapolation" not in words(ask(average="observed"))) == helps


def test_a_covariate_that_cancels_is_not_named():
    assert "Extrapolation" not in words(gi.compare(FIT, "older", scale="link", **OVER_ROWS))
    fit = gi.glm("y ~ a * older + age", DATA, "poisson", cov_type="HC0")
    assert "Extrapolation" not in words(gi.effect_modification(fit, "a", "older", **OVER_ROWS))
    assert "Extrapolation" in words(gi.compare(fit, "older", scale="response", **OVER_ROWS))
    assert "Extrapolation" not in words(gi.slopes(gi.glm("y ~ older * age", DATA), "age", by="older", **OVER_ROWS))


def test_the_share_is_of_the_rows_that_are_averaged():
    fit = gi.glm("y ~ on * b + age", DATA, "binomial")
    text = words(gi.compare(fit, "on", **OVER_ROWS))
    assert beyond(DATA, DATA.on == 1, "on = 1") in text and "on = 0 (" not in text
    assert "Extrapolation" not in words(gi.compare(fit, "on", weights="on", **OVER_ROWS))  # the effect in the treated
    weighted = words(gi.compare(fit, "on", weights="age", **OVER_ROWS))
    assert beyond(DATA, DATA.on == 1, "on = 1", DATA.age) in weighted
    own = words(gi.compare(fit, "on", by="b", average="observed"))
    for level, rows in DATA.groupby("b"):
        assert beyond(rows, rows.on == 1, f"b = {level} and on = 1") in own


def test_a_cell_is_named_where_each_factor_overlaps():
    data = DATA[(DATA.a * DATA.b == 0) | (DATA.age > 50)]
    result = gi.means(gi.glm("y ~ a * b + age", data), ["a", "b"], **OVER_ROWS)
    assert beyond(data, data.a * data.b == 1, "a = 1 and b = 1") in words(result)


@pytest.mark.parametrize("n", [16, 40, 200])
def test_a_trial_is_not_cautioned(n):
    for seed in range(20):
        fit = gi.glm("y ~ a * b + age", cohort(n, seed).assign(a=np.arange(n) % 2, b=np.arange(n) // 2 % 2))
        assert "Extrapolation" not in words(gi.means(fit, ["a", "b"], **OVER_ROWS))


def test_a_confounded_cohort_that_overlaps_is_not_cautioned():
    data = DATA.assign(x=np.random.default_rng(1).normal(size=len(DATA)) + DATA.a)
    assert "Extrapolation" not in words(gi.compare(gi.glm("y ~ a + x", data, "binomial"), "a", **OVER_ROWS))


@pytest.mark.parametrize("weights", [None, "age"])
def test_large_data_give_the_exact_share_in_memory_and_in_partitions(weights):
    data = cohort(30_000).sort_values("age", ignore_index=True)
    expected = beyond(data, data.older == 1, "older = 1", weights and data[weights])
    for frame in (data, dd.from_pandas(data, npartitions=4)):
        fit = gi.glm("y ~ a * older + age", frame, "binomial")
        assert expected in words(gi.means(fit, "older", weights=weights, **OVER_ROWS))
        assert "Extrapolation" not in words(gi.compare(fit, "a", by="older", weights=weights, average="observed"))
