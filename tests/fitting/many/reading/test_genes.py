"""Annotation, duplicate ids, and a covariate for the prior."""

import pickle

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import glminteract as gi
from tests.data import assert_same
from tests.fitting.many.studies import SHEET, draw_counts, draw_logs, labelled

VALUES = labelled(draw_logs())
GENES = pd.DataFrame({"Gene.Symbol": [f"S{n}" for n in range(300)], "length": np.arange(300)}, VALUES.index)


@pytest.mark.parametrize(
    "genes",
    [GENES, GENES[::-1], GENES[::-1].reset_index(), GENES.reset_index(drop=True), pl.from_pandas(GENES.reset_index())],
)
def test_annotation_follows_the_ids_into_every_table(genes):
    fit = gi.fit_many("~ A * B", SHEET, VALUES, genes=genes)
    for table in (gi.compare(fit, "A", by="B").table, gi.anova(fit).table, gi.patterns(fit, "A", "B").table):
        assert table.columns[:2].tolist() == ["response", "Gene.Symbol"]
        assert table[list(GENES)].to_numpy().tolist() == GENES.loc[table["response"]].to_numpy().tolist()
    assert fit.responses["length"].equals(GENES["length"])


def test_an_anndata_brings_its_own_and_the_filter_keeps_it_aligned():
    var = GENES.assign(mean=1.0, status="known", A=2)
    fit = pickle.loads(pickle.dumps(gi.fit_counts("~ A * B", anndata.AnnData(draw_counts().T, SHEET, var))))
    result = gi.interaction(fit, "A", "B")
    table = result.table
    assert len(table) < 300 and (table["response"].str[1:] == table["Gene.Symbol"].str[1:]).all()
    assert table.loc[0, ["mean_", "status_", "A_", "status", "A"]].tolist() == [1, "known", 2, "ok", "b - a"]
    assert result.cov(response="S0").equals(result.cov(response="g0"))
    assert "tested responses" in gi.anova(fit).explain() and "S0" not in gi.anova(fit).explain()


def test_numeric_ids_match_their_text_and_absent_ones_are_blank():
    symbols = pd.Series(["x", "y"], ["1007", "1003"])
    fit = gi.fit_many("~ A", SHEET, VALUES.set_axis(range(1000, 1300)), genes=symbols)
    assert fit.responses["symbol"].dropna().to_dict() == {1003: "y", 1007: "x"}
    assert gi.compare(fit, "A").cov(response="1003").equals(gi.compare(fit, "A").cov(response=1003))


def test_duplicate_ids_are_named():
    with pytest.warns(UserWarning, match="share an id.*'g1' and 'g5'"):
        fit = gi.fit_many("~ A", SHEET, VALUES.rename({"g2": "g1", "g9": "g5"}))
    assert len(fit.responses) == 300 and "'g1' and 'g5'" in repr(gi.compare(fit, "A"))
    with pytest.raises(gi.GlmInteractError, match="'g1' names 2 responses"):
        gi.compare(fit, "A").explain(response="g1")


def test_the_prior_follows_a_covariate():
    rng = np.random.default_rng(0)
    peptides = rng.uniform(0, 4, 3000)
    values = labelled(rng.normal(size=(3000, 12)) * np.sqrt(np.exp(-peptides) * 8 / rng.chisquare(8, 3000))[:, None])
    fit, series = gi.fit_many("~ A", SHEET, values, trend=peptides), pd.Series(peptides, values.index, name="peptides")
    assert_allclose(fit.prior.variance, np.exp(-peptides), rtol=0.15)
    assert "trend in the covariate" in repr(fit) and fit.responses["trend"].tolist() == peptides.tolist()
    for options in [{"trend": series[::-1]}, {"trend": "peptides", "genes": series[::-1]}]:
        assert_same(gi.compare(gi.fit_many("~ A", SHEET, values, **options), "A"), gi.compare(fit, "A"))
    by_mean = gi.fit_many("~ A", SHEET, values, trend=values.mean(axis=1), robust=True)
    assert_allclose(by_mean.prior.variance, gi.fit_many("~ A", SHEET, values, trend=True, robust=True).prior.variance)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trend": "peptides"}, "names a column of genes=, which was not given"),
        ({"trend": "lenght", "genes": GENES}, "Did you mean 'length'"),
        ({"trend": "Gene.Symbol", "genes": GENES}, "must be numbers"),
        ({"trend": np.ones(12)}, "each of the 300 responses"),
        ({"trend": 0.5}, "each of the 300 responses"),
        ({"trend": GENES["length"].iloc[1:]}, "no finite number for 'g0'"),
        ({"genes": pd.concat([GENES, GENES[3:4]])}, "several rows for 'g3'"),
        ({"genes": GENES.rename(str.upper)}, "none of the responses' ids"),
        ({"genes": GENES[:5].reset_index(drop=True)}, "5 rows for 300 responses"),
        ({"genes": "symbol"}, "Pass a table or a Series"),
    ],
)
def test_bad_annotation_is_explained(options, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.fit_many("~ A", SHEET, VALUES, **options)


def test_row_numbers_in_another_order_are_not_taken_for_positions():
    values, genes = VALUES.reset_index(drop=True), GENES.assign(length=1000).reset_index(drop=True)
    for responses, options in [
        (values.sort_values("s0"), {"genes": genes}),
        (values.sort_values("s0"), {"trend": genes["length"]}),
        (values, {"genes": genes.sort_values("Gene.Symbol")}),
    ]:
        with pytest.raises(gi.GlmInteractError, match="same row numbers in different orders"):
            gi.fit_many("~ A * B", SHEET, responses, **options)


def test_ids_of_several_levels():
    ids = pd.MultiIndex.from_arrays([VALUES.index, np.arange(300)])
    counts = pd.DataFrame(draw_counts()[:300] + 20, ids, SHEET.index)
    for genes in (GENES.set_axis(ids)[::-1], GENES.reset_index(drop=True)):
        assert gi.fit_counts("~ A * B", SHEET, counts, genes=genes).responses["length"].tolist() == list(range(300))


def test_sorted_weights_are_not_matched_to_an_array_by_number():
    values = VALUES.reset_index(drop=True).sort_values("s0")
    with pytest.raises(gi.GlmInteractError, match="numbered out of order"):
        gi.fit_many("~ A * B", SHEET, values.to_numpy(), weights=values**2)


def test_cufflinks_heading_is_a_symbol():
    fit = gi.fit_many("~ A * B", SHEET, VALUES, genes=GENES.rename(columns={"Gene.Symbol": "gene_short_name"}))
    assert gi.anova(fit).table.columns[1] == "gene_short_name"
