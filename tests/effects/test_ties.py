"""A variable that a finer one determines follows it. The reference is the same model with the function written out."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import glminteract as gi
from tests.data import assert_same, glm

MONTHS = [0, 2, 3, 5, 8]
AVERAGES = ["balanced", "observed", "counterfactual"]


def words(result):
    return " ".join(str(result).split())


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(4)
    data = pd.MultiIndex.from_product([range(80), MONTHS], names=["id", "month"]).to_frame(index=False)
    data["arm"], data["post"] = np.where(data["id"] % 2, "b", "a"), (data["month"] > 0) * 1
    data["x"], data["age"] = rng.normal(size=len(data)), rng.uniform(20, 80, 80)[data["id"]]
    data["old"], data["w"] = data["age"] > 50, rng.uniform(1, 3, len(data))
    data["y"] = data["x"] / 2 + data["post"] * (data["arm"] == "b") + rng.normal(size=len(data))
    data["z"] = rng.binomial(1, special.expit(data["y"] - 0.5))
    return data.sample(frac=0.9, random_state=1)


@pytest.mark.parametrize("average", AVERAGES)
@pytest.mark.parametrize("month", ["factor(month)", "month"])
@pytest.mark.parametrize("coding", [[0, 1], [False, True], ["before", "later"]])
def test_every_question_is_that_of_the_written_function(trial, coding, month, average):
    data = trial.assign(post=np.array(coding)[trial["post"]], t=trial["month"])
    fit = glm(f"z ~ (arm + x) * post + {month}", data, "binomial")
    written = {"factor(month)": "I(month != 0)", "month": "I(month > 0)"}[month]
    expected = glm(f"z ~ (arm + x) * {written} + {month}", data, "binomial")
    options = {"at": {"month": MONTHS}, "average": average, "inference": "classical"}
    for question in (
        lambda fit: gi.means(fit, ["arm", "month"], **options),
        lambda fit: gi.compare(fit, "arm", by="month", **options),
        lambda fit: gi.compare(fit, "arm", **options),
        lambda fit: gi.compare(fit, "month", scale="ratio", **options),
        lambda fit: gi.slopes(fit, "x", by="month", **options),
        lambda fit: gi.interaction(fit, "arm", "month", contrast="reference", **options),
    ):
        assert question(fit).table["std_error"].notna().all()
        assert_same(question(fit), question(expected), rtol=1e-6)


def test_effects_by_month_are_sums_of_coefficients(trial):
    fit = glm("y ~ arm * post + factor(month) + x", trial)
    before, change = fit.params["arm[T.b]"], fit.params["arm[T.b]:post"]
    result = gi.compare(fit, "arm", by="month")
    np.testing.assert_allclose(result.table["estimate"], [before, *[before + change] * 4])
    assert "post follows month" in words(result)
    assert "mean of post" not in words(result)
    changes = gi.interaction(fit, "arm", "month", contrast="consecutive")
    np.testing.assert_allclose(changes.table["estimate"], [change, 0, 0, 0], atol=1e-12)
    assert changes.table["status"].tolist() == ["ok", "fixed", "fixed", "fixed"]
    assert "post follows month" in words(changes)
    assert "follows" not in words(gi.slopes(fit, "x", by="month"))
    held = gi.compare(fit, "arm", by="month", at={"post": 0})
    np.testing.assert_allclose(held.table["estimate"], before)


def test_score_intervals_and_survey_errors_follow(trial):
    for fitting, asking in (({}, {"inference": "score"}), ({"sampling_weights": "w"}, {"average": "counterfactual"})):
        fits = [glm(f"z ~ arm + x * {p} + month", trial, "binomial", **fitting) for p in ("post", "I(month > 0)")]
        results = [gi.means(fit, "month", at={"month": [0, 3]}, **asking) for fit in fits]
        assert_same(*results, ["estimate", "std_error", "conf_low"], 1e-5)


def test_a_panel_changes_in_the_year_of_treatment(trial):
    fit = glm("y ~ arm * post | id + month", trial)
    product = fit.params["arm[T.b]:post"]
    np.testing.assert_allclose(gi.interaction(fit, "arm", "post").table["estimate"], product)
    np.testing.assert_allclose(gi.interaction(fit, "arm", "month", reference=0).table["estimate"], product)
    by_unit = gi.compare(fit, "post", by="id", at={"id": [0, 1]}).contrast(over="id")
    np.testing.assert_allclose(by_unit.table["estimate"], product)


def test_a_value_between_bands_is_withheld_unless_the_band_cancels(trial):
    at = {"month": [0, 1, 2, 9]}
    fit = glm("y ~ arm * post + month", trial)
    table = gi.compare(fit, "arm", by="month", at=at).table
    assert table["status"].tolist() == ["ok", "not_estimable", "ok", "ok"]
    assert "post changes somewhere between month = 0 and 2" in table["reason"][1]
    assert gi.compare(fit, "arm", at=at).table["status"].tolist() == ["not_estimable"]
    assert gi.compare(fit, "arm", at={"month": 1, "post": 1}).table["status"].tolist() == ["ok"]
    additive = glm("y ~ arm * month + post", trial)
    assert (gi.compare(additive, "arm", by="month", at=at).table["status"] == "ok").all()
    assert gi.means(additive, ["month", "arm"], at=at).table["estimate"].isna().tolist().count(True) == 2


def test_bands_of_a_continuous_number(trial):
    fit, written = (glm(f"y ~ arm * {band} + age", trial, cluster="id") for band in ("old", "I(age > 50)"))
    assert_same(gi.interaction(fit, "arm", "age"), gi.interaction(written, "arm", "age"))
    assert_same(*(gi.compare(each, "age", by="arm", at={"age": [30, 70]}) for each in (fit, written)))
    assert "jumps of old are no part of a slope" in words(gi.slopes(fit, "age"))


def test_regions_end_at_a_gap(trial):
    regions = gi.johnson_neyman(glm("y ~ arm * post + month + x", trial), "arm", "month").table
    assert regions[["low", "high"]].to_numpy().tolist() == [[0, 0], [0, 2], [2, 8]]
    np.testing.assert_array_equal(regions["sign"], [0, np.nan, 1])
    np.testing.assert_allclose(regions["share"], [1 - trial["post"].mean(), 0, trial["post"].mean()])


def test_what_is_a_function_by_accident_stays_put(trial):
    # Each patient has one age, and each row its own x.
    for name in ("age", "x"):
        fit = glm(f"y ~ arm * post + {name}", trial)
        result = gi.compare(fit, name, at={name: [0.3, 1.3]})
        assert result.table["estimate"][0] == pytest.approx(fit.params[name])
        assert "follows" not in words(result)
    few = trial[trial["id"] < 6].assign(size=lambda d: d["id"] ** 2, large=lambda d: d["id"] > 2)
    for data, options in ((few, {"cluster": "id"}), (few.drop_duplicates("id"), {})):
        assert "follows" not in words(gi.means(glm("y ~ size + large", data, **options), "size"))


def test_a_confounder_is_not_credited_to_the_levels(trial):
    table = gi.compare(glm("y ~ factor(month) + post", trial), "month", contrast="consecutive").table
    assert table["status"].tolist() == ["not_estimable", "ok", "ok", "ok"]


def test_a_renamed_factor_is_withheld(trial):
    fit = glm("y ~ arm * post + factor(month) + x", trial[trial["month"] < 3])
    for result in (gi.compare(fit, "arm", by="month"), gi.interaction(fit, "arm", "month")):
        assert result.table["reason"].str.contains("post is month renamed").all()
    assert gi.interaction(fit, "arm", "post").table["status"].tolist() == ["ok"]
    assert (gi.slopes(fit, "x", by="month").table["status"] == "ok").all()


def test_a_column_computed_from_a_follower_is_not_held_still(trial):
    fit = glm("y ~ x + arm * post + xp + factor(month)", trial.assign(xp=trial["x"] * trial["post"]))
    assert gi.means(fit, "month").table["reason"].str.contains("xp is").all()
    assert (gi.compare(fit, "arm", by="month").table["status"] == "ok").all()


@pytest.mark.parametrize("average", AVERAGES)
def test_partitions_check_the_tie_on_all_rows(trial, average):
    dd = pytest.importorskip("dask.dataframe")
    data = trial.assign(high=trial["x"] > 0).reset_index(drop=True)
    nearly = data.assign(high=data["high"] ^ (data.index == 17))
    for frame in (data, nearly):
        fits = [glm("z ~ arm * high + x + w", each, "binomial") for each in (frame, dd.from_pandas(frame, 3))]
        at = {"x": [-1, data["x"][data["high"]].min()]}
        results = [gi.compare(fit, "arm", by="x", at=at, average=average, inference="classical") for fit in fits]
        assert_same(*results, rtol=1e-5)
        assert ("high follows x" in words(results[1])) == (frame is data)


def test_a_plot_shows_the_lone_value_before_a_gap(trial):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    fit = glm("y ~ arm * post + month", trial)
    (ax,) = gi.plot(fit, "month", by="arm", data=False, ax=figure).axes
    assert [text.get_text() for text in ax.texts] == [f"{arm}: not estimable in the gaps" for arm in "ab"]
    points = [line.get_ydata()[0] for line in ax.lines if line.get_marker() == "o"]
    np.testing.assert_allclose(points, trial[trial["month"] == 0].groupby("arm")["y"].mean())
