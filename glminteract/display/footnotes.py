"""The lines beneath a table: scale, direction, averaging, covariance, tests and adjustment."""

import math

from glminteract.display.description import Averaging, Description, Model
from glminteract.errors import listing, spell

_ADJUSTMENTS = {
    "holm": "Holm", "bonferroni": "Bonferroni", "sidak": "Sidak", "bh": "Benjamini-Hochberg",
    "by": "Benjamini-Yekutieli", "tukey": "Tukey", "scheffe": "Scheffé", "mvt": "multivariate t",
}  # fmt: skip
_POINTWISE = ("none", "holm", "bh", "by")


def title(description: Description) -> str:
    outcome, wrt, contrasted = description.model.outcome, description.wrt, description.contrasted
    if description.quantity == "additive":
        return f"Additive interaction of {listing(axis.name for axis in contrasted)} on {outcome}"
    subject = f"{description.quantity}s of {outcome}"
    if wrt:
        subject = f"slopes of {outcome} in {wrt[0]}"
        subject = f"change in the {subject} per unit of {listing(wrt[1:])}" if wrt[1:] else subject
    if contrasted:
        word = "differences" if description.base is None else "ratios"
        subject = f"{' of '.join([word] * len(contrasted))} in {subject}, across {listing(a.name for a in contrasted)}"
    by = listing(axis.name for axis in description.axes if not axis.method and axis.name != "coefficient")
    return subject[0].upper() + subject[1:] + (f", by {by}" if by else "")


def footnotes(description: Description) -> list[str]:
    lines = [scale_note(description), *direction_notes(description)]
    if description.averaging:
        lines += averaging_notes(description.averaging)
    return [*lines, covariance_note(description.model), *_inference_notes(description), *description.notes]


def scale_note(description: Description) -> str:
    model, wrt = description.model, description.wrt
    per = f", per unit of {listing(wrt, last='and of')}" if wrt else ""
    if description.quantity == "additive":
        return f"Scale: excess relative risk of {model.outcome}, each level against the first."
    if description.base is not None:
        measured = (
            "odds"
            if model.link == "logit"
            else "geometric mean"
            if model.link == "identity"
            else model.scale_name("response")
        )
        ratio = "ratio of the " if "ratio" in description.scale_label("link") else ""
        power = "e" if description.base == math.e else spell(float(description.base))
        return f"Scale: {ratio}{measured} of {model.outcome}{per}, as {power} to the power of the log-scale estimate."
    if model.link == "identity":
        return f"Scale: {model.outcome} itself{per}; the link is the identity."
    scales = "; ".join(f"{scale} = {model.scale_name(scale)}" for scale in description.scales)
    return f"Scale: {scales} of {model.outcome}{per}."


def direction_notes(description: Description) -> list[str]:
    over = "minus" if description.base is None else "over"
    words = {
        "effect": f"each level {over} the mean of all",
        "polynomial": "trends rising with the order of the levels, taken as equally spaced",
        "planned": "as weighted",
    }
    contrasted = description.contrasted
    if not contrasted or description.quantity == "additive":
        return (
            [f"Direction: positive means rising with {description.wrt[-1]}."]
            if description.wrt and description.base is None
            else []
        )
    parts = []
    for axis in contrasted:
        simple = (
            f"each level {over} {spell(axis.pairs[0][1])}"
            if axis.method == "reference"
            else f"later level {over} earlier"
        )
        parts.append(f"{axis.name}, {words.get(axis.method or '', simple)}")
    note = f"Direction: {'; '.join(parts)}."
    if len(contrasted) == 2 and all(axis.pairs for axis in contrasted):
        first, second = contrasted
        label = second.levels[0] if description.base is None else second.ratios[0]
        later, earlier = map(spell, first.pairs[0])
        note += f" So the first row is ({label} at {first.name} = {later}) {over} ({label} at {first.name} = {earlier})."
    return [note]


def averaging_notes(averaging: Averaging) -> list[str]:
    parts = []
    if averaging.over_levels:
        parts.append(f"the levels of {listing(averaging.over_levels)} count equally")
    if averaging.kind != "balanced":
        rows = (
            "the rows of each group"
            if averaging.kind == "observed"
            else "all rows, with the table's variables set"
        )
        parts.append(
            f"over {rows}" + (f" ({listing(averaging.over_rows)} as observed)" if averaging.over_rows else "")
        )
    if averaging.at_means:
        parts.append(
            f"at the mean of {listing(f'{name} ({value:.4g})' for name, value in averaging.at_means.items())}"
        )
    for name, values in averaging.at.items():
        parts.append(
            f"{'averaged over' if len(values) > 1 else 'at'} {name} = {listing(map(spell, values), most=6)}"
        )
    notes = [f"Average: {averaging.kind}; {'; '.join(parts)}."] if parts else []
    if averaging.offset is not None:
        held = {0: "0, so results are per unit of exposure", "observed": "as observed"}.get(averaging.offset)
        notes.append(f"Offset: {held or spell(averaging.offset)}.")
    return notes


def covariance_note(model: Model) -> str:
    reference = (
        "t on each response's df"
        if model.df is None
        else "normal"
        if math.isinf(model.df)
        else f"t on {model.df:.6g} df"
    )
    return f"Covariance: {model.covariance}; reference distribution: {reference}."


def _inference_notes(description: Description) -> list[str]:
    model, adjust, hypothesis = description.model, description.adjust, description.hypothesis
    notes = []
    intervals = f"{100 * description.level:.4g}% intervals"
    if adjust in (None, "none"):
        notes.append(f"Adjustment: none; {intervals} are pointwise.")
    else:
        family = (
            f"within each {listing(description.groups)}" if description.groups else "over all estimable rows"
        )
        family = (
            "across responses, within each row's comparison"
            if model.is_many
            else family + " of one scale" * (len(description.scales) > 1)
        )
        kind = "pointwise" if adjust in _POINTWISE or model.is_many else "simultaneous"
        notes.append(f"Adjustment: {_ADJUSTMENTS[adjust or '']}, {family}; {intervals} are {kind}.")
    if hypothesis:
        null, threshold = (
            value if description.base is None else description.base**value
            for value in (hypothesis.null, hypothesis.threshold)
        )
        relation = {"two-sided": "differs from", "greater": "is above", "less": "is below"}[
            hypothesis.alternative
        ]
        margin = f" by more than {'' if description.base is None else 'a factor of '}{threshold:.6g}" * bool(
            hypothesis.threshold
        )
        notes.append(f"Test: whether the estimate {relation} {null:.6g}{margin}.")
    if (
        description.quantity == "mean"
        and not description.contrasted
        and "response" in description.scales
        and model.link != "identity"
    ):
        notes.append(f"Response-scale intervals and tests are made on the {model.link} scale.")
    return notes
