"""`power`: how many rows an interaction needs."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glminteract.api.questions import interaction
from glminteract.diagnostics.findings.subjects import names_replicates
from glminteract.effects.cautions.units import fixed_unit_notes
from glminteract.effects.hypotheses.balanced import balanced_hypothesis
from glminteract.effects.hypotheses.restrictions import estimable_part, restrict_to_zero, tabulate_tests
from glminteract.effects.planning.growth import Replicates, find_replicates
from glminteract.effects.planning.power import MOST_ROWS, PowerCurve, n_observations, power_curve
from glminteract.effects.planning.study import planned_model
from glminteract.effects.query import RATIO_SCALES, read_names
from glminteract.errors import GlmInteractError, check_level, choose, is_number, listing
from glminteract.formula.rows import Rows
from glminteract.inference.clusters.one_way import Clustered
from glminteract.inference.clusters.two_way import TwoWay
from glminteract.inference.satterthwaite import Satterthwaite
from glminteract.models.adapters import as_model
from glminteract.models.model import Model
from glminteract.output.tables.sheets import Sheet, Shown
from glminteract.partitions.models import over_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_USUAL_POWERS = (0.8, 0.9)
_FEW = 20  # clusters or blocks, below which one more adds a point or more of power


class Power(Shown):
    """The result of `power`.

    Attributes
    ----------
    table : DataFrame
        Each total number of rows, ``n``, with its ``power``.

    Examples
    --------
    >>> gi.power(gi.glm("breaks ~ wool * tension", warpbreaks), "wool", "tension", n=54).table.round(2)
        n  power
    0  54   0.71
    """

    def __init__(self, curve: PowerCurve, sizes: Sequence[int], title: str, notes: Sequence[str]) -> None:
        self._curve, self._title, self._notes = curve, title, notes
        self.table = pd.DataFrame({"n": sizes, "power": curve.power(np.array(sizes))})

    def plot(self, ax: Any = None) -> "Figure":
        """Draw power against the number of rows, with the table's points marked.

        Parameters
        ----------
        ax : Axes or Figure, optional
            Where to draw.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> fit = gi.glm("breaks ~ wool * tension", warpbreaks)
        >>> gi.power(fit, "wool", "tension", power=0.9).plot(Figure()).axes[0].get_ylabel()
        'Power'
        """
        from glminteract.output.plots.power import draw_power

        return draw_power(self._curve, self.table, self._title, ax)

    def sheets(self) -> list[Sheet]:
        return [Sheet(self._title, self.table.round({"power": 3}), self._notes, {"power": "Power"})]


def power(
    model: Any,
    *variables: str,
    n: int | Sequence[int] | None = None,
    power: float | Sequence[float] | None = None,
    data: Any = None,
    alpha: float = 0.05,
    scale: str = "link",
    sd: float | None = None,
) -> Power:
    """Give the power of an interaction's joint test at `n` rows, or the least `n` that reaches `power`.

    The model's coefficients are taken as true. The test is the F test, or where the family fixes the dispersion,
    the Wald chi-square; with clusters, it has the df that the planned number of them would give.
    On the link scale it is of every column of the interaction, a spline's included.

    Parameters
    ----------
    model
        A result of `from_coefficients`, or any fit of one response.
    *variables : str
        The two or more variables of the interaction.
    n : int or list of int, optional
        Total numbers of rows. A row with several trials, or a frequency, counts for that many.
    power : float or list of float, optional
        Powers to reach, in place of `n`. Without either, 0.8 and 0.9.
    data : DataFrame or dict, optional
        Typical rows, which give the mix of the variables, and the exposure and weights if they have the fit's
        columns for them. The default is the fit's rows, or equal cells.
    alpha : float
        The level of the test.
    scale : {"link", "response", "ratio", "odds_ratio"}
        The scale of the interaction, as in `interaction`.
    sd : float, optional
        The residual standard deviation; for another family with a dispersion, its root. The default is the fit's.

    Returns
    -------
    Power

    Examples
    --------
    >>> levels = {"arm": ["control", "treated"], "sex": ["f", "m"]}
    >>> model = gi.from_coefficients("y ~ arm * sex", [0, 0.5, 0, 0.5], levels=levels)
    >>> gi.power(model, "arm", "sex", power=0.8, sd=1).table["n"].tolist()
    [505]
    """
    choose("scale", scale, ("link", "response", *RATIO_SCALES))
    check_level(alpha, "alpha", 0.05)
    if sd is not None and not (is_number(sd) and sd > 0):
        raise GlmInteractError(f"sd must be a number above 0, not {sd!r}.")
    if n is not None and power is not None:
        raise GlmInteractError("Give n= to get the power, or power= to get n, not both.")
    given = as_model(model)
    planned = planned_model(given, data, sd)
    names = read_names(planned.rows, variables[0] if len(variables) == 1 else variables, "The interaction")
    run_test = partial(_joint_test, names=names, scale=scale)
    test = run_test(planned)
    if np.isnan(test["p_value"]):
        raise GlmInteractError(
            f"The interaction of {listing(names)} has no test on the {scale} scale: {test['reason']}."
        )
    units = find_replicates(planned, names)
    curve = power_curve(planned, units, test, run_test, alpha)
    sizes = _sizes(curve, n, power)

    mix = "equal cells"
    if data is not None:
        mix = "the data given"
    elif len(given.rows):
        mix = "the fit's rows"
    kind = "Wald chi-square" if np.isinf(curve.df_per_row) else "F"
    notes = [
        f"{kind} test on {curve.df} df at the level {alpha:g}, on the {scale.replace('_', ' ')} scale.",
        f"The n are of all {_unit(planned)}, mixed as in {mix}.",
        *_in_other_units(given, planned, units, sizes),
    ]
    if scale != "link":
        notes.append("The interaction is that of a balanced average, with slopes and other numbers at their means.")
    notes += [*_what_grows(planned, units, names), *fixed_unit_notes(planned, names), *planned.notes]
    if given.sample is not None:
        notes.append("The fitted coefficients are taken as true. A pilot study's are often too large.")
    return Power(curve, sizes, f"Power for the interaction of {listing(names)}", notes)


def _unit(planned: Model) -> str:
    """Say what n counts."""
    per_row = n_observations(planned) / len(planned.rows)
    if np.isclose(per_row, 1):
        return "rows"
    return f"observations, of which a row holds {per_row:.3g} on average"


def _in_other_units(given: Model, planned: Model, units: Replicates | None, sizes: Sequence[int]) -> list[str]:
    """Turn the numbers of rows into those of subjects, clusters and events, by which such studies are planned."""
    totals, uncertainty = {}, planned.uncertainty
    if units:
        totals[f"levels of {units.name}"] = float(units.count)
    if isinstance(uncertainty, Clustered) and len(uncertainty.grouping) < len(planned.rows):
        totals["clusters like the fit's"] = float(len(uncertainty.grouping))
    if isinstance(uncertainty, TwoWay):
        for way in uncertainty.ways:
            totals[f"clusters of {way.grouping.name}, as both ways grow with n"] = float(len(way.grouping))
    if isinstance(uncertainty, Satterthwaite) and uncertainty.n_groups > 1:
        totals["groups like the fit's"] = float(uncertainty.n_groups)
    sample = planned.sample
    if sample is not None and sample is given.sample and sample.sampling_weights is None:
        is_per_exposure = given.labels.rate and sample.offset is not None
        if given.labels.is_survival or is_per_exposure:
            totals["events"] = over_rows(given, given.rows, _count_events)
    shares = np.array(sizes) / n_observations(planned)
    counts = {unit: [_spell_count(share * n) for share in shares] for unit, n in totals.items()}
    notes = [f"That is {listing(spelled)} {unit}." for unit, spelled in counts.items()]
    if any("." in each for spelled in counts.values() for each in spelled):
        notes.append("Round these up to a whole design.")
    return notes


def _spell_count(count: float) -> str:
    """Round up, but show the fraction of a small count, since a whole one more changes the power."""
    if count < _FEW:
        return f"{round(count, 1):g}"
    return f"{np.ceil(round(count, 6)):,.0f}"


def _count_events(model: Model, rows: Rows) -> float:
    sample = model.sample
    assert sample is not None
    return float(np.sum(sample.y if sample.weights is None else sample.y * sample.weights))


def _what_grows(planned: Model, units: Replicates | None, names: Sequence[str]) -> list[str]:
    """Say which factors get more levels in a larger study, since the power depends on it."""
    notes, growing = [], set(names)
    if units:
        growing.update(name for term in units.terms for name in term.names)
        growing.update(filter(names_replicates, planned.design.variables))  # as the blocks that hold the plots
    held = [name for name, variable in planned.design.variables.items() if variable.is_factor and name not in growing]
    if held:
        notes.append(f"A study of any size has the same levels of {listing(held)}.")
    if isinstance(planned.uncertainty, Satterthwaite):
        notes.append(
            "The levels of every random factor grow in proportion to n, as if the whole study were repeated. "
            "More rows without more levels of each give less power."
        )
    return notes


def _joint_test(model: Model, names: Sequence[str], scale: str) -> pd.Series:
    """Test the interaction as if the true coefficients had been estimated."""
    if len(names) < 2:
        raise GlmInteractError(
            'gi.power is for an interaction. Name two or more variables, as in gi.power(fit, "A", "B").'
        )
    terms = [term for term in model.design.terms if set(term.names) == set(names)]
    if scale != "link" or not terms:
        contrasts = interaction(model, *names, contrast="reference", scale=scale, inference="classical")
        return contrasts.joint_test(by=[]).table.iloc[0]
    rows = np.concatenate([balanced_hypothesis(model, term) for term in terms])
    restriction = restrict_to_zero(model, estimable_part(model, rows))
    return tabulate_tests(model, {}, [model.uncertainty.test(restriction)]).iloc[0]


def _sizes(curve: PowerCurve, n: Any, power: Any) -> list[int]:
    if n is None:
        targets = list(np.ravel(_USUAL_POWERS if power is None else power))
        if not targets or not all(is_number(each) and curve.alpha < each < 1 for each in targets):
            raise GlmInteractError(f"power must lie between alpha and 1, such as 0.8, not {power!r}.")
        return [curve.rows_for(target) for target in targets]
    sizes = list(np.ravel(n))
    if not sizes or not all(is_number(each) and each % 1 == 0 for each in sizes):
        raise GlmInteractError(f"n must be a whole number of rows, not {n!r}.")
    if min(sizes) < curve.fewest:
        raise GlmInteractError(f"n must be {curve.fewest:,} or more, since a smaller study of this kind has no test.")
    if max(sizes) > MOST_ROWS:
        raise GlmInteractError(f"n may be {MOST_ROWS:,} at most, not {n!r}.")
    return [int(each) for each in sizes]
