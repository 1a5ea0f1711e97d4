"""What a table of estimates is: the plain facts behind its footnotes, sentences and plots."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from glminteract.models.labels import Labels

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
    sources: Sequence["Axis"] = ()  # the axes that were contrasted
    scores: Sequence[float] = ()  # of the levels, in a polynomial contrast; none if they are taken as equally spaced
    sums: Sequence[float] = ()  # of each planned contrast's weights
    meanings: Sequence[str] = ()  # of a number's default values, such as "mean + SD"

    @property
    def is_difference(self) -> bool:
        """Whether it is made of contrasts whose weights sum to 0."""
        return bool(self.method) and not any(self.sums)

    @property
    def variables(self) -> set[str]:
        """The names of the axes behind any contrasts, or else its own."""
        if not self.sources:
            return {self.name}
        return set().union(*(source.variables for source in self.sources))

    @property
    def depth(self) -> int:
        """Count the differences that it takes: 2 for contrasts of its own contrasts."""
        return self.is_difference + max((source.depth for source in self.sources), default=0)


@dataclass(frozen=True)
class Averaging:
    """How the variables outside the table were dealt with."""

    kind: str  # balanced, observed or counterfactual
    over_levels: Sequence[str] = ()  # factors whose levels count equally
    over_rows: Sequence[str] = ()
    at_means: Mapping[str, Any] = field(default_factory=dict)
    at: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # given values, averaged if several
    offset: float | str | None = None  # None if the model has none
    weights: str | None = None  # what a row counts for, unless that is one
    setting: Sequence[str] = ()  # the by variables that are set over each group's own rows
    picking: Sequence[str] = ()  # the by variables that pick out those rows
    is_sampled: bool = False  # whether the errors count the sampling of the rows, as a survey's do
    following: Mapping[str, str] = field(default_factory=dict)  # variables, each with the set one that determines it

    @property
    def mixed(self) -> list[str]:
        """The variables that take several values within one average."""
        return [*self.over_levels, *self.over_rows, *(name for name, values in self.at.items() if len(values) > 1)]


@dataclass(frozen=True)
class Hypothesis:
    """What each row is tested against, on the scale of the test."""

    null: float = 0.0
    threshold: float = 0.0
    alternative: str = "two-sided"  # or greater, less, or equivalence: within the threshold


class Source(NamedTuple):
    """What some tests and intervals come from, as their `Pivot` says it."""

    method: str  # empty for Wald's
    remark: str


@dataclass(frozen=True)
class Method:
    """How a table's errors, tests and intervals were made."""

    covariance: str = ""
    df: float | None = math.inf  # of the reference distribution; None if it differs between rows or responses
    sources: Mapping[str, Source] = field(default_factory=dict)  # by scale, or by the part of a paper's table
    is_by_scale: bool = True

    @classmethod
    def of_parts(cls, parts: Mapping[str, "Method"]) -> "Method":
        """Describe together the parts of one table, each of which is on one scale."""
        first, *others = parts.values()
        df = first.df if all(other.df == first.df for other in others) else None
        sources = {name: source for name, part in parts.items() for source in part.sources.values()}
        return cls(first.covariance, df, sources, is_by_scale=False)


@dataclass(frozen=True)
class Description:
    model: Labels
    quantity: str  # mean, slope, coefficient, additive or transform
    axes: Sequence[Axis]
    scales: Sequence[str]  # link, response, ratio or odds_ratio, in the table's order
    wrt: Sequence[str] = ()  # the variables that a slope is taken by
    averaging: Averaging | None = None
    level: float = 0.95
    adjust: str | None = None  # None unless the table has p_adjusted
    groups: Sequence[str] = ()  # the axes that split the rows into families
    hypothesis: Hypothesis | None = None  # None until test() is called
    base: float | None = None  # set where the rows are logarithms, and are shown as their powers
    notes: Sequence[str] = ()
    response_columns: Sequence[str] = ()  # the table's columns about each of many responses
    method: Method = Method()
    origin: "Description | None" = None  # the rows that a transform is a function of
    baseline: Mapping[str, Any] = field(default_factory=dict)  # the row that every mean is taken relative to, if any
    # These are for the words alone, and are filled in when the table is shown.
    in_days: Sequence[str] = ()  # the variables of `wrt` that are dates or durations
    bent: Sequence[str] = ()  # those whose link-scale slope changes along their own range
    cancelled: Sequence[str] | None = None  # variables that drop out of link-scale comparisons; None for other rows
    adjusted_for: Sequence[str] = ()  # those of them that the link scale has terms in
    geometric_over: Sequence[str] = ()  # what logarithms were averaged over before exp(), where that matters
    is_risk: bool = False  # whether the response is 0 or 1, so that its mean is a risk under any family
    marginal_scale: str = ""  # the scale on which the means are averaged in place of their logarithms, if any
    remedies: Sequence[str] = ()  # what to ask in place of rows that are not estimable
    working_scale: str = ""  # on which the intervals of means are symmetric, if not their own

    @property
    def is_many(self) -> bool:
        return bool(self.response_columns)

    @property
    def response_keys(self) -> Sequence[str]:
        """The columns that name one of many responses: its id, and perhaps its symbol."""
        return list(itertools.takewhile(lambda column: column != "mean", self.response_columns))

    @property
    def shape(self) -> list[int]:
        return [len(axis.levels) for axis in self.axes]

    @property
    def is_of_means(self) -> bool:
        """Whether the rows are means, their slopes or contrasts of those, so that the axes are variables."""
        return self.quantity in ("mean", "slope")

    @property
    def is_plain_means(self) -> bool:
        return self.quantity == "mean" and not self.contrasted

    @property
    def contrasted(self) -> list[Axis]:
        return [axis for axis in self.axes if axis.method]

    @property
    def across_groups(self) -> list[Axis]:
        """The contrasts that were taken of additive measures. They follow those of the two exposures."""
        return self.contrasted[2:] if self.quantity == "additive" else []

    @property
    def compared(self) -> set[str]:
        """The variables behind the contrasts."""
        return set().union(*(axis.variables for axis in self.contrasted))

    def with_followers(self, names: set[str]) -> set[str]:
        """Add the variables that change when these are set."""
        following = self.averaging.following if self.averaging else {}
        return names | {coarse for coarse, fine in following.items() if fine in names}

    def with_leaders(self, names: set[str]) -> set[str]:
        """Add the variables that these follow."""
        following = self.averaging.following if self.averaging else {}
        return names | {fine for coarse, fine in following.items() if coarse in names}

    @property
    def n_differences(self) -> int:
        return sum(axis.depth for axis in self.axes)

    @property
    def order(self) -> int:
        """Count the differences and derivatives that each row takes."""
        return len(self.wrt) + self.n_differences + bool(self.baseline)

    @property
    def is_comparison(self) -> bool:
        """Whether a row is a slope, a difference or a coefficient, which zero means something for."""
        return self.order > 0 or self.quantity != "mean"

    @property
    def is_tested(self) -> bool:
        """Whether the rows' tests are of interest. Nobody asks whether a mean is zero."""
        return self.is_comparison or self.hypothesis is not None

    @property
    def tested_against(self) -> Hypothesis:
        return self.hypothesis or Hypothesis()

    @property
    def has_trends(self) -> bool:
        return any(axis.method == "polynomial" and not axis.pairs for axis in self.axes)

    @property
    def has_sums(self) -> bool:
        """Whether some planned weights do not sum to 0."""
        return any(any(each.sums) for axis in self.axes for each in (axis, *axis.sources))

    @property
    def is_unadjusted(self) -> bool:
        """Whether the rows compare groups that each keep their own values of the other variables."""
        if self.wrt or not self.contrasted or not (self.averaging and self.averaging.over_rows):
            return False
        return self.compared <= set(self.averaging.picking)

    @property
    def is_conditional(self) -> bool:
        """Whether these are ratios whose logarithms were averaged over rows, unlike the ratios of the averages."""
        if self.averaging is None or not self.averaging.over_rows or self.is_unadjusted:
            return False
        return self.base is not None and self.scales[0] == "link" and self.model.link != "identity"

    @property
    def is_ratio(self) -> bool:
        """Whether rows compare by division, and so belong on a log axis."""
        return self.base is not None and self.is_comparison

    @property
    def as_logarithms(self) -> "Description":
        """The same rows before exp()."""
        return replace(self, base=None)

    @property
    def is_weighted_sum(self) -> bool:
        """Whether some planned weights make neither differences throughout nor averages throughout."""
        return any(set(axis.sums) not in (set(), {0}, {1}) for axis in self.axes)

    @property
    def is_interaction(self) -> bool:
        return self.order > 1

    @property
    def is_adjusted(self) -> bool:
        """Whether p-values are adjusted, over a family of more than one."""
        if self.adjust == "scheffe":  # a Johnson-Neyman band's family runs along an axis that its table lacks
            return True
        if self.adjust in (None, "none"):
            return False
        return self.is_many or any(axis.name not in self.groups and len(axis.levels) > 1 for axis in self.axes)

    @property
    def coverage(self) -> float:
        """The level of the intervals. Those of an equivalence test agree with its two one-sided tests."""
        if self.tested_against.alternative == "equivalence":
            return 2 * self.level - 1
        return self.level

    @property
    def no_effect(self) -> float:
        return 0.0 if self.base is None else 1.0

    @property
    def null(self) -> float:
        """What the rows are tested against, on the table's scale."""
        null = self.tested_against.null
        return null if self.base is None else self.base**null

    def measured(self, scale: str) -> str:
        """Name what the means are on one of the table's scales, after exp() too."""
        if scale == "odds_ratio":
            return "odds"
        rate = self.model.rate if self.is_rate else None
        if scale != "link":
            return "rate" if rate else self.model.mean
        if self.base is None:
            return f"log {rate}" if rate else self.model.link_scale
        if not self.geometric_over:
            return self.exponential
        return "geometric mean" if self.exponential == "mean" else f"geometric mean {self.exponential}"

    @property
    def exponential(self) -> str:
        """What exp() of the link scale gives at one point."""
        rate = self.model.rate if self.is_rate else None
        return rate or self.model.exponential or "geometric mean"

    @property
    def is_rate(self) -> bool:
        """Whether means are for a set amount of exposure."""
        offset = self.averaging.offset if self.averaging else None
        return self.model.link == "log" and offset not in (None, "observed")

    def outcome_on(self, scale: str) -> str:
        """Name the outcome, without a transform that this scale or exp() has undone."""
        if scale != "link" and not self.model.is_survival:  # a hazard is of the event, and not of its time
            return self.model.original or self.model.outcome
        if self.base is not None and self.model.unlogged:
            return self.model.unlogged
        if self.model.against is not None:
            return f"{self.model.outcome} against {self.model.against}"
        return self.model.link_outcome or self.model.outcome

    @property
    def outcome(self) -> str:
        return self.outcome_on(self.scales[-1])

    @property
    def columns(self) -> list[str]:
        """The table's column for each axis."""
        taken, columns = {*RESERVED, *self.response_columns}, {}
        places = list(range(len(self.axes)))
        # The axes that we add keep their names: a measure or a quantity comes last, and the outcome first.
        for place in [*places[-1:], *places[:-1]]:
            columns[place] = column_for(self.axes[place].name, taken)
            taken.add(columns[place])
        return [columns[place] for place in places]

    def scale_label(self, scale: str) -> str:
        """Return the entry of the table's scale column."""
        if self.origin is not None:
            return self.origin.scale_label(scale)
        if self.base is None:
            return scale
        measured = self.exponential if scale == "link" else self.measured(scale)
        if self.is_weighted_sum:
            return "exponential"
        if measured.endswith(("odds", "hazard")):
            return f"{measured.split()[-1]} ratio" if self.is_comparison else measured
        return "ratio" if self.is_comparison else "response"
