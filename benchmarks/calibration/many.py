"""One replicate of each simulation of many responses: an unbalanced 2x2 in which a tenth of them interact."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import glminteract as gi

N_RESPONSES = 5_000
CELL_SAMPLES = [3, 4, 4, 5]
PRIOR_VARIANCE = 0.25
SHARE_WITH_EFFECT = 0.1
FDR = 0.05

GENOTYPE, TREATMENT = np.divmod(np.repeat(np.arange(4), CELL_SAMPLES), 2)
SAMPLES = pd.DataFrame({"genotype": GENOTYPE, "treatment": TREATMENT}).astype("category")


def draw_effects(rng: np.random.Generator) -> np.ndarray:
    return rng.normal(0, 2, N_RESPONSES) * (rng.random(N_RESPONSES) < SHARE_WITH_EFFECT)


def draw_variances(rng: np.random.Generator, prior_df: float) -> np.ndarray:
    return PRIOR_VARIANCE * prior_df / rng.chisquare(prior_df, (N_RESPONSES, 1))


def score(fit: gi.ManyFit, table: pd.DataFrame, effects: np.ndarray) -> dict[str, float]:
    """Hold a table against the true effects. A rate among the rows that have a test is NaN if none has."""
    table = table.assign(truth=effects[table["response"]]).dropna(subset="p_value")
    is_found, is_null = table["p_adjusted"] < FDR, table["truth"] == 0
    is_covered = table["truth"].between(table["conf_low"], table["conf_high"])
    return {
        "d0": float(np.median(fit.prior.df)),  # a robust prior has one for each response
        "s0^2": float(np.median(fit.prior.variance)),  # and so has a trend
        "false discoveries, %": 100 * (is_found & is_null).sum() / max(is_found.sum(), 1),
        "null p < 0.05, %": 100 * (table["p_value"][is_null] < 0.05).mean(),
        "coverage, %": 100 * is_covered.mean(),
        "answered, %": 100 * len(table) / len(fit.responses),
    }


@dataclass(frozen=True)
class Scenario:
    """Normal responses, whose variances come from the prior with `prior_df` and PRIOR_VARIANCE."""

    name: str
    prior_df: float = 4
    weighted: bool = False
    missing: float = 0
    robust: bool = False
    trend: bool = False  # the variance falls fourfold for every four units of the mean
    poor_sample: bool = False  # one sample has three times the others' SD, and sample weights are estimated
    shared_factors: int = 0  # this many factors, common to all responses, make half of the noise

    @property
    def true_prior(self) -> str:
        """The d0 and s0^2 to be recovered. Estimated sample weights have a geometric mean of 1."""
        if self.shared_factors:
            return "none"
        unit = 9 ** (1 / len(SAMPLES)) if self.poor_sample else 1
        return f"{self.prior_df:g}, {PRIOR_VARIANCE * unit:.3g}"

    def replicate(self, rng: np.random.Generator) -> dict[str, float]:
        shape = N_RESPONSES, len(SAMPLES)
        level, effects = rng.normal(8, 2, (N_RESPONSES, 1)), draw_effects(rng)
        variance = draw_variances(rng, self.prior_df) * np.ones(shape)
        weights = None
        if self.weighted:
            weights = rng.uniform(0.25, 4, shape)
            variance /= weights
        if self.trend:
            variance *= 2 ** ((8 - level) / 2)
        if self.poor_sample:
            variance[:, 0] *= 9
        noise = rng.normal(size=shape)
        if self.shared_factors:
            loadings = rng.normal(size=(N_RESPONSES, self.shared_factors))
            loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)
            noise = (noise + loadings @ rng.normal(size=(self.shared_factors, len(SAMPLES)))) / np.sqrt(2)
        responses = level + np.outer(effects, GENOTYPE * TREATMENT) + np.sqrt(variance) * noise
        responses[rng.random(shape) < self.missing] = np.nan

        options = {"robust": self.robust, "trend": self.trend, "sample_weights": self.poor_sample}
        fit = gi.fit_many("~ genotype * treatment", SAMPLES, responses, weights=weights, **options)
        return score(fit, gi.interaction(fit, "genotype", "treatment").table, effects)


@dataclass(frozen=True)
class Subjects:
    """Two groups of four subjects, each under both treatments, with a correlation of 0.5 within subjects."""

    name: str
    formula: str
    block: str | None = None
    between: bool = False  # compare the groups, rather than their responses to the treatment
    prior_df: float = 4
    own_correlations: bool = False  # the variances between and within subjects are drawn apart

    @property
    def true_prior(self) -> str:
        """The d0 and s0^2 to be recovered. Subjects in the formula take up half the variance."""
        if self.own_correlations:
            return "none"
        return f"{self.prior_df:g}, {PRIOR_VARIANCE if self.block else PRIOR_VARIANCE / 2:g}"

    def replicate(self, rng: np.random.Generator) -> dict[str, float]:
        subject, treatment = np.divmod(np.arange(16), 2)
        group = subject // 4
        samples = pd.DataFrame({"group": group, "subject": subject, "treatment": treatment}).astype("category")
        effects = draw_effects(rng)
        shared, own = rng.normal(size=(N_RESPONSES, 8))[:, subject], rng.normal(size=(N_RESPONSES, 16))
        between = within = draw_variances(rng, self.prior_df) / 2
        if self.own_correlations:
            within = draw_variances(rng, self.prior_df) / 2
        noise = np.sqrt(between) * shared + np.sqrt(within) * own
        responses = 8 + np.outer(effects, group if self.between else group * treatment) + noise

        fit = gi.fit_many(self.formula, samples, responses, block=self.block)
        if self.between:
            return score(fit, gi.means(fit, "group", average="observed").contrast().table, effects)
        return score(fit, gi.interaction(fit, "group", "treatment", average="observed").table, effects)


@dataclass(frozen=True)
class TimeCourse:
    """Two groups of four subjects at five times, whose slopes are compared."""

    name: str
    formula: str = "~ group * time"
    block: str | None = "subject"
    slopes: float = 0  # the median SD of the subjects' own slopes, in SDs of the noise for each step of time
    carry_over: float = 0  # the correlation of the noise at neighbouring times
    prior_df: float = np.nan
    true_prior: str = "none"

    def replicate(self, rng: np.random.Generator) -> dict[str, float]:
        subject, time = np.divmod(np.arange(40), 5)
        group = subject // 4
        samples = pd.DataFrame({"group": group, "subject": subject}).astype("category").assign(time=time)
        correlations = np.equal.outer(subject, subject) * self.carry_over ** np.abs(np.subtract.outer(time, time))
        noise = rng.normal(size=(N_RESPONSES, 40)) @ np.linalg.cholesky(correlations).T
        levels, slopes = rng.normal(size=(2, N_RESPONSES, 8))[..., subject]
        noise += levels + self.slopes * rng.lognormal(0, 0.6, (N_RESPONSES, 1)) * slopes * time
        effects = draw_effects(rng) / 4
        responses = 8 + np.outer(effects, group * time) + np.sqrt(draw_variances(rng, 4) / 2) * noise

        fit = gi.fit_many(self.formula, samples, responses, block=self.block)
        return score(fit, gi.interaction(fit, "group", "time", average="observed").table, effects)


@dataclass(frozen=True)
class Counts:
    """Negative binomial counts. In one cell, 20 more genes take `share` of the reads, which lowers all the others."""

    name: str
    share: float = 0.5
    prior_df: float = np.nan
    true_prior: str = "none"  # the counts follow no such prior

    def replicate(self, rng: np.random.Generator) -> dict[str, float]:
        effects = draw_effects(rng)
        mean = rng.lognormal(4.5, 1.8, (N_RESPONSES, 1)) * 2 ** np.outer(effects, GENOTYPE * TREATMENT)
        mean[:20], effects[:20] = 100, 0
        in_cell = GENOTYPE * TREATMENT == 1
        mean[:20, in_cell] += self.share / (1 - self.share) * mean[:, in_cell].sum(axis=0) / 20
        effects[:20] = np.log2(mean[0, -1] / mean[0, 0])

        depth = rng.uniform(1e6, 4e6, len(SAMPLES))
        shape = rng.chisquare(20, (N_RESPONSES, 1))  # a biological coefficient of variation of about 0.22
        counts = rng.poisson(rng.gamma(shape, mean / mean.sum(axis=0) * depth / shape))
        fit = gi.fit_counts("~ genotype * treatment", SAMPLES, counts)
        return score(fit, gi.interaction(fit, "genotype", "treatment").table, effects)


NESTED = "~ group / subject + group * treatment"
SCENARIOS = [
    Scenario("plain"),
    Scenario("similar variances", prior_df=20),
    Scenario("weights", weighted=True),
    Scenario("10% missing", missing=0.1),
    Scenario("robust", robust=True),
    Scenario("trend", trend=True),
    Scenario("a poor sample, with sample weights", poor_sample=True),
    Subjects("block, between subjects", "~ group * treatment", "subject", between=True),
    Subjects("block, within subjects", "~ group * treatment", "subject"),
    Subjects("own correlations, between subjects", "~ group * treatment", "subject", True, own_correlations=True),
    Subjects("own correlations, within subjects", "~ group * treatment", "subject", own_correlations=True),
    Subjects("subjects in the formula, between", NESTED, between=True),
    Subjects("subjects in the formula, within", NESTED),
    Counts("counts", share=0),
    Counts("counts, composition bias"),
    Scenario("correlated responses", shared_factors=3),
    Scenario("correlated responses, a poor sample, with sample weights", poor_sample=True, shared_factors=3),
    TimeCourse("time course"),
    TimeCourse("time course, own slopes", slopes=0.5),
    TimeCourse("time course, AR(1) noise", carry_over=0.7),
    TimeCourse("time course, own slopes, subjects in the formula", "~ group / subject + group * time", None, 0.5),
]
