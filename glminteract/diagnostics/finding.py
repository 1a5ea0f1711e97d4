"""One thing that the audit found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

ADVICE = ("sparse_cell", "numeric_codes", "missing_margin", "overdispersion")


@dataclass(frozen=True)
class Finding:
    """A fault of the design, or advice about it.

    Attributes
    ----------
    kind : str
        ``missing_cell``, ``constant_in_level``, ``nested``, ``confounded``, ``collinear``, ``separation`` or
        ``no_residual_df``; or, as advice, ``sparse_cell``, ``numeric_codes``, ``missing_margin`` or
        ``overdispersion``.
    causes : list of (dict, str)
        Every cell concerned (empty if it is the whole model), each with its cause in words.
    effect : str
        What is lost, and what still stands.
    remedy : str
        What to do about it.

    Examples
    --------
    >>> finding = gi.audit("mpg ~ factor(cyl) * factor(gear)", mtcars).findings[0]
    >>> finding.kind, finding.causes
    ('missing_cell', [({'cyl': 8, 'gear': 4}, 'no rows with cyl = 8 and gear = 4')])
    """

    kind: str
    causes: Sequence[tuple[Mapping[str, Any], str]] = field(repr=False)
    effect: str = field(repr=False)
    remedy: str = field(repr=False)

    @property
    def message(self) -> str:
        """The first few causes, then what is lost and what still stands."""
        return f"{summarize([text for _, text in self.causes], 5)}. {self.effect}"

    @property
    def is_advice(self) -> bool:
        """Whether the audit stays ``ok`` in spite of it."""
        return self.kind in ADVICE

    def __repr__(self) -> str:
        return f"Finding({self.kind}: {self.message} {self.remedy})"


def summarize(causes: list[str], most: int) -> str:
    rest = [f"and {len(causes) - most:,} more"] if len(causes) > most else []
    return "; ".join(causes[:most] + rest)
