"""A table's title and footnotes. Scale, direction and inference always stand, and the rest only where they bear."""

import math

from glminteract.effects.description import Averaging, Axis, Description, Method
from glminteract.errors import listing
from glminteract.inference.pivots import WALD
from glminteract.output.text import phrases
from glminteract.output.text.phrases import axis_name, capital, plural

ADJUSTMENTS = {
    "holm": "Holm", "bonferroni": "Bonferroni", "sidak": "Sidak", "bh": "Benjamini-Hochberg",
    "by": "Benjamini-Yekutieli", "tukey": "Tukey", "scheffe": "Scheffé", "mvt": "multivariate t",
}  # fmt: skip
_POINTWISE = ("holm", "bh", "by")
_RELATIONS = {"two-sided": "differs from", "greater": "is above", "less": "is below"}
_ROWS = {"observed": "over the rows of each group", "counterfactual": "over all rows, with the by variables set"}


def title(description: Description) -> str:
    if description.origin is not None:
        origin = title(description.origin)
        return f"Functions of the {origin[0].lower()}{origin[1:]}"
    across = listing(map(axis_name, description.contrasted))
    if description.quantity == "additive":
        name = f"additive interaction of {listing(map(axis_name, description.contrasted[:2]))} on {description.outcome}"
        if not description.across_groups:
            return capital(name)
        across = listing(map(axis_name, description.across_groups))
        return capital(f"{plural(phrases.between_groups(description))} in the {name}, across {across}")
    parts = [capital(_contents(description))]
    if across:
        parts.append(f"across {across}")
    by = listing(axis.name for axis in description.axes if not axis.method and axis.name != "coefficient")
    if by:
        parts.append(f"by {by}")
    return ", ".join(parts)


def _contents(description: Description) -> str:
    wrt, scale = description.wrt, description.scales[-1]
    if description.has_sums or description.base is not None:
        return plural(phrases.axis_label(description, scale))
    if description.quantity == "mean":
        measured: dict[str, list[str]] = {}
        for each in description.scales:
            measured.setdefault(description.outcome_on(each), []).append(plural(description.measured(each)))
        contents = listing(f"{listing(dict.fromkeys(kinds))} of {outcome}" for outcome, kinds in measured.items())
    else:
        contents = f"{description.quantity}s of {description.outcome}"
    contents += phrases.rate_unit(description, scale)
    if wrt:
        contents += f" on {wrt[0]}"
    if len(wrt) > 1:
        contents = f"change in the {contents}{phrases.per(description, wrt[1:])}"
    if description.contrasted:
        return f"{plural(phrases.difference(description.n_differences))} in {contents}"
    return contents


def footnotes(description: Description, *, has_inference: bool = True, has_tests: bool = True) -> list[str]:
    """List a table's notes. One that has no interval or test names only its covariance."""
    return [
        *description.remedies,
        scale_note(description),
        *direction_notes(description),
        *tangent_notes(description),
        *conditional_notes(description),
        *_values_notes(description),
        *averaging_notes(description),
        inference_note(description) if has_inference else covariance_note(description.method),
        *_adjustment_notes(description),
        *_test_notes(description, has_tests=has_tests),
        *description.notes,
    ]


def scale_note(description: Description) -> str:
    return " ".join([f"Scale: {_scale(description)}.", *meaning_notes(description)])


def meaning_notes(description: Description) -> list[str]:
    """Say how to read the link scale, if the model has a word on that."""
    if description.model.meaning and "link" in description.scales:
        return [description.model.meaning]
    return []


def _scale(description: Description) -> str:
    scales, per = description.scales, phrases.per(description, description.wrt)
    if per:
        per = f",{per}"
    if description.origin is not None:
        return f"the function's own. The rows that it was given have the scale {_scale(description.origin)}"
    if description.quantity == "additive":
        return f"excess relative risk of {description.outcome}, each level against the first"
    if description.base is not None:
        label = phrases.axis_label(description, scales[0])
        if scales[0] == "link":
            return label
        return f"{label}, taken after the {plural(description.model.mean)} are averaged"
    if description.model.has_one_scale and description.measured(scales[0]) == "mean":
        return f"{description.outcome} itself{per}"
    if len(scales) == 1:
        return phrases.subject(description, scales[0], ()) + per
    named = "; ".join(f"{scale} = {phrases.subject(description, scale, ())}" for scale in scales)
    return named + per


def _direction(axis: Axis, *, is_ratio: bool) -> str:
    minus = "over" if is_ratio else "minus"
    if axis.method == "reference":
        return f"each level {minus} level {phrases.level(axis.pairs[0][1])}"
    if axis.method == "effect":
        return "each level over the geometric mean of all" if is_ratio else "each level minus the mean of all"
    if axis.method == "polynomial":
        if axis.pairs:
            return f" {minus} ".join(map(phrases.level, axis.pairs[0]))
        if axis.scores:
            return f"trends rising with the scores {listing(map(phrases.level, axis.scores))}"
        order = listing(map(phrases.level, axis.sources[0].levels), last="then")
        return f"trends rising in the order {order}, taken as equally spaced"
    if axis.method != "planned":
        return f"later level {minus} earlier"
    sums = [
        f'those of "{name}" sum to {total:.6g}' for name, total in zip(axis.levels, axis.sums, strict=True) if total
    ]
    if sums:
        return f"by the weights given, and {listing(sums, most=6)}, not 0"
    return "by the weights given, which apply to the logarithms" if is_ratio else "by the weights given"


def direction_notes(description: Description) -> list[str]:
    contrasted = description.across_groups if description.quantity == "additive" else description.contrasted
    is_ratio = description.base is not None
    minus, up = ("over", "above 1") if is_ratio else ("minus", "positive")
    if not contrasted:
        return [f"Direction: {up} means rising with {name}." for name in description.wrt[-1:]]
    ways: dict[str, list[str]] = {}
    for axis in contrasted:
        ways.setdefault(_direction(axis, is_ratio=is_ratio), []).append(axis_name(axis))
    note = f"Direction: {'; '.join(f'for {listing(names)}, {way}' for way, names in ways.items())}."
    if len(contrasted) == 2 and all(axis.pairs for axis in contrasted):
        first, second = contrasted
        later, earlier = map(phrases.level, second.pairs[0])
        effect = phrases.entries(description, first)[0]
        if first.method == "polynomial":
            effect = _direction(first, is_ratio=is_ratio)
        note += f" The first row is ({effect}) at {axis_name(second)} = {later}, {minus} the same at {earlier}."
    return [note]


def _values_notes(description: Description) -> list[str]:
    """Say what a number's default values are."""
    axes = [source for axis in description.axes for source in axis.sources or [axis]]
    return [f"Values of {axis.name}: {listing(axis.meanings)}." for axis in axes if axis.meanings]


def averaging_notes(description: Description) -> list[str]:
    """Say how the variables outside the table were dealt with. Those that cancel are only named."""
    averaging = description.averaging
    if averaging is None:
        return []
    sentences = []
    clauses = _average_clauses(description, averaging)
    if clauses:
        sentences.append(f"Average: {averaging.kind}; {'; '.join(clauses)}.")
    others = (*averaging.over_levels, *averaging.over_rows, *averaging.at_means)
    held = [name for name in others if name in description.adjusted_for and name not in description.wrt]
    if held:
        sentences.append(f"Adjusted for {listing(held)}.")
    sentences += following_notes(description)
    if description.is_unadjusted:
        sentences.append(
            f"Not adjusted: each group has its own mix of {listing(averaging.over_rows)}. "
            'gi.compare and average="counterfactual" hold those equal.'
        )
    sentences += geometric_notes(description)
    sentences += covariate_notes(description)
    sentences += offset_notes(description)
    return [" ".join(sentences)] if sentences else []


def following_notes(description: Description) -> list[str]:
    """Name the variables that follow a finer one, unless they cancel."""
    following = description.averaging.following if description.averaging else {}
    return [
        f"Each value of {fine} has one value of {coarse}, so {coarse} follows {fine}."
        for coarse, fine in following.items()
        if coarse not in (description.cancelled or ())
    ]


def geometric_notes(description: Description) -> list[str]:
    """Say that exponentiated rows are geometric means or their ratios, and how to get the others."""
    if not description.geometric_over:
        return []
    what = "the ratios compare" if (description.origin or description).is_comparison else "the rows are"
    note = (
        f"Logarithms were averaged over {listing(description.geometric_over)}, "
        f"so {what} geometric means of the fitted {plural(description.exponential)}."
    )
    if not description.marginal_scale:
        return [note]
    call = "gi.compare with " if description.wrt else ""
    return [f'{note} To average the {plural(description.model.mean)}, use {call}scale="{description.marginal_scale}".']


def conditional_notes(description: Description) -> list[str]:
    if description.geometric_over or not (description.is_conditional and description.is_comparison):
        return []
    if not description.marginal_scale:
        return []
    return [
        "These are conditional on the other variables, since logarithms were averaged. "
        f'For the ratio in the rows as a whole, use gi.compare with scale="{description.marginal_scale}".'
    ]


def _immaterial(description: Description) -> set[str]:
    """Name the variables whose values change no row: those that cancel, and that of a straight line's slope."""
    if description.cancelled is None:
        return set()
    return set(description.cancelled) | (set(description.wrt) - set(description.bent))


def covariate_notes(description: Description) -> list[str]:
    """Say whether the errors count the sampling of the averaged rows, where that matters."""
    averaging = description.averaging
    if averaging is None or set(averaging.over_rows) <= _immaterial(description):
        return []
    if averaging.is_sampled:
        return ["The errors count the sampling of the averaged rows."]
    if averaging.kind == "counterfactual" and description.order and description.cancelled is None:
        return []  # both sides of a difference have the same rows, so little of their error is left
    return ["The errors take the rows' covariates as fixed."]


def _average_clauses(description: Description, averaging: Averaging) -> list[str]:
    """Say where each variable that matters stands in the average."""
    all_matter, cancelled = description.cancelled is None, _immaterial(description)
    over_levels = [name for name in averaging.over_levels if name not in cancelled]
    over_rows = [name for name in averaging.over_rows if name not in cancelled]
    means = [f"{name} ({phrases.level(mean)})" for name, mean in averaging.at_means.items() if name not in cancelled]
    rows = _ROWS.get(averaging.kind, "")
    if averaging.setting:
        rows += f", with {listing(averaging.setting)} set"
    clauses = []
    if over_levels:
        clauses.append(f"the levels of {listing(over_levels)} count equally")
    if over_rows:
        clauses.append(f"{rows} ({listing(over_rows)} as observed)")
    elif rows and all_matter:
        clauses.append(rows)
    if means:
        clauses.append(f"at the mean of {listing(means)}")
    for name, values in averaging.at.items():
        word = "over" if len(values) > 1 else "at"
        clauses.append(f"{word} {name} = {listing(map(phrases.level, values), most=6)}")
    if averaging.weights and (clauses or all_matter):
        clauses.append(averaging.weights)
    return clauses


def offset_notes(description: Description) -> list[str]:
    offset = description.averaging.offset if description.averaging else None
    if offset == "observed":
        return ["Offset: as observed."]
    if offset is None or description.cancelled is not None:
        return []
    if not description.is_rate:
        return [f'Offset: {phrases.level(offset)}. With offset="observed", each row keeps its own.']
    return [f"Offset: {phrases.level(offset)}, so results are {phrases.per_exposure(description)}."]


def tangent_notes(description: Description) -> list[str]:
    if description.base is None or not description.bent:
        return []
    return [
        f"The curve in {listing(description.bent)} bends, so the ratio along its tangent holds for small changes only. "
        "For the ratio between two values, use gi.compare with at=."
    ]


def _reference(method: Method) -> str:
    if method.df is None:
        return "t on each row's df"
    if math.isinf(method.df):
        return "normal"
    return f"t on {round(method.df, 1):.10g} df"


def covariance_note(method: Method) -> str:
    return f"Covariance: {method.covariance}."


def inference_note(description: Description) -> str:
    """Name the method of the intervals and tests."""
    method, level = description.method, percent(description)
    covariance = covariance_note(method)
    if any(source.method for source in method.sources.values()):
        return f"Inference: {level} intervals ({_reference(method)}) from {_sources(method)}. {covariance}"
    made = ""
    if description.base is not None:
        made = " on the log scale" if len(description.scales) == 1 else ", on the log scale for ratios"
    elif description.working_scale:
        made = f" on the {description.working_scale} scale"
    return f"Inference: {level} Wald intervals ({_reference(method)}){made}. {covariance}"


def _sources(method: Method) -> str:
    """Say what the intervals come from, and where, if that differs within the table."""
    remarks = {source.remark for source in method.sources.values()}
    common = remarks.pop() if method.is_by_scale and len(remarks) == 1 else ""  # which is then said once, at the end
    users: dict[str, list[str]] = {}
    for name, source in method.sources.items():
        users.setdefault(_with_remark(source.method or WALD, "" if common else source.remark), []).append(name)
    first, *others = users
    if not others:
        return _with_remark(first, common)
    if not method.is_by_scale:
        return ". ".join([first, *(f"For {listing(users[each], most=8)}, they are from {each}" for each in others)])
    by_scale = ", and from ".join(f"{source} on the {listing(scales)} scale" for source, scales in users.items())
    return _with_remark(by_scale, common)


def _with_remark(text: str, remark: str) -> str:
    return f"{text}, {remark}" if remark else text


def percent(description: Description) -> str:
    """Name the intervals' level, as in "95%" or "one-sided 95%"."""
    level = f"{100 * description.coverage:.4g}%"
    return f"one-sided {level}" if description.tested_against.alternative in ("less", "greater") else level


def interval_kind(description: Description) -> str:
    if description.is_adjusted and description.adjust not in _POINTWISE and not description.is_many:
        return "simultaneous"
    return "pointwise"


def _adjustment_notes(description: Description) -> list[str]:
    if not description.is_adjusted:
        if description.is_tested and (math.prod(description.shape) > 1 or description.is_many):
            return ["Adjustment for multiple comparisons: none."]
        return []
    groups = list(description.groups)
    if len(description.scales) > 1:
        groups.append("scale")
    if description.is_many:
        family = "across responses, within each comparison"
    elif groups:
        family = f"within each {listing(groups)}"
    else:
        family = "over all estimable rows"
    method = ADJUSTMENTS[description.adjust or ""]
    return [f"Adjustment: {method}, {family}; the intervals are {interval_kind(description)}."]


def claim(description: Description) -> str:
    """Say what a small p-value would show of an estimate, as in "differs from 0 by more than 2"."""
    hypothesis, base = description.hypothesis, description.base
    if hypothesis is None and description.quantity == "additive" and not description.across_groups:
        return "differs from its value without interaction"
    if hypothesis is None:
        return f"differs from {description.no_effect:g}"
    null, margin = description.null, f"{hypothesis.threshold:.6g}"
    if base is not None:
        margin = f"a factor of {base**hypothesis.threshold:.6g}"
    if hypothesis.alternative == "equivalence":
        return f"is within {margin} of {null:.6g}"
    relation = f"{_RELATIONS[hypothesis.alternative]} {null:.6g}"
    return f"{relation} by more than {margin}" if hypothesis.threshold else relation


def _test_notes(description: Description, *, has_tests: bool) -> list[str]:
    hypothesis = description.hypothesis
    if hypothesis is None and (description.origin is None or not has_tests):
        return []
    note = f"Test: whether the estimate {claim(description)}"
    if hypothesis and hypothesis.alternative == "equivalence":
        return [f"{note}, by two one-sided tests, which the {percent(description)} intervals agree with."]
    return [f"{note}."]
