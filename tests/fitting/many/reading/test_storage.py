"""Masked, sparse and backed matrices give what plain ones do."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import glminteract as gi
from glminteract.fitting.many.reading import storage
from tests.data import assert_same
from tests.fitting.many.studies import SHEET, draw_cells, draw_logs


def effect(*arguments, **options):
    return gi.compare(gi.fit_many("~ A + B", *arguments, **options), "A")


def test_masked_values_are_missing():
    values, is_hidden = draw_logs(), np.random.default_rng(0).random((300, 12)) < 0.1
    expected = effect(SHEET, np.where(is_hidden, np.nan, values))
    masked = np.ma.array(np.where(is_hidden, -999, values), mask=is_hidden)
    weights = np.ma.array(np.ones((300, 12), int), mask=is_hidden)
    assert_same(effect(SHEET, masked), expected)
    assert_same(effect(SHEET, list(masked)), expected)
    assert_same(effect(SHEET, np.where(is_hidden, None, values)), expected)
    assert_same(effect(SHEET, masked.data, weights=weights), expected)
    assert_same(effect(anndata.AnnData(masked.T, SHEET)), expected)
    assert_same(effect(anndata.AnnData(masked.T, SHEET)[np.arange(12)[::-1]][:, :300]), expected)
    assert_same(effect(anndata.AnnData(masked.data.T, SHEET, layers={"w": weights.T}), weights="w"), expected)
    one_hidden = np.ma.array(np.ones(12), mask=np.arange(12) == 0)
    assert_same(effect(SHEET, values, weights=one_hidden), effect(SHEET[1:], values[:, 1:]))


@pytest.mark.filterwarnings("ignore:The 'future.infer_string' option")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_a_backed_file_is_read_in_blocks(form, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "_CHUNK_ENTRIES", 9000)
    sheet, counts = draw_cells()
    with pd.option_context("future.infer_string", False):  # anndata cannot write pandas 3's strings
        cells = pd.DataFrame(sheet.to_dict("list"), sheet.index.tolist())
        anndata.AnnData(form(counts.astype(np.float32)), cells).write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    try:
        cases = [(gi.fit_counts, {"pseudobulk": "donor"}), (gi.fit_many, {"pseudobulk": False, "transform": "none"})]
        for fit, options in cases:
            expected = gi.compare(fit("~ group", sheet, counts.T, **options), "group")
            assert_same(gi.compare(fit("~ group", backed, **options), "group"), expected)
    finally:
        backed.file.close()


def test_a_matrix_too_large_to_be_dense_is_refused_at_once():
    huge = sparse.csr_array((50_000_000, 12))
    with pytest.raises(gi.GlmInteractError, match="limit is.*pseudobulk="):
        gi.fit_many("~ A", SHEET, huge.tocsc())


def test_an_anndata_without_x_names_its_layers():
    with pytest.raises(gi.GlmInteractError, match="no X. Choose a layer= from logs"):
        gi.fit_many("~ A", anndata.AnnData(None, SHEET, layers={"logs": draw_logs().T}, shape=(12, 300)))
