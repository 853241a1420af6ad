"""The evidence's step on a large table, at a cost that does not grow with its rows.

One island breeds a short kernel on random rows. A probe of many more rows finds narrow terms that it lacks. A broad
kernel with those is tuned on neighbourhoods, and so is the short one, unless a regression does better without it.
They need no counterparts: the table has rows enough to keep some apart, on which they are scored.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from kernevo.data.splits import even_order
from kernevo.kernels.atoms import Laplace, Match, Matern
from kernevo.kernels.derived import Derived
from kernevo.kernels.evidence.column_views import NUMBER_VIEWS, ColumnViews
from kernevo.kernels.evidence.evidence import Evidence
from kernevo.kernels.evidence.tuner import climbed, tuned
from kernevo.kernels.products import Product, products_of, sum_of
from kernevo.runtime.machine import ParallelMap
from kernevo.runtime.stopping import Stop
from kernevo.search.candidates import Proposal
from kernevo.search.evolution.forms import form_of_term
from kernevo.search.evolution.island import CHILD_STEPS, Island, KernelWithNoise, proposal_of
from kernevo.search.evolution.neighbourhoods import Neighbourhoods
from kernevo.search.evolution.probing import fine_terms
from kernevo.search.evolution.pruning import pruned
from kernevo.search.evolution.sample import MOST_ROWS, Sample, fitted_values
from kernevo.search.evolution.steps import Step, breed, start
from kernevo.search.setting import Setting

_ISLAND_BATCH_ROWS = 375  # the island's batches are small, because it need not see fine structure
#: Batches and Newton's steps in each round of tuning. Each round draws new neighbourhoods, by the kernel so far.
_ROUNDS_OF_THE_CHAMPION = ((10, 4),)
_ROUNDS_OF_NUMBERS = ((5, 5), (8, 3), (24, 4))
_ROUNDS_OF_CLASSES = ((6, 4), (15, 5))
_LONG_ROUNDS_OF_CLASSES = ((6, 5), (20, 7))
_ROWS_WORTH_LONG_ROUNDS = 25_000  # beside a fit on so many, their time is small
_SHARE_OF_C_FOR_CLASSES = 0.5  # the SVM weighs a rare class up, which the evidence does not know
_RETRIES = 3
_EVERY_TRIAL_BATCH = 3  # the champion is tried on one in so many of the broad kernel's batches
_LEAST_GAIN_A_ROW = 0.01  # the champion must beat the broad kernel by so much log evidence for each row
_FIRST_REFINEMENTS = 3  # new batches of stand-ins are refined so often, since their first targets are poor
_PROBED_ROWS = 20_000
_PROBED_PARTS = 40  # the probed rows are predicted in so many parts, whose Gram matrices fit the processor's cache
_CALIBRATING_SETS = 20

#: The broad kernel's terms: a shape for the numbers, a weight, and shifts of the log rates of numbers and levels.
_BROAD = ((Matern(), 0.37, -0.3, -0.3), (Laplace(p=1), 0.37, 0.5, 1.5), (Laplace(p=2), 0.14, 1.5, 2.5))
_WEIGHT_OF_FREQUENCY = 0.14


class LargeTable:
    """Makes kernels from the setting's rows, among which it finds neighbours. Once a `stop` is set, tuning ends."""

    def __init__(self, setting: Setting, parallel_map: ParallelMap) -> None:
        self._setting = setting
        self._parallel_map = parallel_map
        data = setting.data
        self._table = ColumnViews.of(data.learner(), setting.time_column, chain(*setting.derived))
        self._pool = Sample.of(self._table, data, setting.rng.permutation(len(data)), most=len(data))
        self.has_columns = bool(self._table.blocks)

    def bred(self, stop: Stop) -> list[Proposal]:
        """Proposes the broad kernel, which has no derived columns; and the champion, if that is worth a large fit."""
        island = self.settled([start, breed, breed], stop)
        # The evidence cannot judge between the two in time, where the broad kernel takes terms from the champion;
        # or for classes, whose stand-ins are made to suit the broad kernel.
        is_champion_due = bool(self._table.time or self._pool.n_classes)
        if is_champion_due:
            island = _after(island, [breed], stop)
        columns = island.sample.usable_columns(counts_flags=False)
        usable = tuple(name for name in columns if not isinstance(name, Derived))
        if not usable:
            return [self.champion(island, stop)]
        fine = self._fine_terms(island, usable, stop)
        terms = [*_broad_terms(self._table, usable, island.state.view), *fine, *_terms_in_time(island)]
        broad = pruned(self._tuned(island, KernelWithNoise(sum_of(terms)), self._broad_rounds, stop), 0, stop)
        proposal = self._proposal(broad, island)
        if is_champion_due:
            return [self.champion(island, stop, fine), proposal]
        if _is_better(island, fine, broad, stop):
            return [self.champion(_after(island, [breed], stop), stop, fine), proposal]
        return [proposal]

    @property
    def _broad_rounds(self) -> tuple[tuple[int, int], ...]:
        if not self._pool.n_classes:
            return _ROUNDS_OF_NUMBERS
        return _LONG_ROUNDS_OF_CLASSES if len(self._pool) >= _ROWS_WORTH_LONG_ROUNDS else _ROUNDS_OF_CLASSES

    def settled(self, steps: Sequence[Step], stop: Stop) -> Island:
        """An island of random rows, after these steps."""
        data, rng = self._setting.data, self._setting.rng
        rows = rng.permutation(even_order(data.strata, rng)[:MOST_ROWS])
        sample = replace(Sample.of(self._table, data, rows), batch_rows=_ISLAND_BATCH_ROWS)
        return _after(Island(sample, int(rng.integers(2**32)), parallel_map=self._parallel_map), steps, stop)

    def champion(self, island: Island, stop: Stop, fine: Sequence[Product] = ()) -> Proposal:
        """The island's champion with any `fine` terms, tuned on neighbourhoods."""
        evidence = self._tuned(island, _champion_with(island, fine), _ROUNDS_OF_THE_CHAMPION, stop)
        return self._proposal(pruned(evidence, island.charge, stop), island)

    def _proposal(self, evidence: Evidence[ColumnViews], island: Island) -> Proposal:
        data = self._setting.data
        C = self._setting.C_at_unit_noise * (_SHARE_OF_C_FOR_CLASSES if data.n_classes else 1)
        tier = 1 if _terms_in_time(island) and data.is_forecast else 0
        return replace(proposal_of([KernelWithNoise.of(evidence)], self._table, C), tier=tier)

    def _fine_terms(self, island: Island, usable: tuple[str, ...], stop: Stop) -> list[Product]:
        """Narrow terms for what the champion leaves unexplained in many more rows.

        Of several classes, one stands for all.
        """
        evidence = island.evidence(island.champion).refined()
        if stop.is_set or not evidence.is_sound:
            return []
        pool = self._pool
        rows = np.arange(min(len(pool), _PROBED_ROWS))
        table = pool.table[rows]
        output = evidence.batches[0].output
        parts = [table[part] for part in np.array_split(rows, _PROBED_PARTS)]
        means = np.concatenate(list(self._parallel_map(partial(fitted_values, evidence, output=output), parts)))
        targets = pool.signs(output)[rows] if pool.n_classes else pool.y[rows]
        return fine_terms(table, usable, targets - _calibrated(means, targets), self._setting.rng)

    def _tuned(
        self, island: Island, kernel: KernelWithNoise, rounds: tuple[tuple[int, int], ...], stop: Stop
    ) -> Evidence[ColumnViews]:
        neighbourhoods = Neighbourhoods(self._pool, self._setting.rng)
        for count, steps in rounds:
            evidence = island.evidence(kernel, neighbourhoods.batches(kernel.kernel, 1 if stop.is_set else count))
            for _ in range(0 if evidence.batches[0].is_gaussian else _FIRST_REFINEMENTS):
                evidence = evidence.refined()
            evidence = tuned(evidence, steps, stop, _RETRIES)
            kernel = KernelWithNoise.of(evidence)
        return evidence


def _after(island: Island, steps: Sequence[Step], stop: Stop) -> Island:
    for step in steps:
        island = replace(island, state=step(island, stop))
    return island


def _terms_in_time(island: Island) -> list[Product]:
    return [term for term in products_of(island.champion.kernel) if island.table.time in term.columns]


def _champion_with(island: Island, fine: Sequence[Product]) -> KernelWithNoise:
    terms = products_of(island.champion.kernel)
    matches = {form_of_term(term) for term in terms if all(isinstance(each, Match) for each in term.factors)}
    new = [term for term in fine if form_of_term(term) not in matches]  # no match is finer than another
    return island.champion._replace(kernel=sum_of([*terms, *new]))


def _is_better(island: Island, fine: Sequence[Product], broad: Evidence[ColumnViews], stop: Stop) -> bool:
    """Whether the champion, once it is tuned, has more evidence than the broad kernel on some of that one's batches."""
    rival = island.evidence(_champion_with(island, fine), broad.batches[::_EVERY_TRIAL_BATCH])
    to_beat = sum(posterior.value for posterior in broad.posteriors[::_EVERY_TRIAL_BATCH])
    gain = climbed(rival, CHILD_STEPS, stop, retries=_RETRIES).value - to_beat
    return gain > _LEAST_GAIN_A_ROW * sum(map(len, rival.batches))


def _calibrated(means: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The usual target at each fitted value, by a line through the means of a few equal sets."""
    sets = [rows for rows in np.array_split(np.argsort(means, kind="stable"), _CALIBRATING_SETS) if len(rows)]
    centres = np.array([means[rows].mean() for rows in sets])
    shifts = np.array([targets[rows].mean() for rows in sets]) - centres
    return np.asarray(means + np.interp(means, centres, shifts))


def _broad_terms(table: ColumnViews, usable: tuple[str, ...], better_view: str) -> list[Product]:
    """The broad kernel's terms.

    Each is a shape on all the numbers, times a match of all the categories. A last one is on how common each pooled
    level is.

    The smooth term has the view that suits the rows better, and the narrow one has the other.
    """
    (other_view,) = set(NUMBER_VIEWS) - {better_view}
    categories = [name for name in usable if table.is_category(name)]
    numbers = [name for name in usable if name not in categories]
    terms = []
    for (shape, weight, shift, shift_of_levels), view in zip(_BROAD, (better_view, "rank", other_view), strict=True):
        factors = []
        if numbers:
            factors.append(table.usual(shape, numbers, view, shift))
        if categories:
            factors.append(table.usual(Match(), categories, shift=shift_of_levels))
        terms.append(Product(weight, tuple(factors)))
    if pooled := [name for name in usable if table.blocks[name].pools_levels]:
        terms.append(Product(_WEIGHT_OF_FREQUENCY, (table.usual(Matern(), pooled, "frequency", -0.5),)))
    return terms
