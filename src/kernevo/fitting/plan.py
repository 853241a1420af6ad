"""plan: the rows, folds and shares of time of every later step, decided once from the table and the budget.

There are four plans. A small table is searched whole. A larger one is searched on a sample, and the best few are then
confirmed on more rows. On a large one, the strategy also makes kernels from most of the rows, which compete with
those finalists. Of many series, a few are searched whole, and the winner is fitted on all with no blend.
"""

from dataclasses import dataclass

import numpy as np

from kernevo.data.series import some_series
from kernevo.data.splits import Folds, even_draw, even_order
from kernevo.fitting.configuration import Configuration, Context
from kernevo.fitting.pacing import rows_to_search
from kernevo.model.losses import Deviance
from kernevo.search.blending import LEAST_GAIN
from kernevo.search.rules import Rules
from kernevo.svm.data import TrainingData

#: A second stage is worth its time only on at least this many times the search's rows.
WORTH_A_SECOND_STAGE = 1.5
#: A table with more rows is large: one split of it validates as well as the folds of a small one.
LARGE_ROWS = 6_000
#: The most rows of a confirmation, whose Gram matrix a thread can cache. One split trains on four fifths of its own.
CONFIRMING_ROWS = 12_000
#: If the confirmation does not lower the search's loss by this share, the table has little fine structure.
CLEAR_GAIN_FROM_ROWS = 0.05
_PARTS_OF_A_LARGE_TABLE = 5
_CONFIRMING_FOLDS = 3  # on so many rows, more would cost time and add little
_FEWEST_OF_A_CLASS = 3  # undersampling keeps at least two rows of a class to train and one to validate
_FEW_ABOVE_THE_MEAN = 0.2  # a target is mostly low if less than this share of the rows lie above its mean
_ROWS_FOR_EACH_ABOVE_THE_MEAN = 3  # in the confirmation of a mostly low target, where more zeros would tell little
_POOL_ROWS = 64_000
_POOL_CELLS = 2**24

_FINALISTS = 6
_FINALISTS_OF_A_LARGE_TABLE = 3  # for classes. Finalists seldom win a large regression, which keeps one to fall back on
_LARGEST_BLEND_ON_MANY_ROWS = 3  # each member costs a whole fit, and its share of every prediction
_LARGEST_BLEND_OF_NUMBERS = 2  # on a large table, where every row is a support vector
_MOST_ROWS_TO_BLEND_NUMBERS = 23_000  # on more, a second member would take as long as all the rest of the fit
# The share of the loss that a member of the blend must gain on a large table.
_LEAST_GAIN_OF_CLASSES = 0.005
_LEAST_GAIN_OF_NUMBERS = 0.02  # which is 1% of the RMSE

# Each step's share of the time that is left when it starts, in the order of the steps. The final fit has the rest.
EMBEDDING_SHARE = 0.6
PREPARING_SHARE = 0.4
DERIVING_SHARE = 0.25
PILOT_SHARE = 0.2
# The next six are the search's. The more rows it does not see, the more time the later steps need.
_SHARE_ON_ALL_ROWS = 0.85
_SHARE_BEFORE_NAMING = 0.7
_MOST_SHARE_ON_A_SAMPLE = 0.7
_LEAST_SHARE_ON_A_SAMPLE = 0.25
_SHARE_ON_A_LARGE_TABLE = 0.12
_SHARE_ON_MANY_SERIES = 0.75
FINALISTS_SHARE = 0.2
POOL_SHARE = 0.3
CONFIRMING_SHARE = 0.4
NAMING_SHARE = 0.55
SELECTING_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class Confirmation:
    """The most that the second stage may do: it uses fewer rows if the search's candidates were slow.

    Attributes
    ----------
    rows : array
        They are ordered so that any beginning is a stratified sample, since time may be short.
    folds : Folds
        The folds of the whole table.
    extended_folds : Folds or None
        The search's folds, extended to the whole table. Finalists with counterparts need them, since a counterpart is
        honest only in the fold that it was made for. A single split cannot be extended.
    n_finalists : int
    pool : array or None
        On a large table, the rows that the strategy makes kernels from. None of them validates.
    """

    rows: np.ndarray
    folds: Folds
    extended_folds: Folds | None
    n_finalists: int
    pool: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Plan:
    """What a fit will do.

    Attributes
    ----------
    rows : array
        The rows that the search sees.
    folds : Folds
        The folds of those rows.
    search_share : float
        The search's share of the time that is left.
    most_members : int
        The most kernels in the blend.
    least_gain : float
        The share of the loss that each further member must gain.
    confirmation : Confirmation or None
    """

    rows: np.ndarray
    folds: Folds
    search_share: float
    most_members: int
    least_gain: float = LEAST_GAIN
    confirmation: Confirmation | None = None

    @property
    def has_pool(self) -> bool:
        return self.confirmation is not None and self.confirmation.pool is not None


def plan_for(data: TrainingData, configuration: Configuration, context: Context) -> Plan:
    rules = configuration.rules
    if data.series:
        rows = some_series(data.series.codes, context.rng("sample"))
        return Plan(rows, data[rows].folds(rules.folds, context.rng("folds")), _SHARE_ON_MANY_SERIES, most_members=1)
    usual_rows = method_sample(data, rules, context)
    rows = _in_time(usual_rows, data, configuration, context)
    sample = data[rows]
    most_members = configuration.ensemble_size
    if len(rows) == len(data) or rules.sampling.undersamples:
        share = _SHARE_BEFORE_NAMING if configuration.names_terms else _SHARE_ON_ALL_ROWS
        return Plan(rows, sample.folds(rules.folds, context.rng("folds")), share, most_members)

    order = even_order(data.strata, context.rng("confirmation"))
    splitting = data.splitting.without_count()
    rng = context.rng("confirming folds")
    is_hurried = len(rows) < len(usual_rows)
    is_large = len(data) > LARGE_ROWS and not _is_mostly_low(data)
    if is_large and not is_hurried and configuration.strategy.suits_whole_table(data):
        split = splitting.folds(data.strata, _PARTS_OF_A_LARGE_TABLE, rng)[-1:]  # in time order, the latest
        n_rows = CONFIRMING_ROWS * _PARTS_OF_A_LARGE_TABLE // (_PARTS_OF_A_LARGE_TABLE - 1)
        n_finalists = _FINALISTS_OF_A_LARGE_TABLE if data.n_classes else 1
        return Plan(
            rows=rows,
            folds=sample.folds(_CONFIRMING_FOLDS if data.n_classes else None, context.rng("folds")),
            search_share=_SHARE_ON_A_LARGE_TABLE,
            most_members=min(most_members, _largest_blend_of_a_large_table(data)),
            least_gain=_LEAST_GAIN_OF_CLASSES if data.n_classes else _LEAST_GAIN_OF_NUMBERS,
            confirmation=Confirmation(order[:n_rows], split, None, n_finalists, _pool(data, split, context)),
        )

    folds = sample.folds(rules.folds, context.rng("folds"))
    extended_folds = data.splitting.extended(folds, rows, data.strata, rng) if rules.folds else None
    confirming_folds = splitting.folds(data.strata, _CONFIRMING_FOLDS, rng)
    n_rows, n_finalists = CONFIRMING_ROWS, _FINALISTS
    if len(data) > LARGE_ROWS and _is_mostly_low(data):
        n_rows = int(np.clip(_ROWS_FOR_EACH_ABOVE_THE_MEAN * data.strata.sum(), LARGE_ROWS, CONFIRMING_ROWS))
        n_finalists = _FINALISTS_OF_A_LARGE_TABLE
    return Plan(
        rows=rows,
        folds=folds,
        search_share=max(_LEAST_SHARE_ON_A_SAMPLE, _MOST_SHARE_ON_A_SAMPLE * (len(rows) / len(data)) ** 0.5),
        most_members=most_members if len(data) <= CONFIRMING_ROWS else min(most_members, _LARGEST_BLEND_ON_MANY_ROWS),
        confirmation=Confirmation(order[:n_rows], confirming_folds, extended_folds, n_finalists),
    )


def _largest_blend_of_a_large_table(data: TrainingData) -> int:
    if data.n_classes:
        return _LARGEST_BLEND_ON_MANY_ROWS
    return _LARGEST_BLEND_OF_NUMBERS if len(data) <= _MOST_ROWS_TO_BLEND_NUMBERS else 1


def _is_mostly_low(data: TrainingData) -> bool:
    """Whether few targets lie above the mean, as with claims.

    One split or a few neighbourhoods would then hold too few of those.
    """
    return isinstance(data.loss, Deviance) and bool(data.strata.mean() < _FEW_ABOVE_THE_MEAN)


def method_sample(data: TrainingData, rules: Rules, context: Context) -> np.ndarray:
    """The rows that the method takes when time is no object."""
    most = rules.rows
    if not rules.sampling.undersamples:
        if len(data) <= WORTH_A_SECOND_STAGE * most:
            most = len(data)
    elif data.n_classes:
        rarest = max(np.bincount(data.y).min(), _FEWEST_OF_A_CLASS)
        most = min(most // data.n_classes, rarest) * data.n_classes
    if most >= len(data):
        return np.arange(len(data))
    return even_draw(data.strata, most, context.rng("sample"))


def _in_time(rows: np.ndarray, data: TrainingData, configuration: Configuration, context: Context) -> np.ndarray:
    """As many of these rows as there is time for. A search that resumes keeps the number that it had."""
    checkpoint = context.checkpoint
    most = None
    if checkpoint and checkpoint.is_resumed:
        most = checkpoint.rows
    elif configuration.time_limit:
        pairwise = configuration.scoring.uncalibrated.pairwise
        most = rows_to_search(data[rows], configuration.time_limit, configuration.rules.folds, pairwise)
    if most is None or most >= len(rows):
        return rows
    if checkpoint:
        checkpoint.rows = most
    return rows[even_draw(data.strata[rows], most, context.rng("hurried sample"))]


def _pool(data: TrainingData, split: Folds, context: Context) -> np.ndarray:
    train = np.flatnonzero(split.train[0])
    most = min(_POOL_ROWS, max(_POOL_CELLS // data.features.width, LARGE_ROWS))
    return train[even_draw(data.strata[train], most, context.rng("pool"))]
