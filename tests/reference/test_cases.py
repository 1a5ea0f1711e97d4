"""Every call in cases/, on every equivalent fit, against the answer that R gives. Each case credits its data."""

import inspect
import json
import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.miscmodels.ordinal_model import OrderedModel

import glminteract as gi
from tests.data import ENGINES, using

HERE = Path(__file__).parent
CASES = {path.stem: json.loads(path.read_text()) for path in sorted(HERE.glob("cases/*.json"))}
FITS = [
    pytest.param(name, code, engine, id=f"{name}-{number}-{engine}")
    for name, case in CASES.items()
    for number, code in enumerate([case["fits"]] if isinstance(case["fits"], str) else case["fits"])
    for engine in (ENGINES if code.startswith("smf.") else ENGINES[:1])
]


class Classical:
    """R's packages use the delta method, so a call does too, unless it names another inference."""

    def __getattr__(self, name):
        found = getattr(gi, name)
        chooses = inspect.isfunction(found) and "inference" in inspect.signature(found).parameters
        return partial(found, inference="classical") if chooses else found


def namespace(name):
    case = CASES[name]
    dtypes = {column: pd.CategoricalDtype(levels) for column, levels in dict(case["levels"]).items()}
    data = pd.read_csv(HERE / "data" / f"{name}.csv", dtype=dtypes, keep_default_na=False, na_values=[""])
    matrices = {key: pd.read_csv(HERE / "data" / file, index_col=0) for key, file in dict(case["matrices"]).items()}
    return {
        "gi": Classical(),
        "OrderedModel": OrderedModel,
        "pd": pd,
        "np": np,
        "sm": sm,
        "smf": smf,
        "data": data.set_index("sample") if matrices else data,
        **matrices,
    }


def key_of(column, value):
    """Reduce a label to what R's spelling and ours share."""
    if column == "term":
        wrappers = {"C", "factor", "np", "product_block", "contr", "sum", "helmert", "Sum", "Helmert"}
        return " ".join(sorted(set(re.findall(r"\w+", value)) - wrappers))
    return re.sub(r"[()]|\.0\b", "", str(value))


def assert_agrees(table, check):
    expected, keys, rtol = pd.DataFrame(check["rows"]), check["keys"], check["rtol"]
    assert check["partial"] or len(table) == len(expected)
    if keys:
        ours, theirs = (
            pd.MultiIndex.from_arrays([[key_of(k, v) for v in t[k]] for k in keys]) for t in (table, expected)
        )
        table = table.set_axis(ours).loc[theirs]
    errors = expected["std_error"].astype(float).fillna(0).to_numpy() if "std_error" in expected else 0
    for column in expected.columns.difference(keys):
        got, want = table[column].to_numpy(float), expected[column].to_numpy(float)
        if column.startswith("p_"):
            # R's tails stop at about 1e-10, and its mvt is a Monte Carlo estimate.
            depth = np.maximum(-np.log(np.maximum(want, 1e-300)) * (want < 1e-3), 1)
            allowed = np.maximum(10 * rtol * want * depth, rtol if rtol >= 1e-3 else 1e-10)
        else:
            allowed = rtol * (np.abs(want) + np.where(errors, errors, column == "statistic"))
        np.testing.assert_array_equal(np.isnan(got), np.isnan(want), err_msg=check["call"])
        np.testing.assert_array_equal(got[np.isinf(want)], want[np.isinf(want)], err_msg=check["call"])
        got, want, allowed = (np.broadcast_to(each, want.shape)[np.isfinite(want)] for each in (got, want, allowed))
        assert (np.abs(got - want) <= allowed).all(), f"{check['call']}: {column} {got} for {want}"


@pytest.mark.parametrize(("name", "code", "engine"), FITS)
def test_agrees_with_r(name, code, engine):
    names = namespace(name)
    with using(engine):
        names["fit"] = eval(code, names)
    for check in CASES[name]["checks"]:
        if check.get("own") and code.startswith("smf."):
            continue
        result = eval(check["call"], names)
        if "value" in check:
            assert result == pytest.approx(check["value"], rel=check["rtol"]), check["call"]
        else:
            assert_agrees(result, check)
