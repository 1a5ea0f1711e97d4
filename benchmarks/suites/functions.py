"""Every public function, small and large, on our fit and on a statsmodels fit."""

from functools import partial

from benchmarks.contestants.calls import Call, Import, OnOurFit, OnStatsmodelsFit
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
}
ON_FITS = {
    "audit": "gi.audit(fit).findings",
    "means": "gi.means(fit, ['A', 'B']).table",
    "counterfactual means": "gi.means(fit, 'A', average='counterfactual').table",
    "slopes": "gi.slopes(fit, 'x', by='A').table",
    "counterfactual slopes": "gi.slopes(fit, 'x', by='A', average='counterfactual').table",
    "interaction": "gi.interaction(fit, 'A', 'B').table",
    "contrast": "gi.means(fit, 'A').contrast('pairwise').table",
    "anova": "gi.anova(fit).table",
    "johnson_neyman": "gi.johnson_neyman(fit, 'A', 'x').table",
    "additive_interaction": "gi.additive_interaction(fit, 'A', 'B').table",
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
    return [
        *(Workload(f"{name}, {label}", SIZES[label], crossed_rows, each) for name, each in entries.items()),
        Workload(f"fit_many, {label}", RESPONSES[label], experiment, [Many()], smallest=500),
    ]


def thousand_cells(name: str, code: str) -> Workload:
    one_pass = Call("data.groupby(['A', 'B'], observed=True)['y'].agg(['size', 'sum'])", "pandas groupby")
    make = partial(rows, family="poisson", factors={"A": 40, "B": 25})
    return Workload(name, 1_000_000, make, [Call(code), one_pass], {one_pass.name: 1})


WORKLOADS = [
    *at_size("small"),
    *at_size("large"),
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
