"""A design with unit effects is noted if it is rightly specified, and at fault if anything else is lost."""

import numpy as np
import pandas as pd
import pytest

import glminteract as gi
from tests.data import glm


@pytest.fixture(scope="module")
def panel():
    """Eleven subjects in two groups of unequal size, each seen in four years."""
    data = pd.MultiIndex.from_product([range(11), range(4)], names=["unit", "year"]).to_frame(index=False)
    rng = np.random.default_rng(0)
    return data.assign(
        subject="s" + data.unit.astype(str),
        number=(data.unit % 6).astype(str),
        group=np.where(data.unit < 6, "control", "drug"),
        time=np.where(data.year < 2, "before", "later"),
        sex=np.where(data.unit % 2, "f", "m"),
        treated=(data.unit >= 6) * 1,
        post=(data.year >= 2) * 1,
        age=20.0 + data.unit**1.5,
        x=rng.normal(size=len(data)),
        y=rng.normal(size=len(data)),
    )


RIGHT = {
    "subject + group * time": ["nested"],
    "group * time + subject + x": ["nested"],
    "0 + C(subject, Sum) + group * time": ["nested"],
    "subject + group:time": ["nested"],
    "group / subject + group * time": ["nested"],
    "group / number + group * time": ["missing_cell"],
    "group / subject": ["nested"],
    "subject + group * sex * time": ["nested", "nested"],
    "subject + age * time": ["absorbed"],
    "factor(unit) + factor(year) + group:time": ["nested", "nested"],
    "factor(unit) + factor(year) + treated * post": ["absorbed", "absorbed"],
    "factor(unit) + factor(year) + treated:factor(year)": ["absorbed"],
    "factor(unit) + factor(year) + treated:post": [],
}


@pytest.mark.parametrize("formula", RIGHT)
def test_a_right_design_is_noted_and_does_not_warn(panel, formula):
    audit = gi.audit(gi.glm(f"y ~ {formula}", panel))
    assert audit.ok and "Fault" not in repr(audit)
    assert [finding.kind for finding in audit.findings if finding.severity == "note"] == RIGHT[formula]
    assert ("Note: " in repr(audit)) == (audit.rank < audit.n_columns)


@pytest.mark.parametrize(
    ("formula", "kind"),
    [
        ("subject + group", "nested"),
        ("subject + group + time", "nested"),
        ("subject * group + time", "nested"),
        ("subject + sex + group * time", "nested"),
        ("subject + age + time", "confounded"),
        ("subject * time + group * time", "confounded"),
        ("subject + group * time + I(treated * post)", "confounded"),
        ("subject + group * time + x + I(2 * x)", "collinear"),
        ("group / number", "missing_cell"),
        ("group * number + group * time", "missing_cell"),
    ],
)
def test_any_other_loss_is_still_a_fault(panel, formula, kind):
    with pytest.warns(gi.DesignWarning):
        audit = gi.audit(gi.glm(f"y ~ {formula}", panel))
    assert not audit.ok and (audit.findings[0].severity, audit.findings[0].kind) == ("fault", kind)


def test_an_empty_cell_is_a_fault_beside_the_note(panel):
    audit = gi.audit("y ~ subject + group * factor(year)", panel.query("group == 'control' or year < 3"))
    assert [(each.severity, each.kind) for each in audit.findings] == [("fault", "missing_cell"), ("note", "nested")]


def test_what_the_units_absorb_stays_withheld_and_explained(panel):
    fit = gi.glm("y ~ subject + group * time", panel)
    row = gi.means(fit, "group").contrast("pairwise").table.iloc[0]
    assert (row["status"], row["reason"]) == ("not_estimable", "subject is nested in group")
    changes = panel.groupby(["group", "time"]).y.mean().unstack().diff(axis=1)["later"]
    assert gi.interaction(fit, "group", "time").table["estimate"][0] == pytest.approx(changes.diff()["drug"])
    row = gi.slopes(glm("y ~ subject + age * time", panel), "age").table.iloc[0]
    assert (row["status"], row["reason"]) == ("not_estimable", "age is constant within each subject")


def test_margins_that_the_units_span_are_not_missed(panel):
    assert gi.audit("y ~ factor(unit) + factor(year) + treated:post", panel).findings == []
