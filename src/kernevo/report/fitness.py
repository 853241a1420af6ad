"""The search's fitness as a reader knows it: under its plain name, and a loss without its minus sign."""

from dataclasses import dataclass

from kernevo.analysis.captions import shown_score
from kernevo.report.scores import FULL_TITLES, metric_of

_NEGATED = "neg_"


@dataclass(frozen=True)
class FitnessDisplay:
    """How to show a fitness. `scorer` is scikit-learn's name for it, or the name of the user's function."""

    scorer: str

    @property
    def is_loss(self) -> bool:
        return self.scorer.startswith(_NEGATED)

    @property
    def metric(self) -> str:
        return metric_of(self.scorer) or self.scorer

    @property
    def title(self) -> str:
        return FULL_TITLES.get(self.metric) or self.scorer.removeprefix(_NEGATED).replace("_", " ")

    @property
    def direction(self) -> str:
        return "lower is better" if self.is_loss else "higher is better"

    def shown(self, score: float) -> float:
        return shown_score(self.scorer, score)
