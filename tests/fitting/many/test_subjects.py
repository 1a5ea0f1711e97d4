"""Subjects in the formula: comparisons within them stand, and those between their groups are withheld."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glminteract as gi
from tests.fitting.many.studies import draw_logs, paired

NESTED = "~ group / subject + group * treatment"


def assert_withheld(table, name="subject"):
    assert table["p_value"].isna().all() and table["reason"].str.contains(f'block="{name}"').all()


@pytest.mark.parametrize(
    ("formula", "labels", "name"),
    [
        (NESTED, None, "subject"),
        (NESTED, "12341234", "subject"),
        (NESTED, "wxyzwxyz", "line"),
        (NESTED, None, "line"),
        ("~ group / subject + treatment", "12341234", "line"),
        ("~ subject + group * treatment", None, "line"),
        ("~ 0 + subject + group:treatment", None, "subject"),
    ],
)
def test_groups_are_not_compared_against_the_variation_within_subjects(formula, labels, name):
    sheet, values = paired(labels=labels)
    fit = gi.fit_many(formula.replace("subject", name), sheet.rename(columns={"subject": name}), values)
    means = gi.means(fit, ["group", "treatment"], average="observed")
    between = means.contrast(over="group")
    assert_withheld(between.table, name)
    assert between.table["estimate"].notna().all() and between.table["conf_low"].isna().all()
    assert_withheld(between.joint_test().table, name)
    assert between.cov(response="g0").isna().all(axis=None)
    assert means.contrast(over="treatment").table["p_value"].notna().all()


@pytest.mark.parametrize("labels", [None, "12341234"])
def test_within_subjects_the_tests_are_those_of_the_differences(labels):
    sheet, values = paired(labels=labels)
    fit = gi.fit_many(NESTED, sheet, values)
    differences = values.to_numpy()[:, 1::2] - values.to_numpy()[:, ::2]
    expected = gi.compare(gi.fit_many("~ group", sheet[::2], differences), "group").table
    assert_allclose(gi.interaction(fit, "group", "treatment").table["p_value"], expected["p_value"])
    tests = gi.anova(fit).table.set_index("term")
    assert_withheld(tests.loc["group"])
    assert tests.drop(index="group")["p_value"].notna().all()
    assert_allclose(tests.loc["group:treatment", "p_value"], expected["p_value"])


def test_type_3_tests_weights_and_slopes():
    sheet, values = paired(labels="12341234")
    weights = np.random.default_rng(0).uniform(0.5, 2, values.shape)
    fit = gi.fit_many("~ group / subject + group * day", sheet.assign(day=np.arange(16) % 5), values, weights=weights)
    assert_withheld(gi.anova(fit, term="group", type=3).table)
    assert gi.interaction(fit, "group", "day").table["p_value"].notna().all()


def test_the_remedy_holds_its_level():
    sheet, values = paired(4000)
    table = gi.compare(gi.fit_many("~ group * treatment", sheet, values, block="subject"), "group").table
    assert 0.035 < (table["p_value"] < 0.05).mean() < 0.065


@pytest.mark.parametrize(
    "formula",
    ["~ strain / drug", "~ strain / drug + batch", "~ strain / drug + strain * batch", "~ strain * drug + batch"],
)
def test_treatments_nested_for_their_simple_effects_are_not_subjects(formula):
    levels = {"strain": ["a", "b"], "drug": ["none", "x"], "batch": ["p", "q", "r"]}
    sheet = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    fit = gi.fit_many(formula, sheet, draw_logs())
    assert gi.compare(fit, "strain").table["p_value"].notna().all()
    assert gi.anova(fit)["p_value"].notna().all()


def test_plain_pairs_withhold_nothing():
    fit = gi.fit_many("~ subject + treatment", *paired())
    assert fit.is_paired and gi.means(fit, "treatment").table["std_error"].notna().all()
    assert not gi.fit_many("~ group * treatment", *paired()).is_paired
