"""A table's title and footnotes: scale, direction, averaging, covariance, tests and adjustment."""

import math

from glminteract.effects.description import Averaging, Axis, Description, Method
from glminteract.errors import listing, spell
from glminteract.output.text import phrases

ADJUSTMENTS = {
    "holm": "Holm", "bonferroni": "Bonferroni", "sidak": "Sidak", "bh": "Benjamini-Hochberg",
    "by": "Benjamini-Yekutieli", "tukey": "Tukey", "scheffe": "Scheffé", "mvt": "multivariate t",
}  # fmt: skip
_POINTWISE = ("holm", "bh", "by")
_RELATIONS = {"two-sided": "differs from", "greater": "is above", "less": "is below"}


def title(description: Description) -> str:
    across = listing(axis.name for axis in description.contrasted)
    if description.quantity == "additive":
        return f"Additive interaction of {across} on {description.outcome}"
    by = listing(axis.name for axis in description.axes if not axis.method and axis.name != "coefficient")
    subject = _differences(description) if description.base is None else _ratios(description)
    return phrases.capital(subject) + f", across {across}" * bool(across) + f", by {by}" * bool(by)


def _differences(description: Description) -> str:
    wrt, order = description.wrt, len(description.contrasted)
    is_probability = description.model.is_probability and list(description.scales) == ["response"]
    noun = "probabilities" if is_probability and description.quantity == "mean" else f"{description.quantity}s"
    subject = f"{noun} of {description.outcome}" + (f" on {wrt[0]}" if wrt else "")
    if wrt[1:]:
        subject = f"change in the {subject} per unit of {listing(wrt[1:])}"
    return f"{'differences of ' * (order - 1)}differences in {'the ' * bool(wrt[1:])}{subject}" if order else subject


def _ratios(description: Description) -> str:
    per = f" per unit of {listing(description.wrt)}" * bool(description.wrt)
    return f"{phrases.ratios(description, plural=True)} of {description.outcome}{per}"


def footnotes(description: Description) -> list[str]:
    return [
        scale_note(description),
        *direction_notes(description),
        *averaging_notes(description.averaging),
        covariance_note(description.method),
        *description.method.notes,
        _adjustment_note(description),
        *_test_notes(description),
        *description.notes,
    ]


def scale_note(description: Description) -> str:
    model, wrt, outcome = description.model, description.wrt, description.outcome
    per = f", per unit of {listing(wrt, last='and of')}" if wrt else ""
    if description.quantity == "additive":
        return f"Scale: excess relative risk of {outcome}, each level against the first."
    if description.base is not None:
        power = "e" if description.base == math.e else spell(float(description.base))
        return f"Scale: {phrases.axis_label(description, 'link')}, as {power} to the power of the log-scale estimate."
    if model.original is not None:
        scales = (
            f"{scale} = {model.scale_name(scale)} of {description.outcome_on(scale)}" for scale in description.scales
        )
        return f"Scale: {'; '.join(scales)}{per}."
    if model.link == "identity":
        return f"Scale: {outcome} itself{per}; the link is the identity."
    scales = "; ".join(f"{scale} = {model.scale_name(scale)}" for scale in description.scales)
    return f"Scale: {scales} of {outcome}{per}."


def _direction(axis: Axis, minus: str) -> str:
    if axis.method == "reference":
        return f"each level {minus} level {spell(axis.pairs[0][1])}"
    words = {
        "effect": f"each level {minus} the mean of all",
        "polynomial": "trends rising with the order of the levels, taken as equally spaced",
        "planned": "as weighted",
    }
    return words.get(axis.method or "", f"later level {minus} earlier")


def direction_notes(description: Description) -> list[str]:
    contrasted, is_ratio = description.contrasted, description.base is not None
    if not contrasted or description.quantity == "additive":
        up = "above 1" if is_ratio else "positive"
        return [f"Direction: {up} means rising with {name}." for name in description.wrt[-1:]]
    minus = "over" if is_ratio else "minus"
    ways: dict[str, list[str]] = {}
    for axis in contrasted:
        ways.setdefault(_direction(axis, minus), []).append(axis.name)
    note = f"Direction: {'; '.join(f'for {listing(names)}, {way}' for way, names in ways.items())}."
    if len(contrasted) == 2 and all(axis.pairs for axis in contrasted):
        first, second = contrasted
        label = f"{first.name}: {phrases.labels(description, first)[0]}"
        later, earlier = (f"({label}, at {second.name} = {spell(level)})" for level in second.pairs[0])
        note += f" So the first comparison is {later} {minus} {earlier}."
    return [note]


def averaging_notes(averaging: Averaging | None) -> list[str]:
    if averaging is None:
        return []
    parts = []
    if averaging.over_levels:
        parts.append(f"the levels of {listing(averaging.over_levels)} count equally")
    if averaging.kind != "balanced":
        rows = {"observed": "the rows of each group"}.get(averaging.kind, "all rows, with the by variables set")
        parts.append(f"over {rows}" + f" ({listing(averaging.over_rows)} as observed)" * bool(averaging.over_rows))
    if averaging.at_means:
        means = (f"{name} ({value:.5g})" for name, value in averaging.at_means.items())
        parts.append(f"at the mean of {listing(means)}")
    for name, values in averaging.at.items():
        parts.append(f"{'over' if len(values) > 1 else 'at'} {name} = {listing(map(spell, values), most=6)}")
    if averaging.weights:
        parts.append(averaging.weights)
    notes = [f"Average: {averaging.kind}; {'; '.join(parts)}."] if parts else []
    if averaging.offset is not None:
        held = {0: "0, so results are per unit of exposure", "observed": "as observed"}
        notes.append(f"Offset: {held.get(averaging.offset, spell(averaging.offset))}.")
    return notes


def covariance_note(method: Method) -> str:
    if method.df is None:
        reference = "t on each row's df"
    else:
        reference = "normal" if math.isinf(method.df) else f"t on {method.df:.6g} df"
    return f"Covariance: {method.covariance}; reference distribution: {reference}."


def percent(description: Description) -> str:
    return f"{100 * description.coverage:.4g}%"


def interval_kind(description: Description) -> str:
    is_joint = description.is_adjusted and description.adjust not in _POINTWISE and not description.is_many
    return "simultaneous" if is_joint else "pointwise"


def _adjustment_note(description: Description) -> str:
    intervals = f"{percent(description)} intervals are {interval_kind(description)}"
    if description.adjust not in ADJUSTMENTS:
        return f"Adjustment: none; {intervals}."
    groups = [*description.groups, *["scale"] * (len(description.scales) > 1)]
    if not description.is_adjusted:
        return f"Adjustment: none for one comparison{f' within each {listing(groups)}' * bool(groups)}; {intervals}."
    family = f"within each {listing(groups)}" if groups else "over all estimable rows"
    if description.is_many:
        family = "across responses, within each comparison"
    return f"Adjustment: {ADJUSTMENTS[description.adjust]}, {family}; {intervals}."


def claim(description: Description) -> str:
    """Say what a small p-value would show of an estimate, as in "differs from 0 by more than 2"."""
    hypothesis, base = description.hypothesis, description.base
    if hypothesis is None:
        return f"differs from {description.no_effect:g}"
    null, threshold = (value if base is None else base**value for value in (hypothesis.null, hypothesis.threshold))
    if hypothesis.alternative == "equivalence":
        return f"is within {'a factor of ' * (base is not None)}{threshold:.6g} of {null:.6g}"
    margin = f" by more than {'a factor of ' * (base is not None)}{threshold:.6g}"
    return f"{_RELATIONS[hypothesis.alternative]} {null:.6g}" + margin * bool(hypothesis.threshold)


def _test_notes(description: Description) -> list[str]:
    link = description.model.link
    notes = [f"Test: whether the estimate {claim(description)}."] if description.hypothesis else []
    if not description.is_comparison and "response" in description.scales and link != "identity":
        notes.append(f"Response-scale intervals and tests are made on the {link} scale.")
    return notes
