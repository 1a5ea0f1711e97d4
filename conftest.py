"""Names for the docstrings' examples, and settings that every test shares."""

import os
from pathlib import Path

# Threads slow small matrix products on a busy machine. This must precede numpy's import.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
import pytest  # noqa: E402

import glminteract as gi  # noqa: E402

DATA = Path(__file__).parent / "tests" / "reference" / "data"


@pytest.fixture(autouse=True, scope="session")
def _example_names(doctest_namespace):
    tables = {name: pd.read_csv(DATA / f"{name}.csv") for name in ("warpbreaks", "mtcars", "arrests")}
    tables["warpbreaks"]["tension"] = pd.Categorical(tables["warpbreaks"]["tension"], ["L", "M", "H"])
    tables["samples"] = pd.read_csv(DATA / "leukaemia.csv", index_col="sample")
    tables["expression"] = pd.read_csv(DATA / "leukaemia_values.csv.gz", index_col=0)
    doctest_namespace.update(tables, gi=gi, np=np, pd=pd)
