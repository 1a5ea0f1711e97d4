"""What it takes for one of many responses to be called up or down."""

from glminteract.effects.description import Description
from glminteract.output.text import footnotes


def call_rule(description: Description, alpha: float) -> str:
    """State the bound on the p-values, their adjustment, and the hypothesis if it is not the usual one."""
    rule = f"p < {alpha:.3g}"
    if description.adjust in footnotes.ADJUSTMENTS:
        rule += f" after {footnotes.ADJUSTMENTS[description.adjust]} adjustment"
    if description.hypothesis is not None:
        rule += f", in a test of whether the estimate {footnotes.claim(description)}"
    return rule
