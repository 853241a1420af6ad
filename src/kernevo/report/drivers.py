"""The section of a model's page on the columns that drive its predictions, as a record for the template."""

from collections.abc import Sequence
from dataclasses import dataclass

from kernevo.analysis.explaining.importance import importances_of
from kernevo.model.fitted import Model
from kernevo.report.ranking import largest

_MOST_BARS = 10
_MOST_LEADERS = 3
_LEAST_SHARE = 0.0005  # less is printed as 0.0%
_LEAST_SHARE_OF_A_LEADER = 0.05


@dataclass(frozen=True)
class Bar:
    """A column's share of the importance, and the ends of its 95% interval."""

    name: str
    share: float
    low: float
    high: float


@dataclass(frozen=True)
class DriversSection:
    """The columns that matter most."""

    bars: Sequence[Bar]
    n_others: int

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


def drivers_section(model: Model) -> DriversSection:
    importances = importances_of(model)
    shares = importances.shares
    places = [place for place in largest(shares, _MOST_BARS) if shares[place] >= min(_LEAST_SHARE, shares.max())]
    bars = [
        Bar(model.schema.names[place], shares[place], importances.low[place], importances.high[place])
        for place in places
    ]
    return DriversSection(bars, len(shares) - len(bars))
