"""The package works with its required dependencies alone, and a call that needs an extra says what to install."""

import subprocess
import sys
from pathlib import Path

OPTIONAL = ["anndata", "dask", "distributed", "docx", "duckdb", "glum", "IPython", "lxml", "polars", "pyarrow"]

# A new interpreter, since this one has imported the extras already. None in sys.modules makes an import fail.
ANALYSIS = f"""
import sys

sys.modules.update(dict.fromkeys({OPTIONAL}))

import numpy as np

import glminteract as gi

rng = np.random.default_rng(0)
data = dict(a=list("uv") * 8, b=list("sstt") * 4, y=rng.normal(size=16))
fit = gi.glm("y ~ a * b", data)
gi.report(fit).save("report.html")
gi.patterns(gi.fit_counts("~ a * b", data, rng.negative_binomial(20, 0.1, (100, 16))), "a", "b")
result = gi.interaction(fit, "a", "b")
for ending in ["csv", "html", "md", "tex", "docx"]:
    try:
        result.save("table." + ending)
    except gi.GlmInteractError as error:
        print(error)
"""


def test_only_word_files_need_an_extra(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent.parent))
    run = subprocess.run([sys.executable, "-c", ANALYSIS], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert 'pip install ".[word]"' in run.stdout
    written = {path.name for path in tmp_path.iterdir()}
    assert written == {"report.html", "table.csv", "table.html", "table.md", "table.tex"}
