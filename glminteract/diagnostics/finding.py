"""One thing that the audit found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

OTHERS_STAND = "All other estimates stand."
_MOST_CAUSES = 5  # in a message

Causes = Sequence[tuple[Mapping[str, Any], str]]


@dataclass(frozen=True)
class Finding:
    """A fault of the design, a note on what it leaves out by intent, or advice.

    Attributes
    ----------
    kind : str
        ``missing_cell``, ``constant_in_level``, ``nested``, ``absorbed``, ``confounded``, ``collinear``,
        ``separation``, ``singleton`` or ``no_residual_df``; or, as advice, ``sparse_cell``, ``numeric_codes``,
        ``missing_margin``, ``computed_column`` or ``overdispersion``.
    causes : list of (dict, str)
        Every cell concerned (empty if it is the whole model), each with its cause in words.
    effect : str
        What is lost, and what still stands.
    remedy : str
        What to do about it.
    severity : {"fault", "note", "advice"}
        Only a fault makes the audit not ``ok``, and a fit warn.
    terms : list of str
        The terms that lose df by it, if it is a lack of rank.

    Examples
    --------
    >>> finding = gi.audit("mpg ~ factor(cyl) * factor(gear)", mtcars).findings[0]
    >>> finding.kind, finding.causes
    ('missing_cell', [({'cyl': 8, 'gear': 4}, 'no rows with cyl = 8 and gear = 4')])
    """

    kind: str
    causes: Causes = field(repr=False)
    effect: str = field(repr=False)
    remedy: str = field(repr=False)
    severity: Literal["fault", "note", "advice"] = field(default="fault", repr=False)
    terms: list[str] = field(default_factory=list, repr=False)

    @property
    def message(self) -> str:
        """The first few causes, then what is lost and what still stands."""
        return f"{summarize([text for _, text in self.causes], _MOST_CAUSES)}. {self.effect}"

    @property
    def is_advice(self) -> bool:
        """Whether the audit stays ``ok`` in spite of it, as it does for a note too."""
        return self.severity != "fault"

    def __repr__(self) -> str:
        return f"Finding({self.kind}: {self.message} {self.remedy})"


def summarize(causes: list[str], most: int) -> str:
    """Join the first few causes, and count the others."""
    shown = causes[:most]
    if len(causes) > most:
        shown.append(f"and {len(causes) - most:,} more")
    return "; ".join(shown)
