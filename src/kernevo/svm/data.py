"""The training data: the one form that labelled rows have from `prepare` on."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from kernevo.data.features import Features
from kernevo.data.series import SeriesRows
from kernevo.data.splits import Folds, Splitting, even_draw
from kernevo.kernels.evidence.batches import USUAL_LOG_NOISE
from kernevo.kernels.inputs import Learner
from kernevo.model.losses import SQUARED_ERROR, Deviance, Loss


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Encoded rows with their targets and weights, and the groups and times that their splits must honour.

    Attributes
    ----------
    features : Features
    y : array of shape (n_rows,)
        Class codes, or a standardised target.
    weight : array of shape (n_rows,)
    n_classes : int
        0 for regression.
    splitting : Splitting
    row_numbers : array of shape (n_rows,), optional
        Among the rows that the user gave, from 1. Merged rows have that of one of them.
    loss : Loss
        Of a numeric target.
    series : SeriesRows, optional
        Where the rows are many series, each of which is a block of the problem.
    """

    features: Features
    y: np.ndarray
    weight: np.ndarray
    n_classes: int
    splitting: Splitting = field(default_factory=Splitting)
    row_numbers: np.ndarray | None = None
    loss: Loss = SQUARED_ERROR
    series: SeriesRows | None = None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: np.ndarray) -> "TrainingData":
        return replace(
            self,
            features=self.features[rows],
            y=self.y[rows],
            weight=self.weight[rows],
            splitting=self.splitting[rows],
            row_numbers=None if self.row_numbers is None else self.row_numbers[rows],
            series=self.series and self.series[rows],
        )

    @property
    def strata(self) -> np.ndarray:
        """Each row's class, or 0 for regression. Under a deviance, the targets above the mean are a stratum.

        So a sample of mostly zeros keeps the few rows that have something to teach.
        """
        if isinstance(self.loss, Deviance):
            return (self.y > 0).astype(int)
        return self.y if self.n_classes else np.zeros(len(self), int)

    @property
    def shares(self) -> np.ndarray:
        """Each stratum's share of the weight."""
        return np.bincount(self.strata, self.weight, self.n_classes) / self.weight.sum()

    @property
    def balancing_weights(self) -> np.ndarray:
        """Class weights that make the classes equal, and leave the rarest as it is."""
        return self.shares.min() / self.shares

    @property
    def is_forecast(self) -> bool:
        """Whether numbers are predicted from earlier rows."""
        return self.splitting.runs_forward and not self.n_classes

    def at_true_rate(self, rows: np.ndarray) -> "TrainingData":
        """Some rows, weighted so that each class has the share that it has in the whole.

        The class that is best represented keeps its weights, so that a C which suits the part also suits the whole.
        """
        part = self[rows]
        factors = self.shares[part.strata] / part.shares[part.strata]
        return replace(part, weight=part.weight * factors / factors.min())

    def sample(self, most: int, rng: np.random.Generator) -> "TrainingData":
        """At most so many rows, drawn evenly from the strata and weighted back to their true rates."""
        return self.at_true_rate(even_draw(self.strata, most, rng))

    def for_evidence(self, rows: np.ndarray) -> "TrainingData":
        """Some rows that were drawn by strata. The evidence takes classes as they come, and numbers reweighted."""
        return self[rows] if self.n_classes else self.at_true_rate(rows)

    @property
    def unit_weight(self) -> float:
        """That of a row whose noise is the evidence's. A deviance knows its noise, which the evidence does not tune."""
        if isinstance(self.loss, Deviance):
            return self.loss.dispersion / math.exp(USUAL_LOG_NOISE)
        return float(np.median(self.weight))

    def as_gaussian(self) -> "TrainingData":
        """For whatever learns by least squares. A quantile is taken to depend on the columns that the mean does."""
        loss = self.loss
        if not isinstance(loss, Deviance) or np.exp(self.y).all():  # with no 0, the logs serve
            return replace(self, loss=SQUARED_ERROR)
        y, curvatures = loss.stand_in(self.y, np.zeros(len(self)), self.weight / loss.dispersion)
        return replace(self, y=y, weight=self.weight * curvatures, loss=SQUARED_ERROR)

    def folds(self, usual_count: int | None, rng: np.random.Generator) -> Folds:
        return self.splitting.folds(self.strata, usual_count, rng)

    def learner(self, shared: Learner | None = None) -> Learner:
        """What learns views and metrics from these rows."""
        targets = np.eye(self.n_classes)[self.y] if self.n_classes else self.as_gaussian().y[:, None]
        return Learner(self.features, targets, self.weight, shared)
