"""Sizes past which a request is refused at once, rather than left to exhaust time or memory."""

from glminteract.errors import GlmInteractError

LIMITS = {
    "terms": 100_000,
    "columns": 10_000,
    "partitioned columns": 2_000,
    "cells": 10_000_000,
    "grid points": 100_000_000,
    "row evaluations": 2_000_000_000,
    "estimates": 1_000_000,
    "transformed rows": 5_000,
    "matrix entries": 500_000_000,
}
_COUNTABLE = 1e15  # a float64 does not keep all the digits of a larger size


def check_limit(what: str, size: float, subject: str, remedy: str) -> None:
    """Refuse a `subject` that needs more of `what` than its limit."""
    if size > LIMITS[what]:
        shown = f"{size:,.0f}" if size < _COUNTABLE else "over 10^15"
        raise GlmInteractError(f"{subject} needs {shown} {what}; the limit is {LIMITS[what]:,}. {remedy}")
