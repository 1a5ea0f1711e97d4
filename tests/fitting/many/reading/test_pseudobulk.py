"""Single cells become samples, and are never taken silently as replicates."""

import tracemalloc

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import glminteract as gi
from glminteract.fitting.many.reading import storage
from tests.data import assert_same
from tests.fitting.many.studies import draw_cells

FORMULA = "~ group * treatment"


def by_hand(sheet, matrix, how):
    combined = pd.DataFrame(matrix, sheet.index).groupby([sheet[name] for name in sheet]).agg(how)
    return combined.index.to_frame(index=False), combined.to_numpy().T


def interaction(fit):
    return gi.interaction(fit, "group", "treatment")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_counts_are_summed_by_donor_and_condition(form, monkeypatch):
    monkeypatch.setattr(storage, "_CHUNK_ENTRIES", 9000)
    sheet, counts = draw_cells()
    expected = gi.fit_counts(FORMULA, *by_hand(sheet, counts, "sum"), block="donor")
    fit = gi.fit_counts(FORMULA, anndata.AnnData(form(counts[::-1].astype(np.uint8)), sheet[::-1]), pseudobulk="donor")
    assert_same(interaction(fit), interaction(expected))
    assert fit.samples["n_cells"]["d3, stim"] == len(sheet.query("donor == 'd3' and treatment == 'stim'"))
    assert "640 cells make 16 samples" in repr(fit) and "form a block" in repr(fit)


def test_blocks_numbers_and_missing_labels():
    sheet, counts = draw_cells()
    sheet["treatment"] = (sheet["treatment"] == "stim").astype(float)
    expected = interaction(gi.fit_counts(FORMULA, *by_hand(sheet[5:], counts[5:], "sum"), block="donor"))
    sheet.loc[sheet.index[:5], "donor"] = None
    for block in ("donor", sheet["donor"].to_numpy()):
        fit = gi.fit_counts(FORMULA, sheet, sparse.csc_array(counts.T), pseudobulk="donor", block=block)
        assert_same(interaction(fit), expected)
        assert "Cells dropped for missing values: 5." in fit.notes and "form a block" not in repr(fit)


def test_a_dose_splits_a_donor_and_an_age_does_not():
    sheet, counts = draw_cells()
    sheet = sheet.assign(dose=np.arange(640) % 3, age=sheet["donor"].str[1].astype(int) ** 2)
    assert len(gi.fit_counts("~ dose + age", sheet, counts.T, pseudobulk="donor").samples) == 24
    sheet.loc["c0", "dose"] = 7
    assert "fewer than 10 cells" in repr(gi.fit_counts("~ dose", sheet, counts.T + 1, pseudobulk="donor"))


def test_logs_are_averaged_over_their_observed_cells():
    sheet, counts = draw_cells()
    logs = np.where(np.random.default_rng(0).random(counts.shape) < 0.05, np.nan, np.log1p(counts))
    for matrix in (logs, np.log1p(counts)):
        fit = gi.fit_many(FORMULA, sheet, sparse.csc_array(matrix.T), pseudobulk="donor")
        assert_allclose(fit.values, by_hand(sheet, matrix, "mean")[1])


def test_the_cells_are_never_dense():
    rng, n_cells, n_genes = np.random.default_rng(0), 20_000, 5000
    places = rng.integers(n_cells, size=400_000), rng.integers(n_genes, size=400_000)
    data = anndata.AnnData(sparse.csr_matrix((np.ones(400_000), places)), draw_cells(n_cells, 1)[0])
    tracemalloc.start()
    gi.fit_counts("~ group", data, pseudobulk="donor")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n_cells * n_genes / 20


def negative(counts):
    counts[3, 5] = -2
    return counts


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (np.log1p, {}, "look logged.* in cell c"),
        (negative, {}, "hold -2, first for 5 in sample c3"),
        (lambda y: y / y.sum(axis=1, keepdims=True) * 1e4, {}, "add up to 10,000"),
        (np.copy, {"pseudobulk": "donr"}, "Did you mean 'donor'"),
        (np.copy, {"pseudobulk": True}, "name of the column"),
        (np.copy, {"pseudobulk": "nothing"}, "No cell has a value"),
        (np.copy, {"formula": "~ group + depth"}, "depth differs between the cells of one donor"),
    ],
)
def test_bad_cells_are_explained(change, options, message):
    sheet, counts = draw_cells()
    data = anndata.AnnData(sparse.csr_matrix(change(counts)), sheet.assign(depth=np.arange(640.0), nothing=np.nan))
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.fit_counts(samples=data, **{"formula": FORMULA, "pseudobulk": "donor"} | options)


def test_fit_many_takes_neither_counts_nor_weights_of_cells():
    sheet, counts = draw_cells()
    with pytest.raises(gi.GlmInteractError, match="look like counts"):
        gi.fit_many(FORMULA, sheet, counts.T, pseudobulk="donor")
    with pytest.raises(gi.GlmInteractError, match="weights= would be of the cells"):
        gi.fit_many(FORMULA, sheet, np.log1p(counts.T), pseudobulk="donor", weights=np.ones(640))


@pytest.mark.parametrize(
    ("formula", "name", "options"),
    [
        (FORMULA, "donor", {}),
        (FORMULA, "lane", {}),
        ("~ treatment", "Patient_ID", {}),
        ("~ treatment + donor", "donor", {}),
        (FORMULA, "donor", {"block": "donor"}),
    ],
)
def test_cells_are_refused_as_replicates(formula, name, options):
    sheet, counts = draw_cells()
    sheet = sheet.rename(columns={"donor": name})
    for fit, matrix in [(gi.fit_counts, counts), (gi.fit_many, np.log1p(counts))]:
        with pytest.raises(gi.GlmInteractError, match=f"only 8 levels of {name}.*pseudobulk='{name}'"):
            fit(formula, sheet, matrix.T, **options)
    assert len(gi.fit_many(formula, sheet, np.log1p(counts.T), pseudobulk=False).samples) == 640


def test_dense_values_are_refused_or_doubted_by_the_sheet_alone():
    sheet, _ = draw_cells(2000, 1)
    values = np.random.default_rng(0).normal(size=(20, 2000))
    for formula, n_rows in [("~ treatment", 2000), ("~ group", 400)]:
        with pytest.raises(gi.GlmInteractError, match="pseudobulk='donor'"):
            gi.fit_many(formula, sheet[:n_rows], values[:, :n_rows])
    with pytest.warns(gi.DesignWarning, match="pseudobulk='donor'"):
        gi.fit_many("~ treatment", sheet[:400], values[:, :400])
    with pytest.warns(gi.DesignWarning, match="pseudobulk='lane'"):
        assert "pseudobulk=" in repr(gi.fit_many("~ group", sheet.rename(columns={"donor": "lane"}), values))


def test_cells_without_a_column_of_donors_draw_a_warning():
    sheet, counts = draw_cells()
    with pytest.warns(gi.DesignWarning, match="mostly zeros"):
        gi.fit_many(FORMULA, sheet.drop(columns="donor"), np.log1p(counts.T))


def test_a_large_cohort_is_left_alone():
    rng, rows = np.random.default_rng(0), np.arange(1200)
    sheet = pd.DataFrame({"arm": rows % 2, "patient": rows // 2, "age": rng.normal(size=1200), "cell": rows % 2})
    sheet = sheet.assign(batch_id=rows // 100, sample_type=rows % 3, patient_sex=rows // 600, sample=rows)
    assert gi.fit_many("~ arm", sheet, rng.normal(size=(20, 1200))).notes == []


def test_a_donors_several_samples_are_a_block_by_default():
    rng = np.random.default_rng(0)
    cells = pd.DataFrame({"donor": rng.integers(8, size=800), "B": rng.choice(["u", "v"], 800)})
    cells["A"] = np.where(cells.donor < 4, "a", "b")
    reads = rng.poisson(rng.lognormal(0, 0.5, (400, 8))[:, cells.donor])
    default, stated = (
        gi.compare(gi.fit_counts("~ A * B", cells, reads, pseudobulk="donor", **options), "A").table
        for options in ({}, {"block": "donor"})
    )
    pd.testing.assert_frame_equal(default, stated)
    assert (default.p_value < 0.05).mean() < 0.08
    paired = gi.fit_counts("~ factor(donor) + B", cells, reads, pseudobulk="donor")
    assert "form a block" not in str(gi.compare(paired, "B"))


def test_blocks_given_as_values_overwrite_no_variable():
    sheet, counts = draw_cells()
    options = {"pseudobulk": "donor", "block": sheet["donor"].to_numpy()}
    renamed = gi.fit_counts("~ block * treatment", sheet.rename(columns={"group": "block"}), counts.T, **options)
    expected = interaction(gi.fit_counts(FORMULA, sheet, counts.T, **options))
    assert_allclose(gi.interaction(renamed, "block", "treatment").table["p_value"], expected.table["p_value"])
