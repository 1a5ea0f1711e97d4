"""A date is a number of days, however it is held."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import glminteract as gi
from tests.data import assert_same, fit_with, glm

START = pd.Timestamp("2020-01-01")
DAYS = np.array([0, 1, 2, 7, 30, 90] * 2)
DATES = pd.Series(START + pd.to_timedelta(DAYS, "D"))
LINE = 2.0 * DAYS + np.repeat([-1, 1], 6)

HOLDINGS = {
    "nanoseconds": DATES.astype("M8[ns]"),
    "seconds": DATES.astype("M8[s]"),
    "numpy days": DATES.to_numpy().astype("M8[D]"),
    "a time zone": DATES.dt.tz_localize("Asia/Tokyo"),
    "date objects": DATES.dt.date,
    "datetime objects": DATES.astype(object),
    "periods": DATES.dt.to_period("D"),
    "durations": DATES - START,
    "timedelta objects": pd.Series([datetime.timedelta(int(day)) for day in DAYS], dtype=object),
    "pandas' Arrow dates": DATES.dt.date.astype(pd.ArrowDtype(pa.date32())),
    "polars dates": pl.Series(DATES.dt.date.tolist()),
    "polars with a zone": pl.Series(DATES.to_numpy()).dt.replace_time_zone("Asia/Tokyo"),
    "Arrow dates": pa.array(DATES.dt.date.tolist()),
    "Arrow with a zone": pa.array(DATES.dt.tz_localize("Asia/Tokyo")),
}


@pytest.fixture
def dated(data):
    return data.assign(day=START + pd.to_timedelta(data.g, "D"), days=data.g + 18262.0)


@pytest.mark.parametrize("holding", HOLDINGS)
@pytest.mark.parametrize("term", ["day", "as.numeric(day)", "poly(day, 1)", "I(day - min(day))", "scale(day)"])
def test_the_slope_is_per_day(holding, term):
    fit = gi.glm(f"y ~ {term}", {"day": HOLDINGS[holding], "y": LINE})
    assert gi.slopes(fit, "day").table["estimate"][0] == pytest.approx(2, rel=1e-9)
    tenth = "10 days" if holding in ("durations", "timedelta objects") else "2020-01-11"
    assert gi.means(fit, at={"day": tenth}).table["estimate"][0] == pytest.approx(20, rel=1e-9)
    np.testing.assert_allclose(fit.predict({"day": HOLDINGS[holding]}), 2.0 * DAYS, atol=1e-8)


@pytest.mark.parametrize(
    "given", ["2020-01-11", datetime.date(2020, 1, 11), np.datetime64("2020-01-11"), pd.Period("2020-01-11")]
)
def test_tables_show_dates(given):
    fit = pickle.loads(pickle.dumps(gi.glm("y ~ day", {"day": DATES, "y": LINE})))
    means = gi.means(fit, "day", at={"day": [given, START]})
    assert set(means.table["day"]) == {START, pd.Timestamp("2020-01-11")}
    assert "2020-01-11" in repr(means) and "day (2020-01-22 16:00" in repr(gi.means(fit))


def test_time_that_passes_is_counted_across_a_change_of_clocks():
    times = pd.Series(pd.date_range("2021-03-27", periods=12, freq="6h", tz="Europe/Paris"))
    fit = gi.glm("y ~ time", {"time": times, "y": np.arange(12.0) + np.tile([0.1, -0.1, -0.1, 0.1], 3)})
    assert fit.params["time"] == pytest.approx(4)
    for new in (times.dt.tz_convert("UTC"), times.dt.tz_localize(None), times.astype(str)):
        np.testing.assert_allclose(fit.predict({"time": new}), np.arange(12), atol=1e-8)
    assert gi.means(fit, "time", at={"time": "2021-03-27 06:00"}).table["time"].tolist() == [times[1]]
    with pytest.raises(gi.GlmInteractError, match="where clocks change"):
        gi.means(fit, at={"time": "2021-03-28 02:30"})


def test_a_time_of_day_is_a_share_of_a_day():
    times = [datetime.time(hour) for hour in (6, 12, 18, 6, 12, 18)]
    for column in (times, pl.Series(times), pa.array(times)):
        fit = gi.glm("y ~ time", {"time": column, "y": [5, 11, 17, 7, 13, 19]})
        for at in ("9:00", datetime.time(9), "9 hours", 0.375):
            assert gi.means(fit, at={"time": at}).table["estimate"][0] == pytest.approx(9)


@pytest.mark.parametrize(
    ("with_dates", "with_numbers"),
    [
        ("A * day", "A * days"),
        ("A * ns(day, 3)", "A * ns(days, 3)"),
        ("bs(day, knots=c('2020-01-11', '2020-01-21'))", "bs(days, knots=c(18272, 18282))"),
        ("cr(day, df=3) - 1", "cr(days, df=3) - 1"),
        ("day + I(day^2)", "poly(days, 2)"),
        ("day * I(day >= '2020-01-11')", "days * I(days >= 18272)"),
        ("day + I((day > pd.Timestamp('2020-01-11')) * day)", "days + I((days > 18272) * days)"),
        ("day + I(day > median(day))", "days + I(days > median(days))"),
        ("day + I(day %in% c('2020-01-03', '2020-01-04'))", "days + I(g %in% c(2, 3))"),
        ("day + pmax(day, as.Date('2020-01-11'))", "days + pmax(days, 18272)"),
        ("day + C(day.dt.day_of_week)", "days + C(days %% 7)"),
        ("ifelse(w > 0, day, day + 1)", "ifelse(w > 0, days, days + 1)"),
        ("log(day - as.Date('2019-12-01'))", "log(days - 18231)"),
        ("I((day - day.min()).dt.days)", "days"),
        ("I((day - day.min()).dt.total_seconds())", "days"),
        ("I((day - day.mean()) / pd.Timedelta(weeks=1))", "days"),
    ],
)
def test_a_model_of_dates_is_that_of_their_days(dated, with_dates, with_numbers):
    fit, plain = (
        glm(f"y ~ {with_dates}", dated),
        glm(f"y ~ {with_numbers.replace('g %in%', '(days - 18262) %in%')}", dated),
    )
    np.testing.assert_allclose(fit.predict(dated[:9]), plain.fittedvalues[:9], atol=1e-6)
    slope = gi.slopes(fit, "day", at={"day": "2020-01-15"})
    assert_same(slope, gi.slopes(plain, "days", at={"days": 18276}), ["estimate", "std_error"], rtol=1e-5)


def test_dates_are_levels_when_they_are_asked_to_be(dated):
    fit = glm("y ~ factor(day) + A + A:day", dated)
    np.testing.assert_allclose(fit.fittedvalues, glm("y ~ factor(g) + A + A:g", dated).fittedvalues, atol=1e-7)
    for frame in (dated, dated.assign(day=dated.day.dt.date), dated.assign(day=dated.day.dt.tz_localize("Asia/Tokyo"))):
        means = gi.means(glm("y ~ factor(day)", frame), at={"day": "2020-01-03"})
        assert means.table["estimate"][0] == pytest.approx(dated.y[dated.g == 2].mean())
    assert len(gi.design("~ day", dated.astype({"day": "category"})).columns) == 30


def test_dates_can_be_cut(dated):
    fit = glm("y ~ cut(day, c('2019-12-31', '2020-01-11', '2020-02-01'))", dated)
    assert gi.means(fit, at={"day": "2020-01-20"}).table["estimate"][0] == pytest.approx(dated.y[dated.g > 10].mean())


@pytest.mark.parametrize("term", ["as.numeric(day)", "as.Date(day)"])
def test_dates_held_as_text_or_as_levels_are_not_ranked(term):
    for column in (DATES.astype(str), DATES.astype("category")):
        assert gi.glm(f"y ~ {term}", {"day": column, "y": LINE}).params.iloc[1] == pytest.approx(2)
    with pytest.raises(gi.GlmInteractError, match="more than one way|takes dates"):
        gi.glm(f"y ~ {term}", {"day": DATES.dt.strftime("%d/%m/%Y"), "y": LINE})


def test_a_missing_date_drops_its_row(dated):
    gaps = dated.index % 9 == 0
    for column in (
        dated.day.mask(gaps),
        dated.day.dt.date.mask(gaps, ""),
        np.ma.array(dated.day.to_numpy(), mask=gaps),
    ):
        fit = glm("y ~ day", {"y": dated.y, "day": column})
        np.testing.assert_allclose(fit.params, glm("y ~ days", dated[~gaps]).params)


def test_a_duration_is_an_exposure_in_days(dated):
    fit = glm("k ~ A", dated, "poisson", exposure=pd.to_timedelta(dated.t, "D"))
    np.testing.assert_allclose(fit.params, glm("k ~ A", dated, "poisson", exposure="t").params, rtol=1e-8)


@pytest.mark.parametrize("value", [2020, "01/02/2020", "soon", pd.Timedelta(1), pd.Timestamp("2020", tz="UTC")])
def test_what_is_not_surely_a_date_is_refused(dated, value):
    fit = glm("y ~ day", dated)
    with pytest.raises(gi.GlmInteractError, match="day takes dates without a time zone"):
        gi.means(fit, at={"day": value})
    with pytest.raises(gi.GlmInteractError, match="day takes dates"):
        fit.predict({"day": [value]})


def test_a_splines_range_is_told_in_dates(dated):
    with pytest.raises(gi.GlmInteractError, match="2021-01-01 .* outside the spline's range, 2020-01-01"):
        gi.means(glm("y ~ bs(day, df=4)", dated), at={"day": "2021-01-01"})


def test_many_responses_have_slopes_per_day(dated):
    values = np.random.default_rng(0).normal(size=(20, len(dated)))
    slopes = (gi.slopes(gi.fit_many(f"~ A * {name}", dated, values), name, by="A") for name in ("day", "days"))
    assert_same(*slopes)


def test_a_statsmodels_fit_of_dates_is_read_as_it_was_fitted(engine, dated):
    fit = fit_with(engine, "y ~ A * I((day - day.min()).dt.days)", dated)
    assert_same(
        gi.slopes(fit, "day", by="A"), gi.slopes(glm("y ~ A * g", dated), "g", by="A"), ["estimate", "std_error"]
    )
    levels = gi.means(fit_with(engine, "y ~ C(day)", dated), "day").table
    np.testing.assert_allclose(levels["estimate"], dated.groupby("day").y.mean())


def test_plots_and_regions_use_dates(dated):
    fit = glm("y ~ B * day", dated.assign(y=dated.y + (dated.B == "v") * (dated.g - 15) / 5))
    figure = gi.plot(fit, "day", "B")
    figure.canvas.draw()
    assert not any("182" in label.get_text() for label in figure.axes[0].get_xticklabels())
    assert "2020-01-1" in repr(gi.johnson_neyman(fit, "B", "day"))


@pytest.mark.parametrize("row", [0, 9])
def test_a_word_among_dates_is_named_wherever_it_stands(dated, row):
    with pytest.raises(gi.GlmInteractError, match="day takes dates.*not 'unknown'"):
        gi.glm("y ~ day", dated.assign(day=dated.day.astype(object).mask(dated.index == row, "unknown")))


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y/%m/%d %H:%M", "%d.%m.%Y", "%m/%d/%y", "%d %b %Y"])
def test_many_dates_held_as_text_are_not_silently_levels(dated, spelling):
    with pytest.raises(gi.GlmInteractError, match="dates stored as text"):
        gi.design("~ day", dated.assign(day=pd.date_range("2020", periods=len(dated)).strftime(spelling)))
    text = dated.assign(day=dated.day.dt.strftime(spelling))
    with pytest.warns(gi.DesignWarning, match="dates stored as text"):
        gi.design("~ day", text)
    assert len(gi.design("~ factor(day)", text).columns) == 30


def test_dates_cast_to_integers_count_their_own_unit(fitter, dated):
    fit = fit_with(fitter, "y ~ I(day.astype('int64') / 864e11)", dated.astype({"day": "M8[ns]"}))
    assert gi.slopes(fit, "day").table["estimate"][0] == pytest.approx(glm("y ~ g", dated).params["g"], rel=1e-6)
    with pytest.raises(gi.GlmInteractError, match=r"Write as.numeric\(day\)"):
        gi.glm("y ~ day.astype('int64')", dated.astype({"day": "M8[s]"}))
