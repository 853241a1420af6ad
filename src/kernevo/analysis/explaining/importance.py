"""How much of the variance of a model's output each column explains, even where other columns explain the same.

Shuffling one column hides its importance wherever correlated columns can stand in for it. So the output is regressed on
a curve for each column instead. The curves enter in many orders, and each is credited with its mean gain in R²
(Lindeman, Merenda and Gold, 1980). Early turns weigh most (Kwon and Zou, 2022), or many correlated columns would still
thin out the credit. What no curve explains, such as an interaction, goes to the columns whose shuffling changes it.
"""

import math
from dataclasses import dataclass

import numpy as np

from kernevo.analysis.columns import SeenColumns
from kernevo.analysis.explaining.shuffling import can_shuffle, probes_and_donors, shuffled_changes, shuffled_shares
from kernevo.data.features import Features
from kernevo.model.fitted import Model, once_a_model
from kernevo.model.summaries import Importances
from kernevo.runtime.machine import serial_blas

_MOST_ROWS = 2000
_FEWEST_ROWS = 40
_ROWS_A_PARAMETER = 6
_MOST_PLAYERS = 40
_MOST_PARAMETERS = 150
_KNOT_QUANTILES = (0.01, 0.2, 0.4, 0.6, 0.8, 0.99)
_MOST_DIRECTIONS = 10  # of one column's basis
_LEAST_SINGULAR_SHARE = 1e-6
_RIDGE = 1e-6  # of a parameter's sum of squares
_ORDERS = 200
_HALVES = 20
_ORDERS_OF_A_HALF = 10
_Z_95 = 1.96


@once_a_model
def importances_of(model: Model) -> Importances:
    """The importances on the support vectors. With few of those, or very many columns, they are `shuffled_shares`."""
    if model.compression:
        return model.compression.importances
    expansion = model.expansion
    columns = SeenColumns.of(model)
    with serial_blas():
        regression = None
        if can_shuffle(expansion, columns) and len(expansion.support) >= _FEWEST_ROWS:
            regression = _Regression.of(model, columns)
        if regression is None:
            shares = shuffled_shares(model)
            return Importances(shares, shares, shares)
        rng = np.random.default_rng(0)
        every_row = np.ones(len(regression.outputs), bool)
        shares, deviations = np.zeros((2, model.schema.width))
        shares[columns.places] = regression.shares(every_row, _ORDERS)
        # An estimate on a random half of the rows differs from the whole's as much as that does from the truth.
        halves = [
            regression.shares(rng.permutation(len(every_row)) % 2 == 0, _ORDERS_OF_A_HALF) for _ in range(_HALVES)
        ]
        deviations[columns.places] = np.std(halves, axis=0)
    return Importances(shares, np.maximum(shares - _Z_95 * deviations, 0), np.minimum(shares + _Z_95 * deviations, 1))


@dataclass(frozen=True, eq=False)
class _Regression:
    """A regression of some support vectors' `outputs` on a `design`. `owners` maps its columns to the user's.

    `changes` has shape (n_columns, n_probes, n_outputs). It says how the outputs of the `probes` among those rows move
    when one column comes from the `donors`.
    """

    outputs: np.ndarray
    design: np.ndarray
    owners: np.ndarray
    probes: np.ndarray
    donors: np.ndarray
    changes: np.ndarray

    @classmethod
    def of(cls, model: Model, columns: SeenColumns) -> "_Regression | None":
        """Sets up the regression, or returns None if the outputs do not vary or no column does."""
        expansion = model.expansion
        places = np.random.default_rng(0).permutation(len(expansion.support))[:_MOST_ROWS]
        rows = expansion.support[places]
        outputs = expansion(rows)
        if not np.isfinite(outputs).all() or not np.ptp(outputs, axis=0).any():
            return None
        outputs -= outputs.mean(axis=0)
        probes, donors = probes_and_donors(len(rows), len(columns))
        changes = shuffled_changes(expansion, columns, places[probes], places[donors], np.arange(len(columns)))
        bases = [_orthonormal(_basis(model, columns, rows, index)) for index in range(len(columns))]

        # Where there is no room for all, the columns come first that explain most, alone or in the model.
        alone = np.array([np.square(basis.T @ outputs).sum() for basis in bases]) / len(rows)
        order = np.argsort(-alone - np.square(changes).sum(axis=2).mean(axis=1) / 2, kind="stable")
        widths = np.array([basis.shape[1] for basis in bases])[order]
        room = min(_MOST_PARAMETERS, len(rows) // _ROWS_A_PARAMETER)
        has_room = (np.cumsum(widths) - widths < room) & (np.arange(len(order)) < _MOST_PLAYERS)
        if not widths[has_room].any():
            return None
        design = np.hstack([bases[index] for index in order[has_room]])
        return cls(outputs, design, np.repeat(order[has_room], widths[has_room]), probes, donors, changes)

    def shares(self, is_kept: np.ndarray, n_orders: int) -> np.ndarray:
        """Each column's share of the importance, measured on the flagged rows."""
        design = self.design[is_kept] - self.design[is_kept].mean(axis=0)
        outputs = self.outputs[is_kept] - self.outputs[is_kept].mean(axis=0)
        gram = design.T @ design + _RIDGE * np.eye(len(self.owners))
        products = design.T @ outputs
        total = np.square(outputs).sum()
        freedom = np.maximum(len(design) - 1 - np.arange(len(self.owners) + 1), 1)

        players, player_of = np.unique(self.owners, return_inverse=True)
        turns = _turns(len(players), n_orders)
        gains = np.zeros(turns.shape)
        for own_gains, own_turns in zip(gains, turns, strict=True):
            order = np.argsort(own_turns[player_of], kind="stable")
            steps = np.square(np.linalg.solve(np.linalg.cholesky(gram[np.ix_(order, order)]), products[order]))
            variances = (total - np.r_[0, np.cumsum(steps.sum(axis=1))]) / freedom  # so that chance gains nothing
            np.add.at(own_gains, player_of[order], -np.diff(variances))
        later = len(players) - turns
        explained = np.zeros(len(self.changes))
        explained[players] = np.average(gains, axis=0, weights=later * (later + 1))  # those of Beta(3, 1)

        left_over = max(variances[-1], 0)
        unexplained = self._unexplained_changes(np.linalg.solve(gram, products), is_kept)
        shares = explained.clip(min=0) + left_over * unexplained / (unexplained.sum() or 1)
        return shares / shares.sum() if shares.any() else np.full(len(shares), 1 / len(shares))

    def _unexplained_changes(self, coefficients: np.ndarray, is_kept: np.ndarray) -> np.ndarray:
        """Each column's squared changes that its curve does not explain, capped at its whole squared changes."""
        steps = self.design[self.donors] - self.design[self.probes]
        rest = self.changes.copy()
        for index in np.unique(self.owners):
            rest[index] -= steps[:, self.owners == index] @ coefficients[self.owners == index]
        is_probe_kept = is_kept[self.probes]
        sums = np.square([rest[:, is_probe_kept], self.changes[:, is_probe_kept]]).sum(axis=(2, 3))
        return np.asarray(sums.min(axis=0))


def _turns(n_players: int, n_orders: int) -> np.ndarray:
    """Each player's turn in at least `n_orders` orders. Rotating a random order gives every player every turn."""
    rng = np.random.default_rng(0)
    orders = [rng.permutation(n_players) for _ in range(math.ceil(n_orders / n_players))]
    return np.array([(order + shift) % n_players for order in orders for shift in range(n_players)])


def _basis(model: Model, columns: SeenColumns, rows: Features, index: int) -> np.ndarray:
    """Basis functions of one column: hat functions of a number, and flags.

    Strings and rare levels are represented by the model's own response to them.
    """
    parts = []
    for values in rows.matrix[:, columns.of_matrix == index].T:
        knots = np.unique(np.quantile(values, _KNOT_QUANTILES))
        is_flag = len(knots) <= 2 or (values.min() >= 0 and values.max() <= 1 and index in columns.of_codes)
        parts += [values] if is_flag else [np.interp(values, knots, peak) for peak in np.eye(len(knots))]
    coded = [columns.of_codes[place] for place in model.expansion.coded_places() if place is not None]
    if index in columns.of_strings or index in coded or len(parts) > _MOST_DIRECTIONS + 1:
        is_donated = np.tile(np.arange(len(columns)) == index, (len(rows), 1))
        responses = model.expansion(columns.mixed(rows[np.zeros(len(rows), int)], rows, is_donated))
        responses = np.nan_to_num(responses - responses[0], posinf=0, neginf=0)
        parts += list(responses.T / (responses.std() or 1))
    return np.column_stack(parts)


def _orthonormal(basis: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the strongest directions of the centred `basis`."""
    directions, strengths, _ = np.linalg.svd(basis - basis.mean(axis=0), full_matrices=False)
    is_strong = strengths > _LEAST_SINGULAR_SHARE * np.sqrt(len(basis))
    return np.asarray(directions[:, is_strong][:, :_MOST_DIRECTIONS])
