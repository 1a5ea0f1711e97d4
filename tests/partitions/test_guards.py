"""What is refused, and what a pass notices."""

import itertools
import pickle
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pytest
from dask.callbacks import Callback

import glminteract as gi
from glminteract.partitions.reading import passes
from tests.partitions.frames import assert_same_fit, assert_same_table, simulate, split


@pytest.fixture(scope="module")
def fit():
    return gi.glm("count ~ A * x", split(simulate()), "poisson", exposure="t")


@pytest.mark.parametrize(
    "use",
    [
        lambda fit: fit.model.exog,
        lambda fit: fit.model.endog,
        lambda fit: fit.model.exposure,
        lambda fit: fit.model.data.frame,
        lambda fit: fit.model.fit(),
        lambda fit: fit.model.loglike(fit.params),
        lambda fit: fit.fittedvalues,
        lambda fit: fit.resid_deviance,
        lambda fit: fit.resid_working,
        lambda fit: fit.get_influence(),
        lambda fit: fit.get_prediction(),
        lambda fit: gi.pool([fit, gi.glm("count ~ A * x", split(simulate(1)), "poisson", exposure="t")]),
        lambda fit: gi.power(fit, "A", "x", data=simulate()),
    ],
)
def test_what_needs_every_row_is_refused(fit, use):
    with pytest.raises(gi.GlmInteractError, match="every row at once"):
        use(fit)


@pytest.mark.parametrize(
    "use",
    [
        lambda frame, fit: gi.design("~ A", frame),
        lambda frame, fit: gi.subgroups("y ~ B", frame, "B", ["A"]),
        lambda frame, fit: gi.fit_many("~ A", frame, np.ones((900, 3))),
        lambda frame, fit: gi.fit_many("~ A", simulate(), frame[["y", "x"]]),
        lambda frame, fit: gi.from_coefficients("y ~ x", {"Intercept": 0, "x": 1}, data=frame),
        lambda frame, fit: gi.power(fit, "A", "x", data=frame),
        lambda frame, fit: fit.get_prediction(frame),
        lambda frame, fit: gi.glm("y ~ x", simulate(), var_weights=frame["w"]),
        lambda frame, fit: gi.glm("y ~ x", {"y": frame["y"], "x": frame["x"]}),
    ],
)
def test_no_other_call_gathers_a_frame(fit, data, use):
    computed = []
    with Callback(start=computed.append), pytest.raises(gi.GlmInteractError, match="does not gather"):
        use(split(data), fit)
    assert not computed


@pytest.mark.parametrize(
    "formula, options, message",
    [
        ("y ~ x", {"sampling_weights": "w"}, "survey"),
        ("event ~ x", {"family": "binomial", "penalty": "firth"}, "factors alone"),
        ("y ~ x", {"var_weights": np.ones(900)}, "cannot be lined up"),
        ("y ~ x", {"var_weights": "x"}, "not negative"),
        ("y ~ x", {"offset": "absent"}, "Unknown column"),
        ("y ~ x", {"cluster": "one"}, "only one value"),
        ("y ~ gap", {}, "gap is missing in 900"),
        ("~ x", {}, "no response"),
        ("y ~ log(x)", {}, "rows sampled"),
        ("y ~ scale(log(x))", {}, "infinite or undefined"),
        ("y ~ pd.qcut(x, 4, labels=False)", {}, "cannot be summed"),
        ("y ~ cr(x, df=3)", {}, "cannot be summed"),
        ("y ~ I(x / len(x))", {}, "cannot be summed"),
        ("y ~ I(x - x[d == 1].mean())", {}, "cannot be summed"),
        ("np.column_stack([wins, k]) ~ x", {"family": "binomial"}, "cbind"),
        ("I(k * (x > 0)) ~ x", {"family": "poisson", "link": "identity"}, "edge of their range"),
    ],
)
def test_refusals_give_their_reason(data, formula, options, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.glm(formula, split(data.assign(one=1, gap=np.nan), 0.5), **options)


@pytest.mark.parametrize("n_units, message", [(2500, "partitioned columns"), (12_000, "too many for data")])
def test_too_many_absorbed_levels_are_refused(n_units, message):
    data = simulate(0, 25_000).assign(unit=np.arange(25_000) % n_units)
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.glm("y ~ x | unit", split(data, 0.5))


@pytest.mark.parametrize("weights, message", [(np.ones(900), "name of one"), ("x", "not negative"), ("zero", "all 0")])
def test_bad_weights_of_an_average(data, weights, message):
    fit = gi.glm("y ~ A + z", split(data.assign(zero=0.0)))
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.means(fit, "A", weights=weights)


def test_sides_may_be_dask_series(data):
    frame = dd.from_pandas(data, 3)
    ours = gi.glm("y ~ x", frame, var_weights=frame["w"] * 2, offset=1.5, cluster=frame[["g", "h"]])
    assert_same_fit(ours, gi.glm("y ~ x", data, var_weights=data["w"] * 2, offset=1.5, cluster=["g", "h"]))


@pytest.mark.parametrize("options", [{}, {"cluster": "g"}])
def test_data_that_change_between_passes_are_refused(data, options):
    seeds = itertools.count()

    def shuffled(part):  # which keeps each column's values, and so all its sums
        return part.assign(event=np.random.default_rng(next(seeds)).permutation(part["event"]))

    frame = split(data, 0.5).map_partitions(shuffled, meta=data[:0])
    with pytest.raises(gi.GlmInteractError, match="have changed"):
        gi.glm("event ~ A" if options else "event ~ x", frame, "binomial", **options)


def test_files_that_change_after_the_fit_are_noticed_but_a_new_order_is_not(data, tmp_path):
    data.to_parquet(tmp_path / "0.parquet")
    fit = gi.glm("y ~ A * x", dd.read_parquet(tmp_path))
    before = gi.means(fit, "A", average="observed", weights="w")
    data[::-1].to_parquet(tmp_path / "0.parquet")
    assert_same_table(gi.means(fit, "A", average="observed", weights="w"), before)
    for name in ("w", "x"):
        data.assign(**{name: data[name].mask(data.index == 17, 1.0)}).to_parquet(tmp_path / "0.parquet")
        with pytest.raises(gi.GlmInteractError, match="have changed"):
            gi.means(fit, "A", average="observed", weights="w")


@pytest.mark.parametrize("formula, family, most", [("y ~ A * B", "gaussian", 1), ("event ~ A * x", "binomial", 4)])
def test_a_fit_takes_few_passes_and_keeps_few_rows(formula, family, most):
    frame, computed = dd.from_pandas(simulate(0, 50_000), 2), []
    with Callback(start=computed.append):
        fit = gi.glm(formula, frame, family)
        assert gi.audit(fit).findings == []
    assert 1 <= len(computed) <= most
    assert len(gi.as_model(fit).rows.witnesses) < 5500


def test_a_pass_shows_its_progress_on_threads(data, monkeypatch, capsys):
    import dask

    monkeypatch.setattr(passes, "_QUIET", 0)
    with dask.config.set(scheduler="threads"):
        assert_same_fit(gi.glm("y ~ A * x", split(data)), gi.glm("y ~ A * x", data))
    assert "Reading partitions" in capsys.readouterr().err


def test_a_fit_can_be_pickled(data):
    fit = gi.glm("y ~ A * x", dd.from_pandas(data, 2), cluster="g")
    again = pickle.loads(pickle.dumps(fit))
    assert_same_table(*(gi.means(each, "A", average="observed") for each in (again, fit)))


def test_dask_is_not_imported_for_other_data():
    code = (
        "import sys, glminteract as gi; gi.glm('y ~ x', {'y': [1, 3, 2], 'x': [1, 2, 4]}); print('dask' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "False"
