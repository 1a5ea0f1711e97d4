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
