"""From raw counts to the table of interactions: in bulk beside edgeR with limma, and from single cells."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

import glminteract as gi
from benchmarks.contestants.r import RContestant
from benchmarks.data import MANY_FORMULA, SEED, Experiment
from benchmarks.workload import Contestant, Workload, answer_table

N_GENES = 20_000
N_DONORS = 8
READS_IN_A_CELL = 2_500
# In standard errors. The two programs break ties in TMM differently, and approximate lowess differently.
TOLERANCE = 0.05


def bulk(n_genes: int, *, n_samples: int) -> Experiment:
    """Draw negative binomial counts for a 2x2 in three batches. About a fifth of the genes are barely expressed."""
    rng = np.random.default_rng(SEED)
    index = np.arange(n_samples)
    codes = {"genotype": index // 2 % 2, "treatment": index % 2, "batch": index * 3 // n_samples}
    samples = pd.DataFrame({name: [f"{name[0]}{code}" for code in each] for name, each in codes.items()})
    samples.index = [f"s{sample}" for sample in index]
    effect = rng.normal(size=(n_genes, 1)) * (rng.random((n_genes, 1)) < 0.1)
    mean = rng.lognormal(4, 2.2, (n_genes, 1)) * 2 ** (effect * codes["genotype"] * codes["treatment"])
    shape = rng.chisquare(20, (n_genes, 1)) / 2
    counts = rng.poisson(rng.gamma(shape, mean / shape) * rng.uniform(0.5, 1.5, n_samples))
    return Experiment(samples, pd.DataFrame(counts, columns=samples.index), None)


def cells(n_cells: int) -> tuple[pd.DataFrame, sparse.csr_matrix]:
    """Draw each cell's reads from one profile. Every donor's cells are split between two treatments."""
    rng = np.random.default_rng(SEED)
    profile = rng.lognormal(0, 1.5, N_GENES)
    genes = rng.choice(N_GENES, 1_000_000, p=profile / profile.sum()).astype(np.int32)
    parts = []
    for n_rows in np.diff(np.linspace(0, n_cells, 101).astype(int)):
        reads = rng.choice(genes, n_rows * READS_IN_A_CELL)
        starts = np.arange(n_rows + 1) * READS_IN_A_CELL
        part = sparse.csr_matrix((np.ones(len(reads), np.float32), reads, starts), (n_rows, N_GENES))
        part.sum_duplicates()
        parts.append(part)
    donor = rng.integers(N_DONORS, size=n_cells)
    codes = {"donor": donor, "genotype": donor % 2, "treatment": rng.integers(2, size=n_cells)}
    return pd.DataFrame(codes, np.arange(n_cells).astype(str)).astype("category"), sparse.vstack(parts, "csr")


class Counts(Contestant):
    def run(self, data):
        fit = gi.fit_counts(MANY_FORMULA, data.samples, data.responses)
        return gi.interaction(fit, "genotype", "treatment").table, gi.audit(fit).findings

    def answer(self, output, data):
        table, _ = output
        return answer_table(table["estimate"], table["std_error"])


class Pseudobulk(Contestant):
    modules = ("anndata",)

    def load(self, data):
        import anndata

        sheet, counts = data
        return anndata.AnnData(counts, sheet)

    def run(self, data):
        fit = gi.fit_counts("~ genotype * treatment", data, pseudobulk="donor")
        return gi.interaction(fit, "genotype", "treatment").table, gi.audit(fit).findings


@dataclass(frozen=True)
class Voom(RContestant):
    name = "R edgeR and limma"
    packages = ("edgeR", "limma")

    def export(self, data, folder):
        data.samples.to_csv(folder / "data.csv", index=False)
        data.responses.to_numpy(dtype=float).T.tofile(folder / "responses.bin")
        return ["voom", MANY_FORMULA]


class PylimmaVoom(Contestant):
    """Its voom has neither a filter nor TMM. So it does less work, and its answers are not compared."""

    name = "pylimma"
    modules = ("pylimma", "patsy")
    slow = True

    def load(self, data):
        self.run(bulk(200, n_samples=12))  # the first call has a fixed cost
        return data

    def run(self, data):
        import patsy
        import pylimma

        design = patsy.dmatrix(MANY_FORMULA, data.samples)
        product, design = design.design_info.slice("genotype:treatment").start, np.asarray(design)
        weighted = pylimma.voom(data.responses.to_numpy(), design)
        fit = pylimma.e_bayes(pylimma.lm_fit(weighted["E"], design, weights=weighted["weights"]))
        return pylimma.top_table(fit, coef=product, number=np.inf, sort_by="none")


def in_bulk(n_samples: int) -> Workload:
    return Workload(
        f"counts, {n_samples} samples",
        N_GENES,
        partial(bulk, n_samples=n_samples),
        [Counts(), Voom(), PylimmaVoom()],
        {Voom.name: 8, PylimmaVoom.name: 20},
        memory_target_mb=1000,
        smallest=2000,
        tolerance=TOLERANCE,
    )


WORKLOADS = [
    in_bulk(48),
    in_bulk(400),
    Workload("counts, single cells", 100_000, cells, [Pseudobulk()], memory_target_mb=4000, smallest=2000),
]
