"""Python expressions, timed as written, on data or on a model that was fitted beforehand."""

import copy
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd

import glminteract as gi
from benchmarks.contestants.ours import fit_glm
from benchmarks.contestants.peers import fit_statsmodels
from benchmarks.data import MANY_FORMULA, SEED
from benchmarks.workload import Contestant, Model, answer_table


@dataclass(frozen=True)
class Call(Contestant):
    """An expression in ``gi`` and ``data``."""

    code: str
    name: str = "glminteract"

    def refresh(self, data):
        return {"data": data}

    def run(self, names):
        return eval(self.code, {"gi": gi, **names})

    def answer(self, output, data):
        if isinstance(output, pd.DataFrame) and "std_error" in output:
            return answer_table(output["estimate"], output["std_error"])
        return None


@dataclass(frozen=True, kw_only=True)
class OnOurFit(Call):
    """An expression in ``fit`` too. Every run gets a new fit; `audited` adds its audit to the time."""

    model: Model
    audited: bool = False
    once: bool = False

    def refresh(self, data):
        return {"data": data, "fit": fit_glm(self.model, data)}

    def run(self, names):
        if self.audited:
            list(gi.audit(names["fit"]).findings)
        return super().run(names)


class OnStatsmodelsFit(OnOurFit):
    """The same on a statsmodels fit. Its adaptation is cached per result, so every run gets a copy."""

    def load(self, data):
        return data, fit_statsmodels(self.model, data)

    def refresh(self, loaded):
        data, fit = loaded
        result = copy.copy(fit._results)
        result._cache = dict(result._cache)
        return {"data": data, "fit": type(fit)(result)}


@dataclass(frozen=True, kw_only=True)
class OnImputations(Call):
    """An expression in ``fits``: those of five copies of the data, which differ in a tenth of ``x``."""

    model: Model

    def refresh(self, data):
        rng, is_imputed = np.random.default_rng(SEED), data.index % 10 == 0
        copies = [data.assign(x=data["x"] + is_imputed * rng.normal(size=len(data))) for _ in range(5)]
        return {"fits": [fit_glm(self.model, each) for each in copies]}


class OnManyFit(Call):
    """An expression in a new ``fit`` of many responses."""

    def refresh(self, data):
        return {"fit": gi.fit_many(MANY_FORMULA, data.samples, data.responses)}


@dataclass(frozen=True)
class Import(Contestant):
    """A new interpreter that imports one module."""

    name: str
    weighed = False

    def run(self, data):
        subprocess.run([sys.executable, "-c", f"import {self.name}"], check=True)
