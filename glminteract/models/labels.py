"""The words for a model's scales, which tables, sentences and plots are written in."""

import math
import re
from dataclasses import dataclass

from glminteract.fitting.families import Family

_COUNTED = re.compile(r"cbind\(\s*([\w.]+)\s*,.*\)")


@dataclass(frozen=True)
class Labels:
    response: str  # as the formula has it
    kind: str  # completes "A model of y with ..."
    link: str = "identity"  # the link scale in a word
    link_scale: str = "mean"  # what is measured on it, such as "log-odds"
    mean: str = "mean"  # what is measured on the response scale, such as "probability"
    event: str | None = None  # the level whose probability is modelled
    exponential: str | None = None  # what exp() gives, such as "odds" or "hazard"; None if it means nothing
    base: float | None = None  # of the link scale's logarithm
    original: str | None = None  # a transformed response in its own units: y, for log(y)
    unlogged: str | None = None  # what a logged response is the logarithm of: 1 + y, for log1p(y)
    is_falling: bool = False  # whether the mean falls as the link scale rises
    link_outcome: str | None = None  # what the link scale is of, if not the response: "a higher grade"
    against: str | None = None  # the outcome that the link scale compares the others with
    meaning: str | None = None  # a sentence on how to read the link scale
    is_survival: bool = False  # whether the response is a time, and the sample marks its events
    rate: str | None = None  # what exp() gives for a set amount of exposure, under a log link
    exposure: str = "exposure"  # what a rate is per unit of: the column's name, if that is known

    @classmethod
    def of_family(cls, response: str, family: Family, event: str | None = None) -> "Labels":
        link = family.link.name
        mean = "probability" if family.kind == "binomial" else "mean"
        link_scale = {"identity": mean, "logit": "log-odds", "log": f"log {mean}"}.get(link, f"{link} of the {mean}")
        exponential = {"logit": "odds", "log": mean, "cloglog": "cumulative hazard"}.get(link)
        return cls(
            response,
            kind=f"the {family.name} family and the {link} link",
            link=link,
            link_scale=link_scale,
            mean=mean,
            event=event,
            exponential=exponential,
            base=math.e if exponential else None,
            is_falling=family.link.direction < 0,
            rate="rate" if link == "log" and family.kind != "binomial" else None,
        )

    @classmethod
    def of_log_odds(cls, response: str, kind: str, against: str | None = None) -> "Labels":
        """Return the words of a model that is no GLM, and whose link scale is log-odds."""
        return cls(response, kind, "logit", "log-odds", "probability", exponential="odds", base=math.e, against=against)

    @property
    def is_probability(self) -> bool:
        return self.mean == "probability"

    @property
    def has_one_scale(self) -> bool:
        """Whether the link and response scales are the same."""
        return self.link == "identity" and self.original is None

    def scale_name(self, scale: str) -> str:
        """Name what is measured on the link or the response scale, as in "log-odds" or "probability"."""
        return self.link_scale if scale == "link" else self.mean

    @property
    def outcome(self) -> str:
        """What the mean is of; for successes and failures, the successes."""
        counted = _COUNTED.fullmatch(self.response)
        name = self.response or "the response"
        if counted:
            name = counted[1]
        if self.event is None:
            return name
        return f"{name} = {self.event}"
