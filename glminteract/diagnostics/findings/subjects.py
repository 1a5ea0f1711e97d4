"""What a column's name says about its values."""

import re
from collections.abc import Iterator

from glminteract.diagnostics.finding import Finding
from glminteract.formula.rows import Rows

_INDIVIDUALS = "donor|patient|pat|subject|subj|individual|indiv|ind|participant|person|animal|mouse|rat|id"
_BLOCKS = "block|blk|rep|replicate|replication|pair|plot|wholeplot|assessor|judge|rater|panelist|panellist"
_VISITS = "visit|time|timepoint|week|month|wave|period|occasion|session"
_CALENDAR = "year|yr|quarter|day|date"


def is_named(column: str, words: str) -> bool:
    """Match ``Donor`` and ``donor_id`` to the word donor, but not ``donor_age``."""
    letters = "".join(filter(str.isalpha, column.lower()))
    return bool(re.fullmatch(f"({words})s?(id|name|no|num|number|code)?", letters))


def names_individuals(column: str) -> bool:
    """Tell whether a column's name says that its levels are people or animals."""
    return is_named(column, _INDIVIDUALS)


def names_replicates(column: str) -> bool:
    """Tell whether a column's name says that its levels are individuals or blocks, which repeat the experiment."""
    return names_individuals(column) or is_named(column, _BLOCKS)


def names_visits(column: str) -> bool:
    """Tell whether a column's name says that its values are the visits of repeated measures."""
    return is_named(column, _VISITS)


def names_times(column: str) -> bool:
    """Tell whether a column's name says that its values are visits, or periods of the calendar."""
    return names_visits(column) or is_named(column, _CALENDAR)


def numbered_subjects(rows: Rows) -> Iterator[Finding]:
    """Find labels of subjects that got a slope because they are numbers. A plural is more likely a count."""
    for name, variable in rows.design.variables.items():
        if not names_individuals(name) or name.lower().endswith("s") or not len(rows):
            continue
        is_plain = any(operand.expression.is_column and name in operand.names for operand in rows.design.operands)
        if is_plain and rows.is_continuous(variable) and all(end % 1 == 0 for end in rows.summary(variable).bounds):
            cause = f"{name} is a number, so it has one slope"
            effect = "If it labels subjects, that does not allow for them."
            yield Finding("numeric_codes", [({}, cause)], effect, f"If so, write factor({name}).", "advice")
