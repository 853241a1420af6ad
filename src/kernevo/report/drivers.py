"""The section of a model's page on the columns that drive its predictions, as a record for the template."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from markupsafe import Markup

from kernevo.analysis.explaining.importance import importances_of
from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead
from kernevo.report import effect_charts
from kernevo.report.axis_spans import widened
from kernevo.report.effect_charts import TargetAxis
from kernevo.report.effects import Effect, column_effect
from kernevo.report.labels import LONGEST_CLASS_LABEL, shortened, target_name
from kernevo.report.observed import Observed
from kernevo.report.ranking import charted_classes, largest
from kernevo.tables.labelled import Dataset

_MOST_BARS = 10
_MOST_EFFECTS = 6
_MOST_LEADERS = 3
_LEAST_SHARE = 0.0005  # less is printed as 0.0%
_LEAST_SHARE_OF_A_LEADER = 0.05
_LEAST_SHARE_OF_AN_EFFECT = 0.01
_GREATEST_LEAST_RATE = 0.5  # an axis of rates reaches twice the class's own, or this
_MARGIN = 0.06  # of an axis's span


@dataclass(frozen=True)
class Bar:
    """A column's share of the importance, and the ends of its 95% interval."""

    name: str
    share: float
    low: float
    high: float


@dataclass(frozen=True)
class DriversSection:
    """The columns that matter most. `effect_charts` are by column name, and may show what was `observed` too."""

    bars: Sequence[Bar]
    n_others: int
    effect_charts: Mapping[str, Markup]
    has_observed: bool = False
    has_levels: bool = False

    @property
    def leaders(self) -> list[Bar]:
        return [bar for bar in self.bars[:_MOST_LEADERS] if bar.share >= _LEAST_SHARE_OF_A_LEADER]

    @property
    def share_of_others(self) -> float:
        return max(0.0, 1 - sum(bar.share for bar in self.bars))

    @property
    def has_intervals(self) -> bool:
        return any(bar.low < bar.high for bar in self.bars)

    @property
    def longest(self) -> float:
        return max(max(bar.share, bar.high) for bar in self.bars)


def drivers_section(model: Model, rows: Dataset | None) -> DriversSection:
    """Ranks the columns. With rows, it charts the effects of the first, all on one scale."""
    importances = importances_of(model)
    shares = importances.shares
    places = [place for place in largest(shares, _MOST_BARS) if shares[place] >= min(_LEAST_SHARE, shares.max())]
    bars = [
        Bar(model.schema.names[place], shares[place], importances.low[place], importances.high[place])
        for place in places
    ]
    n_others = len(shares) - len(bars)
    if rows is None:
        return DriversSection(bars, n_others, {})
    charted = [place for place in places if shares[place] >= min(_LEAST_SHARE_OF_AN_EFFECT, shares.max())]
    # The time column is drawn as a trend and cycles, which a dozen points would miss.
    charted = [place for place in charted if model.schema.names[place] != model.origin.time_column]
    attempts = {place: column_effect(model, rows.table, place) for place in charted[:_MOST_EFFECTS]}
    effects = {place: effect for place, effect in attempts.items() if effect is not None}
    if not effects:
        return DriversSection(bars, n_others, {})
    if isinstance(model.head, ClassHead):
        columns, axis = _of_classes(model.head, effects, rows)
    else:
        columns, axis = _of_values(target_name(model.origin.target), effects, rows)
    charts = {column.effect.name: effect_charts.effect(column, axis) for column in columns}
    has_observed = any(np.isfinite(column.means).any() for column in columns)
    has_levels = any(effect.type == "category" for effect in effects.values())
    return DriversSection(bars, n_others, charts, has_observed, has_levels)


def _of_classes(head: ClassHead, effects: Mapping[int, Effect], rows: Dataset) -> tuple[list[Observed], TargetAxis]:
    """The positive class of two, or the classes that the columns move most. Each has one colour in all the charts."""
    movements = np.sum([np.ptp(effect.responses, axis=0) for effect in effects.values()], axis=0)
    codes = charted_classes(head, movements)
    effects = {place: replace(effect, responses=effect.responses[:, codes]) for place, effect in effects.items()}
    if head.n_classes == 2:
        columns = _observed(effects, rows, head.targets(rows.y) == head.positive)
        title = f"chance of “{shortened(head.classes[head.positive], LONGEST_CLASS_LABEL)}”"
    else:
        columns = [Observed.blank(effect) for effect in effects.values()]
        title = "chance of each class"
    usual_rate = max(effect.responses.mean() for effect in effects.values())
    top = max(_extent(columns)[1], min(2 * usual_rate, _GREATEST_LEAST_RATE))
    return columns, TargetAxis(title, _with_margins(0, top), list(head.classes[codes]))


def _of_values(target: str, effects: Mapping[int, Effect], rows: Dataset) -> tuple[list[Observed], TargetAxis]:
    targets = rows.y.astype(float)
    columns = _observed(effects, rows, targets)
    limits = widened(*_extent(columns), least_span=2 * float(targets.std()))
    return columns, TargetAxis(f"average {shortened(target)}", _with_margins(*limits), classes=[])


def _observed(effects: Mapping[int, Effect], rows: Dataset, targets: np.ndarray) -> list[Observed]:
    return [Observed.of(effect, rows.table, place, targets, rows.weight) for place, effect in effects.items()]


def _extent(columns: Sequence[Observed]) -> tuple[float, float]:
    values = np.concatenate([np.r_[column.effect.responses.ravel(), column.means] for column in columns])
    finite = values[np.isfinite(values)]
    if len(finite) == 0:
        return 0.0, 1.0
    return float(finite.min()), float(finite.max())


def _with_margins(low: float, high: float) -> tuple[float, float]:
    margin = _MARGIN * (high - low)
    return low - margin, high + margin
