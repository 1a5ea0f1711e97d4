"""The colours and the names that a user gives a plot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from glminteract.effects.description import Averaging, Axis, Description
from glminteract.errors import GlmInteractError, spell, unknown
from glminteract.output.text import phrases

# Okabe and Ito's palette, without its yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")


@dataclass(frozen=True)
class Look:
    colors: Any = None  # one, a list, or a dict by level
    labels: Mapping[Any, Any] | None = None  # by variable, by level, or by (variable, level)

    def __post_init__(self) -> None:
        if not isinstance(self.labels, Mapping | None):
            raise GlmInteractError(f'labels must be a dict, such as {{"age": "Age (years)"}}, not {self.labels!r}.')

    def name(self, name: str) -> str:
        return str((self.labels or {}).get(name, name))

    def _names(self, names: Sequence[str]) -> list[str]:
        return [self.name(name) for name in names]

    def level(self, name: str, level: Any) -> Any:
        labels = self.labels or {}
        return labels.get((name, level), labels.get(level, level))

    def _relabel(self, axis: Axis) -> Axis:
        if not axis.method:
            if axis.is_numeric and axis.meanings:
                return replace(axis, name=self.name(axis.name))
            return replace(axis, name=self.name(axis.name), levels=[self.level(axis.name, v) for v in axis.levels])
        renamed = replace(axis, name=self.name(axis.name), sources=[self._relabel(each) for each in axis.sources])
        if not axis.pairs:
            return replace(
                renamed,
                levels=[self.level(axis.name, level) for level in axis.levels],
                ratios=[self.level(axis.name, level) for level in axis.ratios],
            )
        pairs = [(self._side(axis, later), self._side(axis, earlier)) for later, earlier in axis.pairs]
        if pairs == list(axis.pairs):
            return renamed
        spelled = [(phrases.level(later), phrases.level(earlier)) for later, earlier in pairs]
        levels, ratios = [" - ".join(pair) for pair in spelled], [" / ".join(pair) for pair in spelled]
        return replace(renamed, pairs=pairs, levels=levels, ratios=ratios)

    def _side(self, axis: Axis, side: Any) -> Any:
        if len(axis.sources) == 1:
            return self.level(axis.sources[0].name, side)
        return tuple(self.level(source.name, level) for source, level in zip(axis.sources, side, strict=True))

    def _relabel_average(self, averaging: Averaging) -> Averaging:
        return replace(
            averaging,
            over_levels=self._names(averaging.over_levels),
            over_rows=self._names(averaging.over_rows),
            at_means={self.name(name): mean for name, mean in averaging.at_means.items()},
            at={self.name(name): [self.level(name, each) for each in own] for name, own in averaging.at.items()},
            setting=self._names(averaging.setting),
            picking=self._names(averaging.picking),
            following={self.name(coarse): self.name(fine) for coarse, fine in averaging.following.items()},
        )

    def relabel(self, description: Description) -> Description:
        """Put the user's names in place of those of the data."""
        if not self.labels:
            return description
        model = description.model
        for key in (model.response, model.outcome):
            if key in self.labels:
                model = replace(model, response=self.name(key), event=None)
        if model.original:
            model = replace(model, original=self.name(model.original))
        if model.unlogged:
            model = replace(model, unlogged=self.name(model.unlogged))
        return replace(
            description,
            model=model,
            axes=[self._relabel(axis) for axis in description.axes],
            groups=self._names(description.groups),
            wrt=self._names(description.wrt),
            averaging=description.averaging and self._relabel_average(description.averaging),
            in_days=self._names(description.in_days),
            bent=self._names(description.bent),
            cancelled=description.cancelled and self._names(description.cancelled),
            adjusted_for=self._names(description.adjusted_for),
            baseline={self.name(name): self.level(name, level) for name, level in description.baseline.items()},
            origin=description.origin and self.relabel(description.origin),
        )

    def palette(self, levels: Sequence[Any] = (None,), defaults: Sequence[Any] = COLOURS) -> list[Any]:
        """Return a colour for each level that shares a panel."""
        from matplotlib.colors import is_color_like

        chosen: list[Any] = list(defaults[: len(levels)])
        if isinstance(self.colors, Mapping):
            places = {spell(level): place for place, level in enumerate(levels) if level is not None}
            for level, colour in self.colors.items():
                if spell(level) not in places:
                    raise unknown("level in colors", level, places)
                chosen[places[spell(level)]] = colour
        elif is_color_like(self.colors):
            chosen = [self.colors] * len(levels)
        elif isinstance(self.colors, Sequence) and not isinstance(self.colors, str):
            if len(self.colors) < len(levels):
                raise GlmInteractError(f"This plot needs {len(levels)} colours, and colors has {len(self.colors)}.")
            chosen = list(self.colors[: len(levels)])
        elif self.colors is not None:
            chosen = [self.colors]
        for colour in chosen:
            if not is_color_like(colour):
                raise GlmInteractError(
                    f'{colour!r} is not a colour. Give names such as "navy", or codes like "#0072B2".'
                )
        return chosen
