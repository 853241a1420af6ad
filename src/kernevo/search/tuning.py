"""`tune_kernel`: a given formula's `theta`, and a weight for each of its terms, set by the evidence."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from kernevo.data.splits import even_order
from kernevo.errors import InputError
from kernevo.kernels import Kernel
from kernevo.kernels.evidence.batches import Batch
from kernevo.kernels.evidence.evidence import Evidence
from kernevo.kernels.evidence.factors import FormulaRows, roles_of
from kernevo.kernels.evidence.tuner import climbed
from kernevo.kernels.printing import rounded
from kernevo.kernels.products import Product, products_of, sum_of, weighted
from kernevo.runtime.machine import ParallelMap
from kernevo.runtime.stopping import Stop
from kernevo.search.candidates import Proposal
from kernevo.search.rules import AUTO
from kernevo.search.setting import Setting
from kernevo.svm.data import TrainingData
from kernevo.svm.formulation import Formulation

MOST_NUMBERS = 200

_MOST_ROWS = 1_000  # a step takes time in their cube
_STEPS = 20
#: Tuning starts from these noises, as shares of the kernel's size. The first finds a smooth fit, and the second a close
#: one.
_FIRST_NOISES = (0.3, 0.01)
_WIDENINGS = (1, 6, 36)  # the smooth tunings widen the bandwidths by these factors. The last is nearly a polynomial
_ROWS_FOR_SIZE = 32
_DIGITS = 3
_DIGITS_OF_A_PERIOD = 6


def tunings(kernel: Kernel, setting: Setting, stop: Stop, parallel_map: ParallelMap) -> list[Proposal]:
    """Each way to tune the formula that has evidence, with a C that suits it.

    Its counterparts are tuned in the same way on each fold's training rows, and scaled so that one C serves them all.
    """
    data = setting.data
    order = even_order(data.strata, setting.rng)
    row_sets = [order, *(order[is_training[order]] for is_training in setting.folds.train)]
    samples = [data.for_evidence(setting.rng.permutation(rows[:_MOST_ROWS])).as_gaussian() for rows in row_sets]
    tune = partial(_tunings_on, kernel, stop=stop, wants_smooth_ones=data.splitting.given is not None)
    on_all_rows, *on_folds = parallel_map(tune, samples)
    proposals = []
    for way, proposal in on_all_rows.items():
        others = [each.get(way, Proposal(kernel, proposal.C)) for each in on_folds]
        multipliers = [1.0 if setting.is_C_given else other.C / proposal.C for other in others]
        counterparts = (weighted(other.kernel, by, _DIGITS) for other, by in zip(others, multipliers, strict=True))
        proposals.append(replace(proposal, counterparts=tuple(counterparts)))
    return proposals


def _tunings_on(kernel: Kernel, data: TrainingData, stop: Stop, wants_smooth_ones: bool) -> dict[int, Proposal]:
    """The tunings that have a finite evidence on these rows, by the number of the way in which each was tuned.

    The evidence rewards filling in between rows, which narrow kernels do best. Where folds ask for more, as those that
    run forward in time do, smooth tunings with their bandwidths held wide can compete.
    """
    terms = [term for term in products_of(kernel) if term.weight and term.factors]  # the intercept stands for a number
    count = len(terms) + sum(len(factor.theta) for term in terms for factor in term.factors)
    if count > MOST_NUMBERS:
        raise InputError(f"The formula has {count:,} numbers to tune; the limit is {MOST_NUMBERS}.")
    targets = Formulation(np.ones(data.n_classes)).targets(data)
    targets = targets - np.average(targets, axis=1, weights=data.weight, keepdims=True)
    deviation = math.sqrt(np.square(targets).mean())
    if not kernel.spaces or not terms or min(term.weight for term in terms) < 0 or not deviation > 0:
        return {}
    learner = data.learner()
    rows = FormulaRows({space: learner.coordinates(space) for space in kernel.spaces})
    weight = (data.weight / data.weight.mean()).astype(np.float32)
    batch = Batch.of_numbers(rows, (targets / deviation).astype(np.float32), weight)
    size = float(rows[np.arange(min(len(data), _ROWS_FOR_SIZE))].values(kernel).diagonal().mean())
    start = sum_of(term.times(1 / size if 0 < size < math.inf else 1) for term in terms)

    optima = [_optimum(start, batch, _FIRST_NOISES, frozenset(), stop)]
    is_bandwidth = np.array([role == "bandwidth" for role in roles_of(start)])
    for widening in _WIDENINGS if wants_smooth_ones and is_bandwidth.any() else ():
        widened = start.with_theta(start.theta - math.log(widening) * is_bandwidth)
        optima.append(_optimum(widened, batch, _FIRST_NOISES[-1:], frozenset({"bandwidth"}), stop))
    C_unit = deviation / data.weight.mean()
    return {way: _proposal(each, kernel, C_unit) for way, each in enumerate(optima) if each.is_sound}


def _optimum(
    start: Kernel, batch: Batch[FormulaRows], noises: tuple[float, ...], pinned: frozenset[str], stop: Stop
) -> Evidence[FormulaRows]:
    """The best tuning from any of these noises. Periods move last, since a wrong one loses the cycle for good."""

    def climb(kernel: Kernel, log_noise: float, pinned: frozenset[str]) -> Evidence[FormulaRows]:
        batches = [replace(batch, rows=replace(batch.rows, pinned=pinned))]
        return climbed(Evidence.of(kernel, batches, log_noise), _STEPS, stop)

    trials = [climb(start, math.log(noise), pinned | {"period"}) for noise in noises]
    best = max(trials, key=lambda trial: trial.log_posterior)
    return climb(best.kernel, best.log_noise, pinned) if "period" in roles_of(start) else best


def _proposal(evidence: Evidence[FormulaRows], given: Kernel, C_unit: float) -> Proposal:
    """The tuned formula in few digits, with its C.

    An SVM does not depend on its kernel's overall size, so the largest weight ends as it began.
    """
    tuned = products_of(evidence.kernel)
    terms = products_of(given)
    places = [place for place, term in enumerate(terms) if term.weight and term.factors]
    growth = max(term.weight for term in tuned) / max(terms[place].weight for place in places)
    for place, term in zip(places, tuned, strict=True):
        terms[place] = Product(rounded(term.weight / growth, _DIGITS), tuple(map(_in_few_digits, term.factors)))
    # Within the Huber width, an SVM whose C is that width over the noise's variance is the Gaussian process.
    C = AUTO.svm.huber_width * C_unit * growth / math.exp(evidence.log_noise / 2)
    return Proposal(sum_of(terms), rounded(C))


def _in_few_digits(kernel: Kernel) -> Kernel:
    return kernel.with_values(
        rounded(parameter.value, _DIGITS_OF_A_PERIOD if parameter.name == "period" else _DIGITS)
        for parameter in kernel.all_parameters
    )
