"""fit_counts, against edgeR with limma, and against its definitions written out plainly."""

import json
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from statsmodels.nonparametric.smoothers_lowess import lowess

import glminteract as gi
from glminteract.fitting.many.counts.libraries import norm_factors, samples_needed
from tests.data import assert_same
from tests.fitting.many.studies import SHEET, draw_counts, labelled, read

FROM_R = json.loads((Path(__file__).parents[1] / "expected" / "from_r.json").read_text())["mammary"]


def interaction(*arguments, **options):
    return gi.interaction(gi.fit_counts("~ A * B", *arguments, **options), "A", "B")


@pytest.fixture(scope="module")
def mammary():
    samples = read("counts_mammary.csv")
    samples["stage"] = pd.Categorical(samples["stage"], ["virgin", "pregnant", "lactating"])
    return samples, read("counts_mammary_counts.csv.gz")


def assert_agrees(fit, expected, tolerance):
    table = gi.interaction(fit, "cell", "stage", at={"stage": ["virgin", "lactating"]}, inference="classical").table[
        :40
    ]
    assert_allclose(table["std_error"], expected["std_error"], rtol=tolerance)
    assert np.max(np.abs(table["estimate"] - expected["estimate"]) / table["std_error"]) < 2 * tolerance


def test_the_mammary_counts_agree_with_r(mammary):
    fit = gi.fit_counts("~ cell * stage", *mammary)
    assert len(fit.responses) == FROM_R["genes"] and "Genes left out: 11,210 of 27,179" in repr(fit)
    assert_allclose(fit.samples["norm_factor"], FROM_R["norm_factor"], rtol=1e-3)
    assert_agrees(fit, FROM_R["plain"], 0.005)
    # The exact F, from the sums of squares of two fits in R, finds 9,059.
    assert (gi.anova(fit, term="cell:stage")["p_adjusted"] < 0.05).sum() == pytest.approx(9059, abs=10)


def test_blocks_agree_with_r(mammary):
    fit = gi.fit_counts("~ cell * stage", *mammary, block=np.arange(12) % 6)
    assert fit.correlation == pytest.approx(FROM_R["correlation"], abs=0.005)
    assert_agrees(fit, FROM_R["paired"], 0.005)


def test_sample_weights_agree_with_r(mammary):
    fit = gi.fit_counts("~ cell * stage", *mammary, sample_weights=True)
    assert_allclose(fit.samples["weight"], FROM_R["sample_weights"], rtol=0.02)
    assert_agrees(fit, FROM_R["weighted"], 0.02)


@pytest.mark.parametrize(("sizes", "needed"), [([3, 3], 3), ([7, 2, 9], 2), ([10, 10], 10), ([20, 30], 17), ([11], 11)])
def test_a_gene_is_needed_in_about_the_smallest_group(sizes, needed):
    members = np.repeat(np.eye(len(sizes)), sizes, axis=0)
    assert samples_needed(np.linalg.qr(members)[0]) == needed


@pytest.mark.parametrize("min_count", [0, 10, 50])
def test_the_filter_and_the_values_follow_their_definitions(min_count):
    counts = labelled(draw_counts(fold=0.1))
    cpm = counts / counts.sum() * 1e6
    is_kept = ((cpm >= min_count / counts.sum().median() * 1e6).sum(axis=1) >= 3) & (counts.sum(axis=1) >= 15)
    fit, kept = gi.fit_counts("~ A * B", SHEET, counts, min_count=min_count), counts[is_kept]
    assert fit.responses.index.equals(kept.index) and len(kept) < len(counts)
    assert fit.samples["lib_size"].tolist() == kept.sum().tolist()
    assert_allclose(fit.values, np.log2((kept + 0.5) / (kept.sum() * fit.samples["norm_factor"] + 1) * 1e6))


@pytest.mark.parametrize("seed", range(4))
def test_tmm_trims_by_mean_rank(seed):
    counts = draw_counts(200, 5, seed, fold=0.03).astype(float)  # small counts have many ties and zeros
    sizes = counts.sum(axis=0)
    quartiles = np.quantile(counts, 0.75, axis=0) / sizes
    reference = counts[:, np.abs(quartiles - quartiles.mean()).argmin()]
    expected = []
    for library in counts.T:
        y, r = np.compress(library * reference > 0, [library, reference], axis=1)
        kept = np.ones(len(y), bool)
        for values, trim in [(y / r, 0.3), (y * r, 0.05)]:
            cut = np.floor(trim * len(y))
            kept &= (stats.rankdata(values) >= cut + 1) & (stats.rankdata(values) <= len(y) - cut)
        n, m = library.sum(), reference.sum()
        variance = (n - y) / (n * y) + (m - r) / (m * r)
        expected.append(2 ** np.average(np.log2(y / n / (r / m))[kept], weights=1 / variance[kept]))
    assert_allclose(norm_factors(counts), expected / stats.gmean(expected))


@pytest.mark.parametrize("counts", [[[5, 0], [7, 0], [0, 9], [0, 3]], [[5, 8], [0, 0]]])
def test_libraries_with_nothing_to_compare_keep_their_sizes(counts):
    assert_allclose(norm_factors(np.array(counts, float)), 1)


def test_the_weights_follow_their_definition():
    fit = gi.fit_counts("~ A * B", SHEET, draw_counts())
    log_sizes = np.log2((fit.samples["lib_size"] * fit.samples["norm_factor"] + 1) / 1e6).to_numpy()
    values = fit.values.to_numpy()
    fitted = values.reshape(-1, 4, 3).mean(axis=2).repeat(3, axis=1)
    root_sd = (np.sum((values - fitted) ** 2, axis=1) / 8) ** 0.25
    curve = lowess(root_sd, values.mean(axis=1) + log_sizes.mean(), frac=0.5, it=3)
    assert_allclose(fit.weights, np.interp(fitted + log_sizes, *curve.T) ** -4, rtol=0.005)


def test_a_composition_bias_makes_no_false_discoveries():
    fold = np.ones((2000, 12))
    fold[:200, 9:] = np.resize([4, 0.25], (200, 1))
    fold[:10, 9:] = 300
    table = interaction(SHEET, draw_counts(2000, fold=fold)).table
    found = table["response"][table["p_adjusted"] < 0.05]
    assert np.mean(found >= 200) < 0.08 and len(found) > 150
    assert abs(table.query("response >= 200")["estimate"].median()) < 0.05


def test_any_container_and_any_order_give_one_answer():
    counts = labelled(draw_counts())
    expected, rng = interaction(SHEET, counts), np.random.default_rng(1)
    data = anndata.AnnData(None, SHEET, pd.DataFrame(index=counts.index), layers={"raw": sparse.csr_matrix(counts.T)})
    for result in [
        interaction(SHEET[::-1], counts.astype("Int64")),
        interaction(SHEET, counts.astype(pd.SparseDtype(int, 0))),
        interaction(SHEET, sparse.coo_array(counts)),
        interaction(SHEET, counts.to_numpy(np.uint32)),
        interaction(pl.from_pandas(SHEET.reset_index()), pl.from_pandas(counts.reset_index())),
        interaction(data, layer="raw"),
    ]:
        assert_same(result, expected)
    shuffled = interaction(SHEET.iloc[rng.permutation(12)], counts.iloc[rng.permutation(300), rng.permutation(12)])
    assert_same(shuffled.table.set_index("response").loc[expected.table["response"]], expected)
    assert counts.equals(labelled(draw_counts()))


def test_a_sample_without_a_covariate_takes_no_part():
    counts = labelled(draw_counts()).astype(float)
    expected = interaction(SHEET[1:], counts)
    assert_same(interaction(SHEET.assign(A=SHEET["A"].iloc[1:]), counts.assign(s0=np.nan)), expected)


def test_fractional_counts_robustness_and_fold_changes():
    counts = draw_counts()
    whole, fractional = interaction(SHEET, counts, min_count=0), interaction(SHEET, counts * 1.0001, min_count=0)
    assert_allclose(fractional.table["estimate"], whole.table["estimate"], atol=1e-2)
    assert_allclose(whole.exp().table["estimate"], 2 ** whole.table["estimate"])
    assert np.ndim(gi.fit_counts("~ A * B", SHEET, counts, robust=True).prior.df) == 1


def with_value(counts, value):
    changed = counts.astype(float)
    changed.loc["g7", "s4"] = value
    return changed


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: with_value(y, -1), "hold -1, first for g7 in sample s4"),
        (lambda y: with_value(y, np.nan), "hold nan, first for g7 in sample s4"),
        (lambda y: with_value(y, np.inf), "hold inf, first for g7 in sample s4"),
        (lambda y: np.ma.masked_greater(y.to_numpy(), 5000), "never missing"),
        (lambda y: with_value(np.log2(y + 1), 19.5), "logged: the largest is only 19.5, for g7 in sample s4"),
        (lambda y: np.log2(y + 1).round(), "look logged"),
        (lambda y: np.log2((y + 0.5) / 50), "gi.fit_many for values on a log scale"),
        (lambda y: (y / y.sum() * 1e6).round(2), "add up to 1,000,000"),
        (lambda y: y.assign(s3=0), "library of 's3' is empty"),
        (lambda y: pd.concat([y.assign(s3=0), (0 * y[:1]).assign(s3=9).set_axis(["x"])]), "pass the filter"),
        (lambda y: y[:5], "of 5 genes have 10 reads"),
        (lambda y: y.T, "samples in its rows"),
        (lambda y: y.to_numpy() * 1j, "real numbers"),
    ],
)
def test_what_is_not_counts_is_refused(change, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.fit_counts("~ A * B", SHEET, change(labelled(draw_counts())))


@pytest.mark.parametrize("option", [{"min_count": -1}, {"min_count": "10"}, {"sample_weights": np.ones(12)}])
def test_bad_options_are_named(option):
    with pytest.raises(gi.GlmInteractError, match=next(iter(option))):
        gi.fit_counts("~ A * B", SHEET, draw_counts(), **option)


def test_rarefied_and_small_counts_are_counts():
    rng = np.random.default_rng(0)
    rarefied = rng.multinomial(20_000, rng.dirichlet(np.ones(100)), 12).T
    assert len(gi.fit_counts("~ A", SHEET, rarefied).responses) > 80
    assert len(gi.fit_counts("~ A", SHEET, rng.poisson(12, (50, 12)), min_count=1).responses) == 50


@pytest.mark.parametrize(("silent", "other"), [("a", "b"), ("b", "a")])
def test_cells_without_reads_are_not_compared_by_their_library_sizes(silent, other):
    sheet = pd.DataFrame({"A": list("aaaaaabbbbbb"), "B": list("uv") * 6})
    mean = np.random.default_rng(0).lognormal(5, 1, (200, 1)) * np.where(sheet.B == "v", 8, 1)
    mean[:2, silent == sheet.A] = 0
    mean[0, sheet.B == "v"] *= 200
    mean[2, (silent == sheet.A) & (sheet.B == "u")] = 0
    fit = gi.fit_counts("~ A * B", sheet, np.random.default_rng(1).poisson(mean))
    table = gi.compare(fit, "B", by="A").table
    lost = table[table.status != "ok"]
    assert lost[["response", "A"]].to_numpy().tolist() == [[0, silent], [1, silent]]
    assert lost[["estimate", "p_value"]].isna().all(axis=None)
    assert lost.reason.str.contains("no reads").all()
    joint = gi.compare(fit, "B", by="A").joint_test(by="A").table
    assert joint[["status", "reason"]].equals(table[["status", "reason"]])
    assert joint.p_value.isna().equals(table.p_value.isna())
    assert gi.patterns(fit, "A", "B").table.pattern[:2].tolist() == [f"only in {other}", "no evidence"]
    assert (gi.means(fit, ["A", "B"]).table.status == "ok").all()


def test_a_counters_tallies_of_unassigned_reads_are_not_genes():
    rng = np.random.default_rng(0)
    genes = pd.DataFrame(rng.poisson(80, (60, len(SHEET))), [f"g{number}" for number in range(60)], SHEET.index)
    tallies = pd.DataFrame(rng.integers(1e4, 1e6, (2, len(SHEET))), ["__no_feature", "N_unmapped"], SHEET.index)
    found = interaction(SHEET, pd.concat([tallies, genes]))
    pd.testing.assert_frame_equal(found.table, interaction(SHEET, genes).table)
    assert "__no_feature" in str(found)


def test_fpkm_are_refused_and_estimated_counts_noted():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(4, 2, (2000, 1)) * rng.lognormal(0, 0.2, (2000, 12)))
    with pytest.raises(gi.GlmInteractError, match="as FPKM are"):
        gi.fit_counts("~ A * B", SHEET, counts / rng.uniform(10, 60, (2000, 1)))
    assert "are fractional" in repr(gi.fit_counts("~ A * B", SHEET, counts * rng.uniform(0.7, 1, counts.shape)))
    assert "are fractional" not in repr(gi.fit_counts("~ A * B", SHEET, counts))
