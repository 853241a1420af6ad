"""The search for structure on a large table, at a cost that does not grow with its rows.

One island breeds a short formula on random rows. That formula and a broad one gain the narrow terms that a probe
of many more rows suggests, and are tuned on neighbourhoods. They need no twins: the table has rows enough to keep some
apart, on which they are scored.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kernevo.data.splits import even_order
from kernevo.runtime.machine import Spread
from kernevo.search.candidates import Proposal, rounded
from kernevo.search.structure.batches import LOG_NOISE_OF_CLASSES
from kernevo.search.structure.blind import drawn
from kernevo.search.structure.columns import CODES, FREQUENCY, VIEWS, Columns, Translator
from kernevo.search.structure.evidence import Evidence
from kernevo.search.structure.formula import Formula, Term
from kernevo.search.structure.island import Island, evolved, founded
from kernevo.search.structure.neighbourhoods import Neighbourhoods
from kernevo.search.structure.newton import fitted
from kernevo.search.structure.probing import fine_terms
from kernevo.search.structure.pruning import pruned
from kernevo.search.structure.sample import MOST_ROWS, Sample
from kernevo.svm.data import TrainingData
from kernevo.svm.stopping import Stop

#: The most rows among which neighbours are looked for.
POOL_ROWS = 64_000

_MOST_GENERATIONS = 3
_ISLAND_BATCH_ROWS = 375  # it need not see fine structure
#: Batches and Newton's steps in each round of tuning. Each round draws new neighbourhoods, by the formula so far.
_ROUNDS_OF_THE_CHAMPION = ((10, 4),)
_ROUNDS_OF_NUMBERS = ((5, 5), (8, 4), (16, 4))
_ROUNDS_OF_CLASSES = ((6, 5), (20, 7))
_SHARE_OF_C_FOR_CLASSES = 0.5  # the SVM weighs a rare class up, which the evidence does not know
_RETRIES = 3
_FIRST_REFINEMENTS = 3  # of new batches of classes, whose first targets are far from their last

_PROBED_ROWS = 20_000
_PROBED_PARTS = 40  # so that their Gram matrices stay in the processor's cache
_CALIBRATING_SETS = 20

#: The broad formula's terms: a shape for the numbers, a log weight, and shifts of the log rates of numbers and levels.
_BROAD = (("matern", -1.0, -0.3, -0.3), ("laplace1", -1.0, 0.5, 1.5), ("laplace2", -2.0, 1.5, 2.5))
_LOG_WEIGHT_OF_FREQUENCY = -2.0


@dataclass(frozen=True, eq=False)
class Found:
    """Proposals for a large table, the short formula first; and whether that has the time column."""

    proposals: list[Proposal]
    does_time_matter: bool = False


def search_large_table(
    pool: TrainingData,
    time_column: str | None,
    huber_width: float,
    seed: int,
    stop: Stop,
    is_blind: bool = False,
    spread: Spread = map,
) -> Found:
    """Once `stop` is set, the formulas stay as they are. A search that `is_blind` draws its one formula at random."""
    rng = np.random.default_rng(seed)
    translator = Translator(pool, time_column)
    columns = translator.columns
    if not len(columns):
        return Found([])
    scattered = Sample.of(columns, pool, rng.permutation(even_order(pool.strata, rng)[:MOST_ROWS]))
    neighbourhoods = Neighbourhoods(Sample.of(columns, pool, rng.permutation(len(pool)), most=len(pool)), rng)

    island = Island(replace(scattered, batch_rows=_ISLAND_BATCH_ROWS), seed, spread=spread)
    island = _drawn_blindly(island, stop) if is_blind else _settled(island, stop)
    champion = island.population.champion
    usable = () if is_blind else scattered.usable_columns(counts_flags=False)
    fine = _fine_terms(island, neighbourhoods.pool, usable, rng, stop)
    outlines = {term.outline for term in champion.terms if all(factor.shape == "match" for factor in term.factors)}
    short = champion.plus(*(term for term in fine if term.outline not in outlines))  # a match has no finer form
    formulas = [_tuned(short, neighbourhoods, _ROUNDS_OF_THE_CHAMPION, island.charge, stop, spread)]
    in_time = [term for term in champion.terms if columns.time in term.columns]
    if terms := _broad_terms(columns, usable, island.population.view):
        broad = Formula((*terms, *fine, *in_time), LOG_NOISE_OF_CLASSES)
        rounds = _ROUNDS_OF_CLASSES if pool.n_classes else _ROUNDS_OF_NUMBERS
        formulas.append(_tuned(broad, neighbourhoods, rounds, 0, stop, spread))

    proposals = []
    for formula in formulas:
        kernel, noise = translator.kernel(formula)
        C = huber_width / (noise * float(np.median(pool.weight)))
        proposals.append(Proposal(kernel, rounded(C * _SHARE_OF_C_FOR_CLASSES if pool.n_classes else C)))
    return Found(proposals, does_time_matter=bool(in_time))


def _settled(island: Island, stop: Stop) -> Island:
    island = replace(island, population=founded(island, stop))
    for _ in range(_MOST_GENERATIONS):
        if stop.is_set or island.population.idle_generations:
            break
        island = replace(island, population=evolved(island, stop))
    return island


def _drawn_blindly(island: Island, stop: Stop) -> Island:
    for _ in range(_MOST_GENERATIONS):
        island = replace(island, population=drawn(island, stop))
    return island


def _fine_terms(
    island: Island, pool: Sample, usable: tuple[int, ...], rng: np.random.Generator, stop: Stop
) -> list[Term]:
    """For what the champion leaves unexplained in many more rows. Of several classes, one stands for all."""
    evidence = island.evidence(island.population.champion).refined()
    if stop.is_set or not usable or not evidence.is_sound:
        return []
    rows = np.arange(min(len(pool), _PROBED_ROWS))
    columns = pool.columns[rows]
    output = evidence.batches[0].output
    parts = [columns[part] for part in np.array_split(rows, _PROBED_PARTS)]
    means = np.concatenate(list(island.spread(partial(evidence.mean_at, output=output), parts)))
    targets = pool.signs(output)[rows] if pool.n_classes else pool.y[rows]
    return fine_terms(columns, usable, targets - _calibrated(means, targets), rng)


def _calibrated(means: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The usual target at each fitted value, by a line through the means of a few equal sets."""
    sets = [rows for rows in np.array_split(np.argsort(means, kind="stable"), _CALIBRATING_SETS) if len(rows)]
    centres = np.array([means[rows].mean() for rows in sets])
    shifts = np.array([targets[rows].mean() for rows in sets]) - centres
    return np.asarray(means + np.interp(means, centres, shifts))


def _broad_terms(columns: Columns, usable: tuple[int, ...], better_view: str) -> list[Term]:
    """Each is a shape on all the numbers, times a match of all the categories. How common a level is may matter too.

    The smooth term has the view that suits the rows better, and the narrow one has the other.
    """
    (other_view,) = set(VIEWS) - {better_view}
    categories = tuple(column for column in usable if column in columns.categories)
    numbers = tuple(column for column in usable if column not in categories)
    terms = []
    for (shape, log_weight, shift, shift_of_levels), view in zip(
        _BROAD, (better_view, "rank", other_view), strict=True
    ):
        factors = []
        if numbers:
            factors.append(columns.factor(shape, view, numbers, shift))
        if categories:
            factors.append(columns.factor("match", CODES, categories, shift_of_levels))
        if factors:
            terms.append(Term(log_weight, tuple(factors)))
    if many_levels := tuple(column for column in usable if column in columns.pooled):
        terms.append(Term(_LOG_WEIGHT_OF_FREQUENCY, (columns.factor("matern", FREQUENCY, many_levels, -0.5),)))
    return terms


def _tuned(
    formula: Formula,
    neighbourhoods: Neighbourhoods,
    rounds: tuple[tuple[int, int], ...],
    charge: float,
    stop: Stop,
    spread: Spread,
) -> Formula:
    """At the end it loses the parts that add less than `charge` to the log evidence."""
    evidence = None
    for count, steps in rounds:
        if stop.is_set:
            return formula
        evidence = Evidence(formula, neighbourhoods.batches(formula, count), spread=spread)
        if neighbourhoods.pool.n_classes:
            for _ in range(_FIRST_REFINEMENTS):
                evidence = evidence.refined()
        evidence = fitted(evidence, steps, stop, _RETRIES)
        formula = evidence.formula
    return pruned(evidence, charge, stop).formula if evidence and evidence.is_sound else formula
