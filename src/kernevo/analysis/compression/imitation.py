"""Fitting a few centres, and as few of a blend's kernels as will do, to the blend's own decision values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kernevo.data.features import Features
from kernevo.model.expansion import Expansion, Member
from kernevo.model.folding import FOLDED_SUMS, weighted_terms

_RIDGES = (1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 1e-1)  # of the mean sum of squares
_LEAST_GAIN = 0.15  # of the squared error, for one more kernel to be worth its time in prediction
_MOST_COEFFICIENTS = 2_600  # their cube is the cost of a fit
_SPANNED = 1e-5  # a centre with less than this share of its sum of squares left is spanned by those chosen


@dataclass(frozen=True, eq=False)
class TransferSet:
    """Rows, with the `values` to imitate and a `weight` for each. Those flagged `is_validation` are not fitted."""

    rows: Features
    values: np.ndarray
    weight: np.ndarray
    is_validation: np.ndarray


def imitation(teacher: Expansion, pool: Features, count: int, transfer: TransferSet, tolerance: float) -> Expansion:
    """Fits the teacher's values on `count` centres from the pool.

    Kernels are added until the weighted squared error is within `tolerance`. If several would bring it there, the
    quickest to evaluate is taken.
    """
    members = list({member.kernel: member for member in teacher.members}.values())
    grams = [_scaled_gram(teacher, member, transfer, pool) for member in members]
    places = _forward_selected([gram for gram, _ in grams], transfer, count)
    designs = [gram[:, places] for gram, _ in grams]
    regression = _Ridge(designs, transfer)
    chosen: list[int] = []
    best = None
    while len(chosen) < len(members) and (not chosen or (len(chosen) + 1) * len(places) <= _MOST_COEFFICIENTS):
        fits = {each: regression.fit([*chosen, each]) for each in range(len(members)) if each not in chosen}
        newcomer = min(fits, key=lambda each: (max(fits[each].error, tolerance), _cost(members[each])))
        if best and fits[newcomer].error > (1 - _LEAST_GAIN) * best.error:
            break
        chosen.append(newcomer)
        best = fits[newcomer]
        if best.error <= tolerance:
            break
    assert best
    weights = np.array([members[each].weight for each in chosen])
    weights /= weights.sum()
    fitted = tuple(
        replace(
            members[each],
            weight=float(weight),
            coefficients=own / (grams[each][1] * weight),
            intercepts=best.intercepts,
        )
        for each, weight, own in zip(chosen, weights, np.split(best.coefficients, len(chosen)), strict=True)
    )
    return Expansion(pool[places], teacher.maps, fitted, edges=teacher.edges)


def _cost(member: Member) -> int:
    """The column sums that a prediction takes for each centre. A term that is folded takes none."""
    terms = [term for term, _ in weighted_terms(member.kernel.expression, 1.0) if term.op not in FOLDED_SUMS]
    return len({leaf.key for term in terms for leaf in term.leaves()})


def _scaled_gram(teacher: Expansion, member: Member, transfer: TransferSet, pool: Features) -> tuple[np.ndarray, float]:
    """The Gram matrix over its deviation, so that one ridge suits all kernels; and that deviation."""
    gram = np.nan_to_num(teacher.gram(member.kernel, transfer.rows, pool), copy=False, posinf=0, neginf=0)
    deviation = float(np.sqrt(gram.var(axis=0).mean())) or 1.0
    gram /= deviation
    return gram, deviation


def _forward_selected(grams: Sequence[np.ndarray], transfer: TransferSet, count: int) -> np.ndarray:
    """Forward selection by orthogonal least squares (Chen, Cowan and Grant, 1991), under the sum of the kernels."""
    if count >= grams[0].shape[1]:
        return np.arange(grams[0].shape[1])
    weight = np.where(transfer.is_validation, 0, transfer.weight)
    design = sum(grams[1:], grams[0].copy())
    design -= np.average(design, axis=0, weights=weight)
    design *= np.sqrt(weight)[:, None]
    normal = design.T @ design
    products = design.T @ (np.sqrt(weight)[:, None] * transfer.values)
    norms = normal.diagonal().copy()
    floor = _SPANNED * norms + np.finfo(float).tiny
    factor = np.zeros((count, len(norms)))
    chosen = np.zeros(count, int)
    for step in range(count):
        gains = np.square(products).sum(axis=1) / (norms + floor)
        gains[chosen[:step]] = -1
        best = chosen[step] = gains.argmax()
        length = np.sqrt(norms[best] + floor[best])
        factor[step] = (normal[best] - factor[:step, best] @ factor[:step]) / length
        products -= np.outer(factor[step], products[best] / length)
        norms = np.maximum(norms - np.square(factor[step]), 0)
    return np.sort(chosen)


@dataclass(frozen=True, eq=False)
class _Fit:
    coefficients: np.ndarray
    intercepts: np.ndarray
    error: float  # on the validation rows


class _Ridge:
    """Weighted ridge regressions on any few of some designs of one width."""

    def __init__(self, designs: Sequence[np.ndarray], transfer: TransferSet) -> None:
        self._transfer = transfer
        self._width = designs[0].shape[1]
        design = np.hstack(designs)
        weight = np.where(transfer.is_validation, 0, transfer.weight)
        self._means = np.average(design, axis=0, weights=weight)
        self._mean_values = np.average(transfer.values, axis=0, weights=weight)
        design -= self._means
        self._validation_design = design[transfer.is_validation]
        design *= np.sqrt(weight)[:, None]
        self._normal = design.T @ design
        self._products = design.T @ (np.sqrt(weight)[:, None] * (transfer.values - self._mean_values))

    def fit(self, designs: Sequence[int]) -> _Fit:
        """Regresses on the chosen designs, with the ridge that does best on the validation rows."""
        places = np.concatenate([each * self._width + np.arange(self._width) for each in designs])
        normal = self._normal[np.ix_(places, places)]
        unit = np.eye(len(places)) * (normal.diagonal().mean() or 1.0)
        is_validation = self._transfer.is_validation
        fits = []
        for ridge in _RIDGES:
            coefficients = np.linalg.solve(normal + ridge * unit, self._products[places])
            errors = (
                self._validation_design[:, places] @ coefficients
                + self._mean_values
                - self._transfer.values[is_validation]
            )
            error = float(np.average(np.square(errors).sum(axis=1), weights=self._transfer.weight[is_validation]))
            fits.append(_Fit(coefficients, self._mean_values - self._means[places] @ coefficients, error))
        return min(fits, key=lambda fit: fit.error)
