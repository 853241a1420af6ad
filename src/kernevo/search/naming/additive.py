"""A sum of low-rank terms, fitted to a model's outputs as a Gaussian process.

Each term is a basis Φ with a weight w, so the covariance is A = noise·I + Σ w·ΦᵀΦ. The fit keeps noise·A⁻¹ as I − QᵀQ,
and a new term adds rows to Q. With S = Φ(I − QᵀQ)Φᵀ and b = Φ·residuals, that term raises the log evidence by
(bᵀ(S + noise/w·I)⁻¹b / noise − log det(I + w·S / noise)) / 2 for each output.
"""

from typing import NamedTuple

import numpy as np

from kernevo.search.naming.bases import Group

_WEIGHTS = np.geomspace(1e-4, 30, 16)  # the weights that are tried, where an output's variance is 1


class Gain(NamedTuple):
    """What a term adds at its best `weight`: in log evidence, and as a share of the outputs' variance."""

    evidence: float
    share: float
    weight: float


class WeightedBasis(NamedTuple):
    basis: np.ndarray
    weight: float


def gain_of(information: np.ndarray, correlations: np.ndarray, noise: float, total: float) -> Gain:
    """A term's gain, from its `information` S, its `correlations` b, and the outputs' `total` sum of squares."""
    strengths, directions = np.linalg.eigh(information.astype(float))
    squares = np.square(directions.T @ correlations).sum(axis=1)
    widened = strengths.clip(0) + noise / _WEIGHTS[:, None]
    explained = (squares / widened).sum(axis=1)
    costs = correlations.shape[1] * np.log(widened * _WEIGHTS[:, None] / noise).sum(axis=1)
    evidences = (explained / noise - costs) / 2
    best = evidences.argmax()
    return Gain(float(evidences[best]), float(explained[best] / total), float(_WEIGHTS[best]))


class AdditiveFit:
    """A fit that grows a term at a time.

    `outputs` has shape (n_rows, n_outputs) and the mean variance 1. It and the bases are already weighted by row.
    """

    def __init__(self, outputs: np.ndarray, noise: float) -> None:
        self.outputs = outputs
        self.noise = noise
        self.residuals = outputs
        self.terms: dict[Group, WeightedBasis] = {}
        self.total = float(np.square(outputs).sum())
        self._Q = np.empty((0, len(outputs)), np.float32)

    def taken_from(self, functions: np.ndarray, since: int = 0) -> np.ndarray:
        """The sum of squares of each function that the terms account for, from this row of Q on."""
        return np.asarray(np.square(self._Q[since:] @ functions.T).sum(axis=0))

    @property
    def rank(self) -> int:
        return len(self._Q)

    def gain(self, basis: np.ndarray) -> Gain:
        shared = basis @ self._Q.T
        return gain_of(basis @ basis.T - shared @ shared.T, basis @ self.residuals, self.noise, self.total)

    def add(self, group: Group, term: WeightedBasis) -> None:
        own = term.basis - (term.basis @ self._Q.T) @ self._Q
        strengths, directions = np.linalg.eigh((own @ term.basis.T).astype(float))
        rows = (directions / np.sqrt(strengths.clip(0) + self.noise / term.weight)).T.astype(np.float32) @ own
        self._Q = np.vstack([self._Q, rows])
        self.residuals = self.residuals - rows.T @ (rows @ self.outputs)
        self.terms[group] = term


class JointFit:
    """The same fit by its coefficients, from which it is quick to tell what each term adds to all the others."""

    def __init__(self, fit: AdditiveFit) -> None:
        self._fit = fit
        self.groups = list(fit.terms)
        self._functions = np.vstack([term.basis for term in fit.terms.values()])
        self._owners = np.repeat(np.arange(len(fit.terms)), [len(term.basis) for term in fit.terms.values()])
        self._ridges = np.array([fit.noise / term.weight for term in fit.terms.values()])
        products = (self._functions @ self._functions.T).astype(float)
        self._inverse = np.linalg.inv(products + np.diag(self._ridges[self._owners]))
        self._coefficients = self._inverse @ (self._functions @ fit.outputs)
        self._places = {group: np.flatnonzero(self._owners == place) for place, group in enumerate(self.groups)}

    @property
    def residuals(self) -> np.ndarray:
        return np.asarray(self._fit.outputs - self._functions.T @ self._coefficients.astype(np.float32))

    def gain(self, group: Group, noise: float) -> Gain:
        """The gain from adding the term after all the others, where the noise has this variance."""
        own = self._places[group]
        widened = np.linalg.inv(self._inverse[np.ix_(own, own)])
        information = widened - self._ridges[self._owners[own[0]]] * np.eye(len(own))
        return gain_of(information, widened @ self._coefficients[own], noise, self._fit.total)

    def drop(self, group: Group) -> None:
        own = self._places[group]
        moves = self._inverse[:, own] @ np.linalg.inv(self._inverse[np.ix_(own, own)])
        self._coefficients = self._coefficients - moves @ self._coefficients[own]
        self._inverse = self._inverse - moves @ self._inverse[own]
        self.groups.remove(group)

    def values(self, group: Group) -> np.ndarray:
        """What the term adds to each output, in shape (n_rows, n_outputs)."""
        own = self._places[group]
        return np.asarray(self._functions[own].T @ self._coefficients[own].astype(np.float32))
