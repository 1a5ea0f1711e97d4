"""Dates and durations, which a model counts in days.

A date is the number of days since the start of 1970 in UTC, as in R, so a slope is per day whatever unit the data are
stored in. A period stands at its start. A time of day is the duration since midnight.
"""

import datetime
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError

SECONDS_A_DAY = 86_400
_MICROSECONDS = SECONDS_A_DAY * 1_000_000  # a float64 count of days resolves one microsecond, from 1790 to 2149.
_INSTANTS = (datetime.date, np.datetime64, pd.Period)
_DURATIONS = (datetime.timedelta, np.timedelta64, datetime.time)
_ISO_DATE = re.compile(r"\d{4}-\d\d|\d{4}([-/])\d\d\1\d\d([ T]\d\d.*)?")


@dataclass(frozen=True)
class Clock:
    """What a number of days stands for: a date, in a time zone or in none, or else a duration."""

    is_duration: bool = False
    zone: datetime.tzinfo | None = None

    def days(self, values: pd.Series, what: str) -> Array:
        """Count the days of dates, or of text that spells them; NaN where one is missing."""
        if values.dtype.kind in "Mm" and isinstance(values.dtype, np.dtype | pd.DatetimeTZDtype):
            return self._count(values, what)
        if self.is_duration and values.dtype.kind in "iuf":
            return values.to_numpy(float, na_value=np.nan, copy=True)
        codes, distinct = pd.factorize(values)
        days = [self.day(value, what) for value in distinct]
        return np.array([*days, np.nan])[codes]

    def _count(self, values: pd.Series, what: str) -> Array:
        if (values.dtype.kind == "m") != self.is_duration:
            raise self._refusal(values.iloc[0], what)
        if not self.is_duration and values.dt.tz is None and self.zone is not None:
            return self.days(values.astype(object), what)
        if not self.is_duration and values.dt.tz is not None:
            if self.zone is None:
                raise self._refusal(values.iloc[0], what)
            values = values.dt.tz_convert(None)
        stamps = values.to_numpy().astype("m8[us]" if self.is_duration else "M8[us]")
        return np.where(np.isnat(stamps), np.nan, stamps.view(np.int64) / _MICROSECONDS)

    def day(self, value: Any, what: str) -> float:
        """Count the days of one value. A date without a time zone is read in the clock's."""
        if isinstance(value, str) and not value.strip():
            return np.nan
        try:
            if self.is_duration:
                return _duration(value)
            instant = _instant(value)
            if instant.tz is None:
                instant = instant.tz_localize(self.zone)
            elif self.zone is None:
                raise ValueError("it has a time zone")
            return float(instant.as_unit("us").asm8.view(np.int64) / _MICROSECONDS)
        except Exception:  # pandas and the libraries of time zones each have errors of their own
            raise self._refusal(value, what) from None

    def _refusal(self, value: Any, what: str) -> GlmInteractError:
        if self.is_duration:
            wanted = 'durations, such as pd.Timedelta(hours=36), "36 hours" or a number of days'
        elif self.zone is None:
            wanted = 'dates without a time zone, such as "2024-03-31" or pd.Timestamp("2024-03-31 14:30")'
        else:
            wanted = f'dates in {self.zone}, such as "2024-03-31", or "2024-03-31 14:30+02:00" where clocks change'
        return GlmInteractError(f"{what} takes {wanted}, not {value!r}.")

    def dates(self, days: Array) -> pd.Series:
        """Turn numbers of days back into dates or durations."""
        known = np.isfinite(days)
        counts = np.round(np.where(known, days, 0) * _MICROSECONDS).astype(np.int64)
        stamps = counts.view("m8[us]" if self.is_duration else "M8[us]")
        stamps[~known] = "NaT"
        dates = pd.Series(stamps, copy=False)
        if self.zone is None:
            return dates
        return dates.dt.tz_localize("UTC").dt.tz_convert(self.zone)

    def shown(self, days: Array) -> list[Any]:
        """List numbers of days as dates or durations, to the second unless that would make two of them one."""
        dates = self.dates(days)
        rounded = self.dates(np.round(days * SECONDS_A_DAY) / SECONDS_A_DAY)
        return (rounded if rounded.nunique() == dates.nunique() else dates).tolist()


def _instant(value: Any) -> pd.Timestamp:
    if isinstance(value, pd.Period):
        return value.start_time
    if is_date_text(value):
        return pd.Timestamp(str(value).strip())
    if not isinstance(value, _INSTANTS):
        raise ValueError("a number may be a year or a count of days, and 01/02/2024 is either of two dates")
    return pd.Timestamp(value)


def _duration(value: Any) -> float:
    if isinstance(value, str) and re.fullmatch(r"\d\d?:\d\d", value):
        value += ":00"
    if isinstance(value, datetime.time):
        value = value.replace(tzinfo=None).isoformat()
    if not isinstance(value, _DURATIONS) and not (isinstance(value, str) and re.search("[a-zA-Z:]", value)):
        return float(value)
    return float(pd.Timedelta(value).as_unit("us").asm8.view(np.int64) / _MICROSECONDS)


def is_date_text(value: Any) -> bool:
    """Tell a date that is spelled year first, which can be read in one way only."""
    return isinstance(value, str) and _ISO_DATE.fullmatch(value.strip()) is not None


def clock_of(values: Any) -> Clock | None:
    """Return the clock of a Series of dates or durations, or of one such value; None for anything else."""
    if not isinstance(values, pd.Series):
        if isinstance(values, _DURATIONS):
            return Clock(is_duration=True)
        if isinstance(values, datetime.datetime):
            return Clock(zone=values.tzinfo)
        return Clock() if isinstance(values, _INSTANTS) else None
    if isinstance(values.dtype, pd.PeriodDtype):
        return Clock()
    if values.dtype.kind == "M":
        return Clock(zone=values.dt.tz)
    if values.dtype.kind == "m":
        return Clock(is_duration=True)
    if values.dtype != object:
        return None
    present = (value for value in values.to_numpy() if not _is_gap(value))
    return clock_of(next(present, None))


def _is_gap(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else pd.isna(value) is True


def in_days(values: Any) -> Any:
    """Turn dates or durations into numbers of days, and leave anything else as it is."""
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "Mm":
        values = pd.Series(values, copy=False)
    clock = clock_of(values)
    if clock is None:
        return values
    if isinstance(values, pd.Series):
        return pd.Series(clock.days(values, str(values.name or "The column")), values.index, copy=False)
    return clock.day(values, "A date")
