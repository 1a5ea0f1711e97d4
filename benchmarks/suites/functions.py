"""Every public function, small and large, on our fit and on a statsmodels fit."""

from functools import partial

import pandas as pd

from benchmarks.contestants.calls import Call, Import, OnImputations, OnManyFit, OnOurFit, OnStatsmodelsFit
from benchmarks.contestants.ours import Glm, Many
from benchmarks.contestants.peers import Statsmodels
from benchmarks.data import experiment, rows
from benchmarks.suites.targets import CROSSED
from benchmarks.workload import Model, Workload

ADDITIVE = Model("y ~ A + B", "gaussian")
SIZES = {"small": 500, "large": 1_000_000}
RESPONSES = {"small": 500, "large": 50_000}
ON_DATA = {
    "design": f"gi.design({CROSSED.formula!r}, data).columns",
    "design matrix": f"gi.design({CROSSED.formula!r}, data).matrix",
    "audit before fitting": f"gi.audit({CROSSED.formula!r}, data, family='poisson').findings",
    "subgroups": "gi.subgroups('y ~ T + x', data.assign(T=data.index % 2), 'T', ['A', 'B'], 'poisson').table",
}
ON_MANY = {
    "patterns": "gi.patterns(fit, 'genotype', 'treatment').table",
    "calls": "gi.calls(gi.compare(fit, 'treatment', by='genotype')).table",
}
ON_FITS = {
    "audit": "gi.audit(fit).findings",
    "means": "gi.means(fit, ['A', 'B']).table",
    "counterfactual means": "gi.means(fit, 'A', average='counterfactual').table",
    "slopes": "gi.slopes(fit, 'x', by='A').table",
    "counterfactual slopes": "gi.slopes(fit, 'x', by='A', average='counterfactual').table",
    "interaction": "gi.interaction(fit, 'A', 'B').table",
    "compare": "gi.compare(fit, 'A', by='B').table",
    "counterfactual compare": "gi.compare(fit, 'A', average='counterfactual').table",
    "contrast": "gi.means(fit, 'A').contrast('pairwise').table",
    "anova": "gi.anova(fit).table",
    "johnson_neyman": "gi.johnson_neyman(fit, 'A', 'x').table",
    "additive_interaction": "gi.additive_interaction(fit, 'A', 'B').table",
    "effect_modification": "gi.effect_modification(fit, 'A', 'B').table",
    "power": "gi.power(fit, 'A', 'B').table",
    "recode": "gi.recode(fit, {'A': 'sum'}).table",
    "predict": "fit.predict(data)",
    "summary": "str(fit.summary())",
    "report": "str(gi.report(fit))",
    "plot": "gi.means(fit, ['A', 'B']).plot().canvas.draw()",
}

crossed_rows = partial(rows, family="poisson", factors={"A": 4, "B": 3}, numbers=("x",))


def at_size(label: str) -> list[Workload]:
    entries = {name: [Call(code)] for name, code in ON_DATA.items()}
    entries["glm"] = [Glm(CROSSED), Statsmodels(CROSSED, slow=label == "large")]
    for name, code in ON_FITS.items():
        entries[name] = [
            OnOurFit(code, "our fit", model=CROSSED),
            OnStatsmodelsFit(code, "statsmodels fit", model=CROSSED),
        ]
    entries["pool"] = [OnImputations("gi.interaction(gi.pool(fits), 'A', 'B').table", model=CROSSED)]
    workloads = [Workload(f"{name}, {label}", SIZES[label], crossed_rows, each) for name, each in entries.items()]
    of_many = {"fit_many": Many(), **{name: OnManyFit(code) for name, code in ON_MANY.items()}}
    for name, contestant in of_many.items():
        workloads.append(Workload(f"{name}, {label}", RESPONSES[label], experiment, [contestant], smallest=500))
    return workloads


def zero_cell(n: int) -> pd.DataFrame:
    """Draw binary outcomes, with one more level of A that has 60 rows, and no event at the first level of B."""
    frame = crossed_rows(n, family="binomial")
    is_rare = frame.index < 60
    frame["A"] = frame["A"].cat.add_categories("rare").mask(is_rare, "rare")
    frame.loc[is_rare & (frame["B"].cat.codes == 0), "y"] = 0
    return frame


def on_zero_cell(name: str, size: int, code: str, penalty: str | None = None) -> Workload:
    """Time the fit too, and the constrained fits that its default tests need."""
    fit = f"gi.glm({CROSSED.formula!r}, data, 'binomial', penalty={penalty!r})"
    return Workload(name, size, zero_cell, [Call(code.replace("fit", fit))])


def score_tests() -> Workload:
    code = "gi.interaction(fit, 'A', 'B', inference={!r}).table"
    score = OnOurFit(code.format("score"), model=CROSSED)
    classical = OnOurFit(code.format("classical"), "classical", model=CROSSED)
    return Workload("score tests", SIZES["small"], crossed_rows, [score, classical], {classical.name: 1 / 20})


def thousand_cells(name: str, code: str) -> Workload:
    one_pass = Call("data.groupby(['A', 'B'], observed=True)['y'].agg(['size', 'sum'])", "pandas groupby")
    make = partial(rows, family="poisson", factors={"A": 40, "B": 25})
    return Workload(name, 1_000_000, make, [Call(code), one_pass], {one_pass.name: 1})


WORKLOADS = [
    *at_size("small"),
    *at_size("large"),
    score_tests(),
    on_zero_cell("means with a zero cell", 500, ON_FITS["means"]),
    on_zero_cell("averages with a zero cell", 300_000, "gi.means(fit, ['A', 'B'], average='counterfactual').table"),
    on_zero_cell("Firth's profiles", 5_000, ON_FITS["interaction"], "firth"),
    thousand_cells("audit of a thousand cells", "gi.audit('y ~ A * B', data).findings"),
    thousand_cells("audit of a thousand cells, Poisson", "gi.audit('y ~ A * B', data, family='poisson').findings"),
    Workload(  # once, because later runs would reuse the range distribution
        "Tukey for 50 means",
        5_000,
        partial(rows, family="gaussian", factors={"A": 50, "B": 2}),
        [OnOurFit("gi.means(fit, 'A').contrast('pairwise').table", model=ADDITIVE, once=True)],
    ),
    Workload(
        "import",
        0,
        lambda size: None,
        [Import("glminteract"), Import("statsmodels.formula.api")],
        {"statsmodels.formula.api": 1},
    ),
]
