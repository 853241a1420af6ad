"""The evidence's step on a large table, at a cost that does not grow with its rows.

One island breeds a short kernel on random rows. That kernel and a broad one gain the narrow terms that a probe of many
more rows suggests, and are tuned on neighbourhoods. They need no counterparts: the table has rows enough to keep some
apart, on which they are scored.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kernevo.data.splits import even_order
from kernevo.kernels.atoms import Laplace, Match, Matern
from kernevo.kernels.derived import Derived
from kernevo.kernels.evidence.column_views import NUMBER_VIEWS, ColumnViews
from kernevo.kernels.evidence.tuner import tuned
from kernevo.kernels.products import Product, products_of, sum_of
from kernevo.runtime.machine import ParallelMap
from kernevo.runtime.stopping import Stop
from kernevo.search.candidates import Proposal
from kernevo.search.evolution.forms import form_of_term
from kernevo.search.evolution.island import Island, KernelWithNoise, proposal_of
from kernevo.search.evolution.neighbourhoods import Neighbourhoods
from kernevo.search.evolution.probing import fine_terms
from kernevo.search.evolution.pruning import pruned
from kernevo.search.evolution.sample import MOST_ROWS, Sample, fitted_values
from kernevo.search.evolution.steps import Step
from kernevo.search.setting import Setting

_ISLAND_BATCH_ROWS = 375  # it need not see fine structure
#: Batches and Newton's steps in each round of tuning. Each round draws new neighbourhoods, by the kernel so far.
_ROUNDS_OF_THE_CHAMPION = ((10, 4),)
_ROUNDS_OF_NUMBERS = ((5, 5), (8, 4), (16, 4))
_ROUNDS_OF_CLASSES = ((6, 5), (20, 7))
_SHARE_OF_C_FOR_CLASSES = 0.5  # the SVM weighs a rare class up, which the evidence does not know
_RETRIES = 3
_FIRST_REFINEMENTS = 3  # of new batches of stand-ins, whose first targets are far from their last
_PROBED_ROWS = 20_000
_PROBED_PARTS = 40  # so that their Gram matrices stay in the processor's cache
_CALIBRATING_SETS = 20

#: The broad kernel's terms: a shape for the numbers, a weight, and shifts of the log rates of numbers and levels.
_BROAD = ((Matern(), 0.37, -0.3, -0.3), (Laplace(p=1), 0.37, 0.5, 1.5), (Laplace(p=2), 0.14, 1.5, 2.5))
_WEIGHT_OF_FREQUENCY = 0.14


class LargeTable:
    """Neighbours are looked for among the setting's rows. Once a `stop` is set, kernels stay as they are."""

    def __init__(self, setting: Setting, parallel_map: ParallelMap, derived: Sequence[Derived] = ()) -> None:
        self._setting = setting
        self._parallel_map = parallel_map
        data = setting.data
        self._table = ColumnViews.of(data.learner(), setting.time_column, derived)
        self._pool = Sample.of(self._table, data, setting.rng.permutation(len(data)), most=len(data))
        self.has_columns = bool(self._table.blocks)

    def settled(self, steps: Sequence[Step], stop: Stop) -> Island:
        """An island of random rows, after these steps."""
        data, rng = self._setting.data, self._setting.rng
        sample = Sample.of(self._table, data, rng.permutation(even_order(data.strata, rng)[:MOST_ROWS]))
        island = Island(
            replace(sample, batch_rows=_ISLAND_BATCH_ROWS), int(rng.integers(2**32)), parallel_map=self._parallel_map
        )
        for step in steps:
            island = replace(island, state=step(island, stop))
        return island

    def proposals(self, island: Island, stop: Stop, is_alone: bool = False) -> list[Proposal]:
        """The champion; and, unless that `is_alone`, its narrow terms and the broad kernel."""
        data = self._setting.data
        champion = products_of(island.champion.kernel)
        usable = () if is_alone else island.sample.usable_columns(counts_flags=False)
        fine = self._fine_terms(island, usable, stop)
        matches = {form_of_term(term) for term in champion if all(isinstance(each, Match) for each in term.factors)}
        short = sum_of([*champion, *(term for term in fine if form_of_term(term) not in matches)])  # none is finer
        kernels = [
            self._tuned(island, island.champion._replace(kernel=short), _ROUNDS_OF_THE_CHAMPION, island.charge, stop)
        ]

        in_time = [term for term in champion if self._table.time in term.columns]
        if broad := _broad_terms(self._table, usable, island.state.view):
            rounds = _ROUNDS_OF_CLASSES if data.n_classes else _ROUNDS_OF_NUMBERS
            kernels.append(self._tuned(island, KernelWithNoise(sum_of([*broad, *fine, *in_time])), rounds, 0, stop))

        C = self._setting.C_at_unit_noise * (_SHARE_OF_C_FOR_CLASSES if data.n_classes else 1)
        tier = 1 if in_time and data.is_forecast else 0
        return [replace(proposal_of([each], self._table, C), tier=tier) for each in kernels]

    def _fine_terms(self, island: Island, usable: tuple[str, ...], stop: Stop) -> list[Product]:
        """For what the champion leaves unexplained in many more rows. Of several classes, one stands for all."""
        evidence = island.evidence(island.champion).refined()
        if stop.is_set or not usable or not evidence.is_sound:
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
        self, island: Island, start: KernelWithNoise, rounds: tuple[tuple[int, int], ...], charge: float, stop: Stop
    ) -> KernelWithNoise:
        """At the end it loses the parts that add less than `charge` to the log evidence."""
        neighbourhoods = Neighbourhoods(self._pool, self._setting.rng)
        for count, steps in rounds:
            if stop.is_set:
                return start
            evidence = island.evidence(start, neighbourhoods.batches(start.kernel, count))
            for _ in range(0 if evidence.batches[0].is_gaussian else _FIRST_REFINEMENTS):
                evidence = evidence.refined()
            evidence = tuned(evidence, steps, stop, _RETRIES)
            start = KernelWithNoise.of(evidence)
        return KernelWithNoise.of(pruned(evidence, charge, stop))


def _calibrated(means: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The usual target at each fitted value, by a line through the means of a few equal sets."""
    sets = [rows for rows in np.array_split(np.argsort(means, kind="stable"), _CALIBRATING_SETS) if len(rows)]
    centres = np.array([means[rows].mean() for rows in sets])
    shifts = np.array([targets[rows].mean() for rows in sets]) - centres
    return np.asarray(means + np.interp(means, centres, shifts))


def _broad_terms(table: ColumnViews, usable: tuple[str, ...], better_view: str) -> list[Product]:
    """Each is a shape on all the numbers, times a match of all the categories. How common a level is may matter too.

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
        if factors:
            terms.append(Product(weight, tuple(factors)))
    if pooled := [name for name in usable if table.blocks[name].pools_levels]:
        terms.append(Product(_WEIGHT_OF_FREQUENCY, (table.usual(Matern(), pooled, "frequency", -0.5),)))
    return terms
