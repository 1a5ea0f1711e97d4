"""`Answer`: labelled functions of the parameters on one scale, with the query that they answer."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from glminteract.effects.contrasts import contrast_axis, size_notes, within_others
from glminteract.effects.description import Axis, Description, Hypothesis, Method, Source, column_for
from glminteract.effects.query import Query, read_list
from glminteract.effects.tabulation import describe_method, infer, key_columns, stack
from glminteract.errors import GlmInteractError, choose, is_number, listing
from glminteract.formula.columns.terms import Term
from glminteract.inference import multiplicity
from glminteract.inference.functions import Evaluated, Functions
from glminteract.inference.pivots import Pivot
from glminteract.inference.uncertainty import with_lengths
from glminteract.limits import check_limit
from glminteract.models.evaluation import evaluate
from glminteract.models.model import Model
from glminteract.models.outcomes import Mean
from glminteract.models.transformed import Transform

_COLUMNS_OF_A_TABLE = 10  # roughly, for its size


@dataclass(frozen=True, eq=False)
class Withheld:
    """Rows that mean nothing in themselves, though their differences over some variables do."""

    functions: Functions
    released_by: frozenset[str]


@dataclass(frozen=True, eq=False)
class Answer:
    """Every method returns another answer, and nothing is computed until the table is read."""

    model: Model
    query: Query | None  # None for coefficients
    functions: Functions
    description: Description
    adjust_is_default: bool = True
    before: "Answer | None" = None  # the rows that the last contrast was taken of
    withheld: Withheld | None = None

    @classmethod
    def of(
        cls,
        model: Model,
        query: Query | None,
        functions: Functions,
        quantity: str,
        axes: Sequence[Axis],
        scale: str,
        level: float,
    ) -> "Answer":
        about_responses = [*model.uncertainty.response_keys(), *model.uncertainty.response_facts()]
        description = Description(model.labels, quantity, axes, [scale], level=level, response_columns=about_responses)
        return cls(model, query, functions, description).adjusted(None, None)

    @property
    def scale(self) -> str:
        return self.description.scales[0]

    @cached_property
    def evaluated(self) -> Evaluated:
        return evaluate(self.model, self.functions)

    @cached_property
    def pivot(self) -> Pivot:
        return self.model.uncertainty.pivot(self.functions, self.evaluated)

    @cached_property
    def table(self) -> pd.DataFrame:
        description, uncertainty = self.description, self.model.uncertainty
        keys = key_columns(description.axes, description.columns, ratios=description.base is not None)
        columns = infer(uncertainty, self.functions, self.evaluated, self.pivot, description)
        return stack(uncertainty, keys, columns, len(self.functions))

    @cached_property
    def method(self) -> Method:
        return _method_of([self], self.table)

    @cached_property
    def surviving_terms(self) -> list[Term]:
        """The terms that do not cancel from link-scale rows: those in which every difference changes something."""
        return self._terms_changed_by(self._effects)

    @property
    def _effects(self) -> list[set[str]]:
        """The variables that each slope or difference changes."""
        description = self.description
        effects = [{name} for name in description.wrt]
        effects += [description.with_followers(axis.variables) for axis in description.axes if axis.is_difference]
        return effects

    def _terms_changed_by(self, effects: Sequence[set[str]]) -> list[Term]:
        return [term for term in self.model.design.terms if all(effect & set(term.names) for effect in effects)]

    @property
    def geometric_over(self) -> list[str]:
        """What the logarithms behind exponentiated rows vary with, within one average.

        If there is anything, the rows are geometric means or their ratios, which are not those of any one point.
        """
        description, averaging = self.description, self.description.averaging
        if not description.is_of_means:
            return list(description.geometric_over)
        if averaging is None or description.base is None or self.scale != "link":
            return []
        if description.exponential == "geometric mean":  # of a logged response, which averaging leaves one
            return []
        effects = self._effects
        if description.baseline:
            effects.append(description.with_followers(set(description.baseline)))
        # Nothing cancels between groups that have different rows, or between outcomes.
        set_in_rows = self.model.rows.design.variables.keys() - set(averaging.picking)
        effects = [effect for effect in effects if effect <= set_in_rows]
        terms = self._terms_changed_by(effects)
        varying = description.with_leaders({name for term in terms for name in term.names})
        varying -= {name for name in description.wrt if not is_bent(terms, name)}
        names = [name for name in averaging.mixed if name in varying]
        if averaging.offset == "observed" and not effects:
            names.append("the offset")
        return names

    @cached_property
    def cancelled(self) -> list[str] | None:
        """The variables whose values make no difference to these comparisons; None if anything may."""
        description, query = self.description, self.query
        if query is None or not description.order or not self.functions.is_linear:
            return None
        compared = description.compared
        if not compared <= set(query.by):  # as when outcomes are compared
            return None
        if query.average == "observed" and not compared <= set(query.setting):  # groups differ in their other variables
            return None
        surviving = description.with_leaders({name for term in self.surviving_terms for name in term.names})
        return [name for name in self.model.rows.design.variables if name not in surviving]

    def described(self, **changes: Any) -> "Answer":
        return replace(self, description=replace(self.description, **changes))

    def noting(self, *notes: str) -> "Answer":
        return self.described(notes=[*self.description.notes, *notes])

    def of_response(self, response: Any) -> "Answer":
        """Keep one of many responses."""
        model = self.model.of_response(response)
        before = None if self.before is None else self.before.of_response(response)
        return replace(self, model=model, before=before).described(model=model.labels)

    def places(self, names: Any, what: str) -> list[int]:
        """Find axes by their names, or by their columns in the table."""
        known = {column: place for place, column in enumerate(self.description.columns)}
        known |= {axis.name: place for place, axis in enumerate(self.description.axes)}
        given = read_list(names)
        for name in given:
            choose(f"variable for {what}", name, known)
        return list(dict.fromkeys(known[name] for name in given))

    @property
    def outcome_axes(self) -> list[str]:
        """The name of the axis of outcomes, if there is one."""
        if self.query is None or not self.description.is_of_means:
            return []
        return [axis.name for axis in self.description.axes if not axis.method and axis.name not in self.query.by]

    def contrast(
        self, method: Any, over: Any = None, adjust: str | None = None, reference: Any = None, scores: Any = None
    ) -> "Answer":
        axes = list(self.description.axes)
        variables = [place for place, axis in enumerate(axes) if axis.name not in self.outcome_axes]
        places = [] if over is None else self.places(over, "over")
        if not places:
            places = [place for place in variables if not axes[place].method]
        if not places:
            places = variables
        if not places:
            raise GlmInteractError("These rows have no variable to contrast. Ask for means or slopes with by=.")
        chosen = [axes[place] for place in places]
        axis, weights = contrast_axis(chosen, method, self._read_reference(chosen, reference), scores)
        matrix = within_others(weights, self.description.shape, places)
        functions, withheld = self.functions.combined(matrix), self.withheld
        if withheld is not None:
            withheld = replace(withheld, functions=withheld.functions.combined(matrix))
            if len(places) == 1 and axis.is_difference and axis.name in withheld.released_by:
                functions, withheld = withheld.functions, None
        others = [each for place, each in enumerate(axes) if place not in places]
        groups = [each.name for each in others]
        axis = replace(axis, name=column_for(axis.name, groups))
        contrasted = replace(self, functions=functions, before=self, withheld=withheld)
        contrasted = contrasted.described(axes=[*others, axis], groups=groups, hypothesis=None)
        return contrasted.noting(*size_notes(axis, weights)).adjusted(
            adjust, "tukey" if method == "pairwise" else "holm"
        )

    def _read_reference(self, axes: Sequence[Axis], reference: Any) -> Any:
        """Turn ``{factor: level}`` into a level, or a tuple of them. A factor that is not named takes its first."""
        if not isinstance(reference, Mapping):
            return reference
        levels = {axis.name: axis.levels[0] for axis in axes}
        for given, level in reference.items():
            name = given if given in levels else self.model.design.variable(given).name
            choose("factor in reference={factor: level}", name, levels)
            levels[name] = level
        return tuple(levels.values()) if len(axes) > 1 else levels[axes[0].name]

    def adjusted(self, adjust: str | None, default: str | None) -> "Answer":
        """Set the adjustment that the user chose, or else the default."""
        size = len(self.functions) * self.model.n_responses * _COLUMNS_OF_A_TABLE
        check_limit("matrix entries", size, "This table", "Ask for fewer rows.")
        if adjust is not None:
            chosen = _read_adjustment(adjust, self.description)
            answer = replace(self.described(adjust=chosen), adjust_is_default=False)
            if chosen != "none" and len(self.functions) > 1 and not answer.description.is_adjusted:
                groups = listing(self.description.groups)
                note = f"adjust= works within each combination of {groups}, and each has one row: it changes nothing."
                return answer.noting(note)
            return answer
        hypothesis = self.description.tested_against
        if self.description.is_many:
            default = "bh"
        elif default == "tukey" and (hypothesis.alternative != "two-sided" or hypothesis.threshold):
            default = "holm"
        return replace(self.described(adjust=default), adjust_is_default=True)

    @property
    def is_logarithm(self) -> bool:
        """Whether the rows are on the link scale, and have not been exponentiated."""
        return self.functions.is_linear and self.description.base is None

    def exp(self, base: float | None) -> "Answer":
        answer = self.described(base=_read_base(base, self.model))
        if is_smeared(self.model):
            note = 'bias_adjust changes no geometric mean. For ratios of arithmetic means, use scale="ratio".'
            answer = answer.noting(note)
        return answer

    def test(self, hypothesis: Hypothesis, adjust: str | None) -> "Answer":
        base, current = self.description.base, self.description.adjust
        if base is not None:
            if hypothesis.null < 0 or 0 < hypothesis.threshold < 1:
                raise GlmInteractError("After exp(), null is a ratio above 0, and a threshold a factor of 1 or more.")
            null, threshold = (math.log(value or 1, base) for value in (hypothesis.null, hypothesis.threshold))
            hypothesis = replace(hypothesis, null=null, threshold=threshold)
        if adjust is None and not self.adjust_is_default:
            adjust = current
        return self.described(hypothesis=hypothesis).adjusted(adjust, current)

    def spread(self) -> Any:
        """Return a root of the covariance of the table's estimates, with NaN for rows without an error."""
        spread = with_lengths(self.model.uncertainty.spread(self.functions), self.evaluated.error[:, 0])
        base = self.description.base
        if base is not None:
            spread *= base**self.evaluated.estimate * math.log(base)
        return spread


def is_smeared(model: Model) -> bool:
    """Tell whether a transformed response's mean is more than the transform's inverse, as under ``bias_adjust``."""
    return isinstance(model.outcomes.link, Transform) and not isinstance(model.outcomes, Mean)


def is_bent(terms: Sequence[Term], name: str) -> bool:
    """Tell whether the slope of some terms by a variable changes along that variable."""
    for term in terms:
        operands = [operand for operand in term.operands if name in operand.names]
        if len(operands) > 1 or any(not operand.expression.is_column for operand in operands):
            return True
    return False


def gather(answers: Sequence[Answer]) -> list[tuple[Description, pd.DataFrame]]:
    """Join the scales that have the same rows into one table, and describe it with the method that was used."""
    groups: dict[Any, list[Answer]] = {}
    for answer in answers:
        groups.setdefault(tuple((axis.name, len(axis.levels)) for axis in answer.description.axes), []).append(answer)
    gathered = []
    for group in groups.values():
        table = join([answer.table for answer in group])
        description = replace(
            group[0].description,
            scales=[answer.scale for answer in group],
            notes=list(dict.fromkeys(note for answer in group for note in answer.description.notes)),
            method=_method_of(group, table),
        )
        gathered.append((description, table))
    return gathered


def _method_of(answers: Sequence[Answer], table: pd.DataFrame) -> Method:
    sources = {answer.scale: Source(answer.pivot.method, answer.pivot.remark) for answer in answers}
    return describe_method(answers[0].model.uncertainty, table["df"], sources)


def join(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Stack the tables of several scales. One that has no outcomes gets None for them."""
    if len(tables) == 1:
        return tables[0]
    columns = max((table.columns for table in tables), key=len)
    if any(len(table.columns) < len(columns) for table in tables):
        outcome = columns[0]
        filled = [table if outcome in table else table.assign(**{outcome: None}) for table in tables]
        tables = [table.astype({outcome: object})[columns] for table in filled]
    return pd.concat(tables, ignore_index=True)


def _read_adjustment(adjust: Any, description: Description) -> str:
    """Return the adjustment's name, if it is valid for these rows."""
    adjust = str(adjust).lower().replace("fdr", "bh")
    if adjust == "dunnett":
        raise GlmInteractError('For Dunnett\'s test, pass adjust="mvt" with the contrast "reference".')
    if adjust == "lsd":
        raise GlmInteractError('For Fisher\'s least significant differences, pass adjust="none".')
    choose("adjustment", adjust, multiplicity.METHODS)
    hypothesis = description.tested_against
    if adjust in ("tukey", "scheffe", "mvt") and (description.is_many or hypothesis.threshold):
        where = "across responses" if description.is_many else "to a threshold or equivalence test"
        raise GlmInteractError(f'{adjust} does not apply {where}. Use "bh", "holm" or "bonferroni".')
    within_family = [axis for axis in description.axes if axis.name not in description.groups and len(axis.levels) > 1]
    if adjust == "tukey" and [axis.method for axis in within_family] not in ([], ["pairwise"]):
        raise GlmInteractError(
            "Tukey's adjustment is for all pairs of one set of means, which these rows are not. "
            'Use adjust="mvt" or "holm".'
        )
    return adjust


def _read_base(base: Any, model: Model) -> float:
    """Return the base of the logarithms that link-scale rows are, from the model or else from the user."""
    if base is not None and not (is_number(base) and base > 1):
        raise GlmInteractError(f"base must be a number above 1, such as 2, not {base!r}.")
    labels = model.labels
    if labels.base is not None:
        if base and not math.isclose(base, labels.base):
            raise GlmInteractError(f"These estimates are logarithms to the base {labels.base:.4g}. Leave out base=.")
        return labels.base
    if base is not None and labels.has_one_scale:
        return float(base)
    message = f"Estimates under the {labels.link} link are not logarithms, so exp() would mean nothing."
    if labels.has_one_scale:
        message += " If the response was logged beforehand, give its base=."
    raise GlmInteractError(message)
