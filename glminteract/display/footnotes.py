"""A table's title and footnotes: scale, direction, averaging, covariance, tests and adjustment."""

import math

from glminteract.display.description import Averaging, Axis, Description, Model
from glminteract.errors import listing, spell

ADJUSTMENTS = {
    "holm": "Holm", "bonferroni": "Bonferroni", "sidak": "Sidak", "bh": "Benjamini-Hochberg",
    "by": "Benjamini-Yekutieli", "tukey": "Tukey", "scheffe": "Scheffé", "mvt": "multivariate t",
}  # fmt: skip
_POINTWISE = (None, "none", "holm", "bh", "by")
_RELATIONS = {"two-sided": "differs from", "greater": "is above", "less": "is below"}


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def title(description: Description) -> str:
    across = listing(axis.name for axis in description.contrasted)
    if description.quantity == "additive":
        return f"Additive interaction of {across} on {description.outcome}"
    by = listing(axis.name for axis in description.axes if not axis.method and axis.name != "coefficient")
    subject = _differences(description) if description.base is None else _ratios(description)
    return capital(subject) + f", across {across}" * bool(across) + f", by {by}" * bool(by)


def _differences(description: Description) -> str:
    wrt, order = description.wrt, len(description.contrasted)
    is_probability = description.model.is_binomial and list(description.scales) == ["response"]
    noun = "probabilities" if is_probability and description.quantity == "mean" else f"{description.quantity}s"
    subject = f"{noun} of {description.outcome}" + (f" on {wrt[0]}" if wrt else "")
    if wrt[1:]:
        subject = f"change in the {subject} per unit of {listing(wrt[1:])}"
    return f"{'differences of ' * (order - 1)}differences in {'the ' * bool(wrt[1:])}{subject}" if order else subject


def _ratios(description: Description) -> str:
    wrt, measured = description.wrt, description.measured("link")
    order = len(wrt) + len(description.contrasted) + (description.quantity == "coefficient")
    plural = {"odds": "odds", "probability": "probabilities"}.get(measured, f"{measured}s")
    first = "odds ratios" if measured == "odds" else f"ratios of {plural}"
    subject = f"{'ratios of ' * (order - 1)}{first}" if order else plural
    return f"{subject} of {description.outcome}" + (f" per unit of {listing(wrt)}" if wrt else "")


def footnotes(description: Description) -> list[str]:
    return [
        scale_note(description),
        *direction_notes(description),
        *averaging_notes(description.averaging),
        covariance_note(description.model),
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
        measured = "ratio of the " * description.is_comparison + description.measured("link")
        power = "e" if description.base == math.e else spell(float(description.base))
        return f"Scale: {measured} of {outcome}{per}, as {power} to the power of the log-scale estimate."
    if model.link == "identity":
        return f"Scale: {outcome} itself{per}; the link is the identity."
    scales = "; ".join(f"{scale} = {model.scale_name(scale)}" for scale in description.scales)
    return f"Scale: {scales} of {outcome}{per}."


def _direction(axis: Axis, minus: str) -> str:
    if axis.method == "reference":
        return f"each level {minus} {spell(axis.pairs[0][1])}"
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
    note = f"Direction: {'; '.join(f'{axis.name}, {_direction(axis, minus)}' for axis in contrasted)}."
    if len(contrasted) == 2 and all(axis.pairs for axis in contrasted):
        first, second = contrasted
        label = (second.ratios if is_ratio else second.levels)[0]
        later, earlier = (f"({label} at {first.name} = {spell(level)})" for level in first.pairs[0])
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
    notes = [f"Average: {averaging.kind}; {'; '.join(parts)}."] if parts else []
    if averaging.offset is not None:
        held = {0: "0, so results are per unit of exposure", "observed": "as observed"}
        notes.append(f"Offset: {held.get(averaging.offset, spell(averaging.offset))}.")
    return notes


def covariance_note(model: Model) -> str:
    if model.df is None:
        reference = "t on each response's df"
    else:
        reference = "normal" if math.isinf(model.df) else f"t on {model.df:.6g} df"
    return f"Covariance: {model.covariance}; reference distribution: {reference}."


def percent(description: Description) -> str:
    return f"{100 * description.level:.4g}%"


def interval_kind(description: Description) -> str:
    return "pointwise" if description.adjust in _POINTWISE or description.model.is_many else "simultaneous"


def _adjustment_note(description: Description) -> str:
    intervals = f"{percent(description)} intervals are {interval_kind(description)}"
    if description.adjust not in ADJUSTMENTS:
        return f"Adjustment: none; {intervals}."
    if description.model.is_many:
        family = "across responses, within each comparison"
    else:
        family = f"within each {listing(description.groups)}" if description.groups else "over all estimable rows"
        family += " of one scale" * (len(description.scales) > 1)
    return f"Adjustment: {ADJUSTMENTS[description.adjust]}, {family}; {intervals}."


def claim(description: Description) -> str:
    """Say what a small p-value would show of an estimate, as in "differs from 0 by more than 2"."""
    hypothesis, base = description.hypothesis, description.base
    if hypothesis is None:
        return f"differs from {description.no_effect:g}"
    null, threshold = (value if base is None else base**value for value in (hypothesis.null, hypothesis.threshold))
    margin = f" by more than {'a factor of ' * (base is not None)}{threshold:.6g}"
    return f"{_RELATIONS[hypothesis.alternative]} {null:.6g}" + margin * bool(hypothesis.threshold)


def _test_notes(description: Description) -> list[str]:
    link = description.model.link
    notes = [f"Test: whether the estimate {claim(description)}."] if description.hypothesis else []
    if not description.is_comparison and "response" in description.scales and link != "identity":
        notes.append(f"Response-scale intervals and tests are made on the {link} scale.")
    return notes
