from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from statsmodels.stats.multitest import multipletests

from glminteract.errors import GlmInteractError
from glminteract.inference.multiplicity import METHODS, MOST_MVT_ROWS, Comparisons, adjust, adjust_p

SIMULTANEOUS = ("bonferroni", "sidak", "tukey", "scheffe", "mvt")

SINGULAR = np.array([[1.0, -1, 0, 0], [2, 0, -1, -1], [0, 1, -1, 0], [1, 0, -1, 0], [0, 0, 3, -1]])


def family(statistic, df, spread=None, *, n_means=None, one_sided=False):
    statistic = np.asarray(statistic, dtype=float)
    p_value = stats.t.sf(statistic, df) if one_sided else 2 * stats.t.sf(np.abs(statistic), df)
    return Comparisons(statistic, p_value, df, one_sided, lambda: spread, n_means)


def all_pairs(n_means):
    return np.array([second - first for first, second in combinations(np.eye(n_means), 2)])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("holm", "holm"), ("bonferroni", "bonferroni"), ("sidak", "sidak"), ("bh", "fdr_bh"), ("by", "fdr_by")],
)
def test_p_value_methods_match_statsmodels_and_skip_nan(ours, theirs):
    p = np.append(np.random.default_rng(0).random(40) ** 4, [0, 0.01, 0.01, 1e-200, 0.999])
    gaps = [0, 7, 7]
    adjusted = adjust_p(ours, np.insert(p, gaps, np.nan))
    assert_allclose(adjusted, np.insert(multipletests(p, method=theirs)[1], gaps, np.nan), rtol=1e-12)


@pytest.mark.parametrize("method", ["none", "holm", "bonferroni", "sidak", "bh", "by"])
def test_a_lone_p_value_or_none_is_unchanged(method):
    for p in ([np.nan, np.nan], [np.nan, 1.0], [0.25]):
        assert_allclose(adjust_p(method, np.array(p)), p)


def test_unknown_methods_are_refused():
    with pytest.raises(GlmInteractError, match="Did you mean 'tukey'"):
        adjust("tuckey", family([1], 5), 0.95)
    with pytest.raises(GlmInteractError, match="Choose from 'none', 'holm'"):
        adjust_p("tukey", np.array([0.1]))


@pytest.mark.parametrize("level", [0.1, 0.95, 0.9999])
@pytest.mark.parametrize("df", [3, np.inf])
@pytest.mark.parametrize(
    ("method", "one_sided"),
    [(method, False) for method in SIMULTANEOUS] + [(m, True) for m in SIMULTANEOUS if m != "tukey"],
)
def test_the_critical_value_is_where_the_p_value_meets_the_level(method, one_sided, df, level):
    options = {"spread": all_pairs(3), "n_means": 3, "one_sided": one_sided}
    _, critical = adjust(method, family([1, 2, 3], df, **options), level)
    p, _ = adjust(method, family(critical + np.array([-1e-6, 0, 1e-6]), df, **options), level)
    assert p[0] > 1 - level > p[2]
    assert p[1] == pytest.approx(1 - level, rel=1e-9)


@pytest.mark.parametrize("method", sorted(set(METHODS) - set(SIMULTANEOUS)))
def test_other_methods_give_pointwise_intervals(method):
    assert adjust(method, family([1, 2, 3], 7), 0.9)[1] == pytest.approx(stats.t.ppf(0.95, 7))


@pytest.mark.parametrize("method", METHODS)
def test_one_test_needs_no_adjustment(method):
    lone = family([-2.2], 11, all_pairs(2), n_means=2)
    p, critical = adjust(method, lone, 0.95)
    assert_allclose([*p, critical], [*lone.p_value, stats.t.ppf(0.975, 11)], rtol=1e-8)


@pytest.mark.parametrize(("n_means", "df"), [(3, 1), (5, 7.5), (50, 200), (200, 12), (200, np.inf)])
def test_tukey_matches_the_studentized_range(n_means, df):
    t = np.array([0, 0.6, -2, 3.1, -3.9, 5, 9])
    p, _ = adjust("tukey", family(t, df, n_means=n_means), 0.95)
    assert_allclose(p, stats.studentized_range.sf(np.abs(t) * np.sqrt(2), n_means, df), rtol=0, atol=1e-9)


@pytest.mark.parametrize("method", ["tukey", "mvt"])
def test_far_tails_approach_bonferroni(method):
    far = family([12, 15, 20, 25, 30, np.inf], np.inf, all_pairs(4), n_means=4)
    assert_allclose(adjust(method, far, 0.95)[0], 6 * far.p_value, rtol=1e-6)


def test_tukey_and_mvt_agree_on_far_tails_at_finite_df():
    far = family([8, 15, 50, 1e3, 1e6, 1e12], 10, all_pairs(4), n_means=4)
    tukey, mvt = (adjust(method, far, 0.95)[0] for method in ("tukey", "mvt"))
    assert_allclose(tukey, mvt, rtol=1e-3)
    assert ((far.p_value < tukey) & (tukey < 6 * far.p_value)).all()


@pytest.mark.parametrize("options", [{}, {"n_means": 3, "one_sided": True}])
def test_tukey_is_refused_outside_all_pairs(options):
    with pytest.raises(GlmInteractError, match="mvt"):
        adjust("tukey", family([1, 2, 3], 9, **options), 0.95)


def test_scheffe_uses_the_rank_whatever_the_rows_units():
    t = np.array([0.5, -1, 2, 3, 4])
    p, critical = adjust("scheffe", family(t, 9, SINGULAR * [[1e-12], [1], [1], [1e12], [1]]), 0.95)
    assert_allclose(p, stats.f.sf(t**2 / 4, 4, 9))
    assert critical == pytest.approx(np.sqrt(4 * stats.f.ppf(0.95, 4, 9)))


def test_one_sided_scheffe_finds_no_evidence_in_the_wrong_direction():
    assert adjust("scheffe", family([-9, 1], 9, np.eye(2), one_sided=True), 0.95)[0][0] == 1


@pytest.mark.parametrize(
    ("one_sided", "expected"),  # from R's mvtnorm::pmvt
    [(False, [0.94512, 0.58618, 0.21802, 0.09009, 0.02660]), (True, [0.80587, 0.41927, 0.13976, 0.05521, 0.01574])],
)
def test_mvt_matches_r_on_a_singular_correlation(one_sided, expected):
    p, _ = adjust("mvt", family([0.5, 1.2, 2, 2.6, 3.4], 9, SINGULAR, one_sided=one_sided), 0.95)
    assert_allclose(p, expected, rtol=0, atol=2e-4)


@pytest.mark.parametrize("one_sided", [False, True])
def test_mvt_of_independent_normals_is_sidak(one_sided):
    independent = family(np.linspace(-2, 5, 29), np.inf, np.eye(29), one_sided=one_sided)
    assert_allclose(adjust("mvt", independent, 0.95)[0], adjust_p("sidak", independent.p_value), atol=1e-3)


def test_mvt_does_not_count_a_repeated_row():
    repeated = family([2.5, -2.5, 2.5], 20, np.array([[1.0, 2], [-2, -4], [1, 2]]))
    assert_allclose(adjust("mvt", repeated, 0.95)[0], repeated.p_value)


def test_mvt_depends_only_on_the_correlation():
    original = family(np.linspace(1, 3, 10), 15, all_pairs(5))
    rotation = stats.ortho_group.rvs(5, random_state=1)
    rotated = replace(original, spread=lambda: 3 * all_pairs(5) @ rotation)
    assert_array_equal(adjust("mvt", original, 0.95)[0], adjust("mvt", original, 0.95)[0])
    assert_allclose(adjust("mvt", rotated, 0.95)[0], adjust("mvt", original, 0.95)[0], rtol=1e-7)


def test_mvt_refuses_a_huge_family():
    with pytest.raises(GlmInteractError, match="at most 3,000 tests"):
        adjust("mvt", family(np.ones(MOST_MVT_ROWS + 1), 9), 0.95)
