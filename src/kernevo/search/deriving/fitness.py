"""The fitness of an expression: the log evidence that a curve in it adds to a model, less a charge for its length.

The model is linear in some functions, and is held at low rank as in `naming/additive.py`. A curve has nine knots, at
the expression's quantiles, and a prior that keeps it smooth.
"""

import math
from collections.abc import Sequence

import numpy as np

from kernevo.native.hats import hat_sums
from kernevo.search.deriving.monomials import Monomial, Quantities

_KNOTS = 9
_ROWS_FOR_KNOTS = 129
_SECOND_DIFFERENCES = np.diff(np.eye(_KNOTS), 2, axis=0)
#: The precision of a curve's heights, where the noise has the variance 1.
_PRECISION = 3 * _SECOND_DIFFERENCES.T @ _SECOND_DIFFERENCES + 0.3 * np.eye(_KNOTS)
_ROOT_OF_COVARIANCE = np.linalg.cholesky(np.linalg.inv(_PRECISION))
_LOG_DETERMINANT = np.linalg.slogdet(_PRECISION)[1]
_LEAST_RIDGE = 1e-9  # of functions of size 1
_LEAST_INFORMATION = 1e-6  # if the model leaves less than this share of a line unexplained, that is rounding
_LEAST_LOG = -60.0  # whose exponential float32 holds
_LEAST_UNEXPLAINED = 1e-4  # float32 resolves no less


def _signed(logs: np.ndarray, is_negative: np.ndarray) -> np.ndarray:
    """The values with these logs and signs, as shares of the largest in their row."""
    sizes = np.exp((logs - logs.max(axis=1, keepdims=True)).clip(_LEAST_LOG))
    return np.where(is_negative, -sizes, sizes)


def _are_signed(quantities: Quantities, monomials: Sequence[Monomial]) -> np.ndarray:
    return np.array([not quantities.is_positive(monomial) for monomial in monomials])


def curve_values(quantities: Quantities, monomials: Sequence[Monomial]) -> np.ndarray:
    """The values that the monomials' curves are in, with shape (n_monomials, n_rows).

    A positive monomial gives its log.
    """
    logs, is_negative = quantities.logs(monomials)
    is_signed = _are_signed(quantities, monomials)
    logs[is_signed] = _signed(logs[is_signed], is_negative[is_signed])
    return logs


def knots_of(values: np.ndarray) -> np.ndarray:
    """Each expression's knots, for values of shape (n_expressions, n_rows) with the rows in random order.

    The outer two are its extremes.
    """
    some = np.sort(values[:, :_ROWS_FOR_KNOTS], axis=1)
    knots = some[:, np.linspace(0, some.shape[1] - 1, _KNOTS).round().astype(int)]
    knots[:, 0] = values.min(axis=1)
    knots[:, -1] = values.max(axis=1)
    return knots


def curves_in(values: np.ndarray) -> np.ndarray:
    """The functions of each expression's curve, in shape (n_rows, n_functions). Their coefficients have variance 1."""
    functions = []
    for own, knots in zip(values, knots_of(values), strict=True):
        places = np.interp(own, knots, np.arange(_KNOTS))
        functions.append((1 - np.abs(places[:, None] - np.arange(_KNOTS))).clip(0) @ _ROOT_OF_COVARIANCE)
    return np.hstack(functions)


def directions_of(functions: np.ndarray, ridge: float) -> np.ndarray:
    """Q, of shape (n_rows, rank), such that QQᵀ·targets is the ridge regression on these functions."""
    strengths, directions = np.linalg.eigh(functions.T @ functions)
    is_kept = strengths > ridge
    return np.asarray(functions @ (directions[:, is_kept] / np.sqrt(strengths[is_kept] + ridge)))


def spanning(functions: np.ndarray) -> np.ndarray:
    """Orthonormal directions that span these functions."""
    functions = np.nan_to_num(functions, posinf=0, neginf=0)
    return directions_of(functions / (np.linalg.norm(functions, axis=0) + _LEAST_RIDGE), _LEAST_RIDGE)


class Fitness:
    """The model's `directions` and the `targets` are weighted. A curve's values are multiplied by the `roots`."""

    #: Whether an expression and its powers are the same to it.
    has_curves = True

    def __init__(
        self,
        quantities: Quantities,
        directions: np.ndarray,
        targets: np.ndarray,
        roots: np.ndarray,
        is_of_a_law: bool = False,
    ) -> None:
        self._is_of_a_law = is_of_a_law
        self.quantities = quantities
        self._count = len(targets)
        residuals = targets - directions @ (directions.T @ targets)
        #: The variance of the targets about the model, as the evidence estimates it.
        self.noise = float(residuals @ targets) / self._count
        roots = roots / math.sqrt(np.square(roots).mean())
        self._weight = np.square(roots)
        self._functions = np.column_stack([residuals / math.sqrt(self.noise or 1), directions]) * roots[:, None]
        #: For each leaf: the BIC's charge, and that of choosing among the columns.
        self.charge = math.log(self._count) / 2 + math.log(len(quantities.keys))

    def __call__(self, monomials: Sequence[Monomial]) -> np.ndarray:
        lengths = np.array([self.quantities.length(monomial) for monomial in monomials])
        values = curve_values(self.quantities, monomials)
        gains = self.gains(values)
        if self._is_of_a_law:  # the log of a factor that passes through 0 has a pole there
            is_signed = _are_signed(self.quantities, monomials)
            if is_signed.any():
                gains[is_signed] = np.maximum(gains[is_signed], self.gains(np.log(np.abs(values[is_signed]))))
        return np.asarray(gains - self.charge * lengths)

    def gains(self, values: np.ndarray) -> np.ndarray:
        """The gain in log evidence from a curve in each row of `values`."""
        grams, products = hat_sums(values, knots_of(values), self._weight, self._functions)
        shared = products[:, :, 1:]
        precisions = grams - shared @ shared.transpose(0, 2, 1) + _PRECISION
        correlations = products[:, :, :1].astype(float)
        explained = (correlations * np.linalg.solve(precisions, correlations)).sum(axis=(1, 2)) / self._count
        costs = np.linalg.slogdet(precisions)[1] - _LOG_DETERMINANT
        return np.asarray(-(self._count * np.log((1 - explained).clip(_LEAST_UNEXPLAINED)) + costs) / 2)


class LineFitness(Fitness):
    """The fitness of a straight line in the expression, in place of a curve."""

    has_curves = False

    def __call__(self, monomials: Sequence[Monomial]) -> np.ndarray:
        lines = _signed(*self.quantities.logs(monomials)) * self._weight**0.5
        products = lines @ (self._functions / self._weight[:, None] ** 0.5)
        information = np.square(lines).sum(axis=1) * (1 + _LEAST_INFORMATION) - np.square(products[:, 1:]).sum(axis=1)
        explained = np.nan_to_num(np.square(products[:, 0]) / information / self._count)
        gains = -self._count / 2 * np.log((1 - explained).clip(_LEAST_UNEXPLAINED))
        return np.asarray(gains - self.charge * np.array([self.quantities.length(each) for each in monomials]))
