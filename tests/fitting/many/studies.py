"""Simulated experiments that the tests of many responses share."""

from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(__file__).parents[2] / "reference" / "data"
SHEET = pd.DataFrame({"A": list("aaaaaabbbbbb"), "B": list("uuuvvv") * 2}, [f"s{number}" for number in range(12)])


def read(name):
    return pd.read_csv(DATA / name, index_col=0)


def labelled(matrix, sheet=SHEET):
    return pd.DataFrame(matrix, [f"g{number}" for number in range(len(matrix))], sheet.index)


def draw_counts(n_genes=300, n_samples=12, seed=0, fold=1):
    """Negative binomial counts over a wide range of means, in libraries of unequal size."""
    rng = np.random.default_rng(seed)
    mean = rng.lognormal(4.5, 1.8, (n_genes, 1)) * rng.uniform(0.5, 1.5, n_samples) * fold
    return rng.poisson(rng.gamma(20, mean / 20))


def draw_logs(n_genes=300, n_samples=12, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(rng.normal(8, 2, (n_genes, 1)), rng.uniform(0.2, 0.5, (n_genes, 1)), (n_genes, n_samples))


def draw_cells(n_cells=640, n_genes=120, seed=0):
    """Sparse counts, cells by genes, from eight donors of two groups. Each donor has cells of both treatments."""
    rng = np.random.default_rng(seed)
    donor = rng.integers(8, size=n_cells)
    columns = {
        "donor": [f"d{number}" for number in donor],
        "group": np.where(donor < 4, "control", "case"),
        "treatment": rng.choice(["rest", "stim"], n_cells),
    }
    mean = rng.lognormal(-1.2, 1.2, n_genes) * rng.lognormal(0, 0.3, (8, n_genes))[donor]
    return pd.DataFrame(columns, [f"c{number}" for number in range(n_cells)]), rng.poisson(mean)


def paired(n_genes=200, seed=0, labels=None):
    """Two groups of four subjects under two treatments. Subjects differ much, and nothing else does."""
    rng = np.random.default_rng(seed)
    subject, treatment = np.divmod(np.arange(16), 2)
    columns = {
        "group": np.array(["a", "b"])[subject // 4],
        "subject": np.array(list(labels or "pqrstuvw"))[subject],
        "treatment": np.array(["off", "on"])[treatment],
    }
    sheet = pd.DataFrame(columns, [f"s{number}" for number in range(16)])
    return sheet, labelled(8 + rng.normal(size=(n_genes, 8))[:, subject] + rng.normal(0, 0.5, (n_genes, 16)), sheet)
