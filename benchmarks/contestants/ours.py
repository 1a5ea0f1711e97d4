"""glminteract, always with its audit."""

from dataclasses import asdict, dataclass

import glminteract as gi
from benchmarks.data import MANY_FORMULA
from benchmarks.workload import Contestant, Model, answer_table, coefficient_table


def fit_glm(model: Model, data):
    return gi.glm(data=data, **asdict(model))


@dataclass(frozen=True)
class Glm(Contestant):
    model: Model

    def run(self, data):
        fit = fit_glm(self.model, data)
        return fit.params, fit.bse, gi.audit(fit).findings

    def answer(self, output, data):
        params, bse, _ = output
        return coefficient_table(params, bse, params.index)


class GlmOnce(Glm):
    slow = True


class GlmOnPolars(Glm):
    modules = ("polars", "pyarrow")

    def load(self, data):
        import polars

        return polars.from_pandas(data)


@dataclass(frozen=True)
class Many(Contestant):
    trend_and_robust: bool = False
    block: str | None = None

    def run(self, data):
        options = dict.fromkeys(["trend", "robust"], self.trend_and_robust)
        fit = gi.fit_many(MANY_FORMULA, data.samples, data.responses, weights=data.weights, block=self.block, **options)
        return gi.interaction(fit, "genotype", "treatment").table, gi.audit(fit).findings, fit

    def answer(self, output, data):
        # With blocks, the default gives each response its own variances, and the classical errors are limma's.
        table = gi.interaction(output[-1], "genotype", "treatment", inference="classical").table
        return answer_table(table["estimate"], table["std_error"])
