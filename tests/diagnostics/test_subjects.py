import numpy as np
import pandas as pd
import pytest

import glminteract as gi

DATA = pd.DataFrame({"id": np.arange(12) // 2 + 1, "dex": ["no", "yes"] * 6, "y": np.arange(12.0) % 5})


@pytest.mark.parametrize(
    ("name", "term", "is_told"),
    [
        ("pat", "pat", True),
        ("donor_id", "donor_id", True),
        ("pat", "factor(pat)", False),
        ("patients", "patients", False),
    ],
)
def test_a_slope_for_the_numbers_of_subjects_is_pointed_out(name, term, is_told):
    data, values = DATA.rename(columns={"id": name}), np.random.default_rng(0).normal(size=(5, 12))
    for fit in (gi.glm(f"y ~ {term} + dex", data), gi.fit_many(f"~ {term} + dex", data, values)):
        assert (f"write factor({name})" in " ".join(str(gi.compare(fit, "dex")).split())) == is_told
