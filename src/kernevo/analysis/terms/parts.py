"""A formula's fitted function, divided among its terms.

An SVM gives each term a part, but terms overlap: a remainder on all columns can follow any main effect, and so can a
pair. So a wider term hands over whatever a narrower one can explain. The parts still add up to the function.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from kernevo.analysis.terms.rows import shuffled, support_rows, training_rows, whole_series
from kernevo.analysis.terms.term import Term, terms_in
from kernevo.data.features import Features, is_sparse
from kernevo.data.series import centred_by_code, joint_codes
from kernevo.kernels.inputs import embed
from kernevo.kernels.landmarks import spread_rows, whitening
from kernevo.kernels.products import products_of
from kernevo.kernels.series_atoms import is_own
from kernevo.model.expansion import Expansion, Member
from kernevo.model.fitted import Model
from kernevo.runtime.machine import in_threads, serial_blas
from kernevo.tables.labelled import Dataset

_LEAST_SHARE = 1e-4  # of the variance that is handed over, for the noise and for each term


@dataclass(frozen=True, eq=False)
class Part:
    """What one term adds to the decision values: the sum of some `pieces`, with its `values` on the rows at hand."""

    term: Term
    pieces: tuple[Expansion, ...]
    values: np.ndarray
    is_within_series: bool = False  # if so, each series' mean has been taken out of the values

    def __call__(self, rows: Features) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.asarray(sum(piece(rows, may_compile=False) for piece in self.pieces))

    def plus(self, piece: Expansion, values: np.ndarray) -> "Part":
        return Part(self.term, (*self.pieces, piece), self.values + values)


@dataclass(frozen=True, eq=False)
class Parts:
    """A part for `each` term, in the formula's order, on weighted `rows`. `model` predicts with the formula alone."""

    model: Model
    rows: Features
    weight: np.ndarray
    each: Sequence[Part]

    @classmethod
    def on(cls, model: Model, dataset: Dataset | None, threads: int = 1) -> "Parts":
        """Measures the parts on a sample of the dataset, or of the support vectors if there is no dataset."""
        alone = model.formula_alone
        if model.expansion.key:
            rows, weight = whole_series(model.expansion)
        else:
            rows, weight = support_rows(model) if dataset is None else training_rows(alone, dataset)
        may_overlap = not is_sparse(rows.matrix) and not model.expansion.key  # a series' own terms stay its own
        with serial_blas(), np.errstate(all="ignore"):
            each = in_threads(partial(_own_part, rows), terms_in(model), threads)
            if all(np.isfinite(part.values).all() for part in each) and may_overlap:
                each = _handed_over(each, rows, weight)
        if key := model.expansion.key:
            each = [_within_series(part, rows, key) for part in each]
        return cls(alone, rows, weight, each)

    @cached_property
    def total(self) -> np.ndarray:
        """The formula's decision values."""
        return np.asarray(self.model.expansion.intercepts + sum(part.values for part in self.each))

    @cached_property
    def shares(self) -> list[float]:
        """Each term's share of the variance.

        The remainder is set against the sum of the named terms, which then divide that sum's share by their own
        variances. So named terms on correlated columns, which may swell or cancel each other, cannot hide a remainder.
        """
        variances = np.array([variance_of(part.values, self.weight) for part in self.each])
        is_named = np.array([not part.term.is_remainder for part in self.each])
        if variances[is_named].any() and not is_named.all():
            named = sum(part.values for part in self.each if not part.term.is_remainder)
            variances[is_named] *= variance_of(np.asarray(named), self.weight) / variances[is_named].sum()
        if not variances.any():
            variances[:] = 1
        variances /= variances.max()  # so that the sum cannot overflow
        return (variances / variances.sum()).tolist()


def _own_part(rows: Features, term: Term) -> Part:
    with np.errstate(all="ignore"):  # which each thread sets for itself
        return Part(term, (term.own_part,), term.own_part(rows, may_compile=False))


def _within_series(part: Part, rows: Features, key: tuple[str, ...]) -> Part:
    """Takes each series' mean out of a part, if the term is a series' own or mostly tells the series apart."""
    codes = joint_codes(rows.coded(key).T)
    within = centred_by_code(part.values[:, 0], codes)[:, None]
    if is_own(products_of(part.term.recipe)[0], key) or within.var() < part.values.var() / 2:
        return replace(part, values=within, is_within_series=True)
    return part


def has_parts(model: Model) -> bool:
    """Whether measuring the parts could tell anything. It cannot if the formula is a single term on many columns."""
    first, *others = terms_in(model)
    return bool(others) or first.is_short


def variance_of(values: np.ndarray, weight: np.ndarray) -> float:
    """The weighted variance of the values, summed over the outputs."""
    if not weight.any():
        return 0.0
    with np.errstate(all="ignore"):
        changes = values - values[0]  # so that a constant has exactly none
        deviations = changes - np.average(changes, axis=0, weights=weight)
        variance = np.average(np.square(deviations).sum(axis=1), weights=weight)
    return float(variance) if np.isfinite(variance) else 0.0


def _handed_over(parts: list[Part], rows: Features, weight: np.ndarray) -> list[Part]:
    """Moves what narrower terms can explain out of wider ones, starting with the widest.

    The remainder gives up all that the named terms can explain of it on these rows. A named term gives up only its
    mean effect in each narrower set of columns, which shows where the columns are shuffled apart. So a product of two
    correlated columns stays a product, and does not pass for two curves.
    """
    parts = list(parts)
    bases: dict[int, _Basis] = {}
    for place in sorted(range(len(parts)), key=lambda place: -parts[place].term.breadth):
        giver = parts[place]
        takers = [other for other, part in enumerate(parts) if giver.term.gives_to(part.term)]
        if not takers or not variance_of(giver.values, weight):
            continue
        bases |= {other: _Basis(parts[other].term, rows) for other in takers if other not in bases}
        if giver.term.is_remainder:
            all_coefficients = _regressed(giver.values, [bases[other].functions for other in takers], weight)
        else:
            apart = shuffled(rows, weight, giver.term.inputs)
            all_coefficients = _regressed(giver(apart), [bases[other](apart) for other in takers], np.ones(len(apart)))
        for other, coefficients in zip(takers, all_coefficients, strict=True):
            values = bases[other].functions @ coefficients
            parts[other] = parts[other].plus(bases[other].expansion(coefficients), values)
            parts[place] = parts[place].plus(bases[other].expansion(-coefficients), -values)
    return parts


class _Basis:
    """The functions that a term's kernel can make, at low rank. `functions` are their values on the rows at hand."""

    def __init__(self, term: Term, rows: Features) -> None:
        own = term.own_part
        self._kernel = term.recipe
        coordinates = np.hstack(list(embed(rows, self._kernel.spaces, own.maps).values()))
        landmarks = rows[spread_rows(coordinates.T, term.inputs)]
        self._own = replace(own, support=landmarks)
        self._whitening = whitening(own.gram(self._kernel, landmarks, landmarks))
        self.functions = self(rows)

    def __call__(self, rows: Features) -> np.ndarray:
        return np.asarray(self._own.gram(self._kernel, rows, self._own.support) @ self._whitening)

    def expansion(self, coefficients: np.ndarray) -> Expansion:
        member = Member(self._kernel, 1.0, 1.0, self._whitening @ coefficients, np.zeros(coefficients.shape[1]))
        return replace(self._own, members=(member,))


def _regressed(targets: np.ndarray, bases: list[np.ndarray], weight: np.ndarray) -> list[np.ndarray]:
    """Regresses the targets on the bases as a Gaussian process, and returns the coefficients of each basis.

    A first fit tells how large each basis's part is, and how much is noise. So a term that has little to explain does
    not follow the rows by chance.
    """
    roots = np.sqrt(weight / weight.mean())[:, None]
    functions = np.hstack(bases)
    functions = roots * (functions - np.average(functions, axis=0, weights=weight))
    targets = roots * (targets - np.average(targets, axis=0, weights=weight))
    total = np.square(targets).sum() or 1.0
    owners = np.repeat(np.arange(len(bases)), [basis.shape[1] for basis in bases])
    products = functions.T @ functions
    correlations = functions.T @ targets
    variances = np.bincount(owners, products.diagonal(), len(bases)) / len(targets)
    ridges = np.where(variances > 0, variances, 1.0)

    inverse = np.linalg.inv(products + np.diag(ridges[owners]))
    first = inverse @ correlations
    unexplained = np.square(targets - functions @ first).sum() / total
    noise = max(unexplained / (1 - np.vdot(inverse, products) / len(targets)), _LEAST_SHARE)
    among_own = products * (owners == owners[:, None])
    shares = np.bincount(owners, (first * (among_own @ first)).sum(axis=1), len(bases)) / total
    ridges *= noise / (shares + _LEAST_SHARE)
    coefficients = np.linalg.solve(products + np.diag(ridges[owners]), correlations)
    return [coefficients[owners == place] for place in range(len(bases))]
