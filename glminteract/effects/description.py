"""What a table of estimates is: the plain facts behind its footnotes, sentences and plots."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

# Columns of the result tables. A variable with one of these names gets a trailing underscore.
RESERVED = frozenset(
    [
        "scale",
        "estimate",
        "std_error",
        "statistic",
        "df",
        "df_resid",
        "p_value",
        "p_adjusted",
        "conf_low",
        "conf_high",
        "status",
        "reason",
    ]
)
_COUNTED = re.compile(r"cbind\(\s*([\w.]+)\s*,.*\)")
LOGGED = re.compile(r"(?:\w+\.)?log(2|10|1p)?\(([^,]*)\)")


def column_for(name: str, taken: Any) -> str:
    """Name a variable's column so that it overwrites nothing."""
    while name in taken:
        name += "_"
    return name


@dataclass(frozen=True)
class Axis:
    """One key column. A table's rows are every combination of its axes, the first varying slowest."""

    name: str
    levels: Sequence[Any]
    is_numeric: bool = False
    method: str | None = None  # how it was contrasted, if it was
    ratios: Sequence[str] = ()  # the contrasts' labels after exp()
    pairs: Sequence[tuple[Any, Any]] = ()  # (later, earlier) for each contrast that is a simple difference


@dataclass(frozen=True)
class Model:
    """The fit that a table comes from."""

    response: str
    event: str | None  # the level whose probability is modelled
    family: str
    link: str
    covariance: str
    df: float | None  # of the reference distribution; None if it differs between responses
    is_many: bool = False

    @property
    def is_binomial(self) -> bool:
        return self.family in ("binomial", "quasibinomial")

    @property
    def is_falling(self) -> bool:
        """Whether the mean falls as the linear predictor rises."""
        return self.link.startswith(("inverse", "logc", "power -"))

    def scale_name(self, scale: str) -> str:
        """Name what is measured on the link or the response scale, as in "log-odds" or "probability"."""
        mean = "probability" if self.is_binomial else "mean"
        if scale != "link" or self.link == "identity":
            return mean
        return {"logit": "log-odds", "log": f"log {mean}"}.get(self.link, f"{self.link} of the {mean}")

    @property
    def outcome(self) -> str:
        """What the mean is of; for successes and failures, the successes."""
        counted = _COUNTED.fullmatch(self.response)
        name = counted[1] if counted else self.response or "the response"
        return name if self.event is None else f"{name} = {self.event}"


@dataclass(frozen=True)
class Averaging:
    """How the variables outside the table were dealt with."""

    kind: str  # balanced, observed or counterfactual
    over_levels: Sequence[str] = ()  # factors whose levels count equally
    over_rows: Sequence[str] = ()
    at_means: Mapping[str, float] = field(default_factory=dict)
    at: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # given values, averaged if several
    offset: float | str | None = None  # None if the model has none


@dataclass(frozen=True)
class Hypothesis:
    """What each row is tested against, on the scale of the test."""

    null: float = 0.0
    threshold: float = 0.0
    alternative: str = "two-sided"


@dataclass(frozen=True)
class Description:
    model: Model
    quantity: str  # mean, slope, coefficient or additive
    axes: Sequence[Axis]
    scales: Sequence[str]  # link, response or both, in the table's order
    wrt: Sequence[str] = ()  # the variables that a slope is taken by
    averaging: Averaging | None = None
    level: float = 0.95
    adjust: str | None = None  # None unless the table has p_adjusted
    groups: Sequence[str] = ()  # the axes that split the rows into families
    hypothesis: Hypothesis | None = None  # None until test() is called
    base: float | None = None  # set by exp()
    notes: Sequence[str] = ()

    @property
    def contrasted(self) -> list[Axis]:
        return [axis for axis in self.axes if axis.method]

    @property
    def is_comparison(self) -> bool:
        """Whether a row is a slope, a contrast or a coefficient, which zero means something for."""
        return bool(self.contrasted) or self.quantity != "mean"

    @property
    def is_interaction(self) -> bool:
        return len(self.contrasted) + len(self.wrt) > 1

    @property
    def is_adjusted(self) -> bool:
        """Whether p-values are adjusted, over a family of more than one."""
        if self.adjust == "scheffe":  # a Johnson-Neyman band's family runs along an axis that its table lacks
            return True
        varying = (axis for axis in self.axes if axis.name not in self.groups and axis.levels[1:])
        return self.adjust not in (None, "none") and (self.model.is_many or any(varying))

    @property
    def no_effect(self) -> float:
        return 0.0 if self.base is None else 1.0

    def measured(self, scale: str) -> str:
        """Name what the means are on one of the table's scales, after exp() too."""
        if self.base is None:
            return self.model.scale_name(scale)
        names = {"logit": "odds", "identity": "geometric mean"}
        return names.get(self.model.link, self.model.scale_name("response"))

    @property
    def outcome(self) -> str:
        """The outcome, without the logarithm that exp() has undone."""
        logged = LOGGED.fullmatch(self.model.response)
        if self.base is None or self.model.link != "identity" or not logged:
            return self.model.outcome
        return f"1 + {logged[2]}" if logged[1] == "1p" else logged[2]

    @property
    def columns(self) -> list[str]:
        """The table's column for each axis."""
        taken = set(RESERVED) | (
            {"response", "mean", "variance", "variance_moderated"} if self.model.is_many else set()
        )
        names = []
        for axis in reversed(self.axes):  # an axis that we add comes last, and keeps its name
            names.append(column_for(axis.name, taken))
            taken.add(names[-1])
        return names[::-1]

    def scale_label(self, scale: str) -> str:
        """Return the entry of the table's scale column."""
        if self.base is None:
            return scale
        if self.model.link == "logit":
            return "odds ratio" if self.is_comparison else "odds"
        return "ratio" if self.is_comparison else "response"
