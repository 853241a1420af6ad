"""Why a model says what it does: importances, reasons and neighbours."""

from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from kernevo import limits
from kernevo.data.features import Features
from kernevo.errors import InputError, counted, quoted
from kernevo.model.importance import importances_of
from kernevo.model.neighbours import Neighbours, nearest, norms
from kernevo.model.parts import Importances
from kernevo.model.predictor import Predictor, check_finite, count_overflows
from kernevo.model.reasons import Explainer, Explanation, cells_of
from kernevo.runtime.machine import thread_count
from kernevo.tables.schema import Table


class Explaining(Predictor):
    """The part of a `Model` that explains."""

    @cached_property
    def importances(self) -> Importances:
        """Each column's share of the credit for the output, with error bars. It is worked out when first asked for."""
        return self.compression.importances if self.compression else importances_of(self)

    @property
    def feature_importances_(self) -> np.ndarray:
        return self.importances.shares

    def explain(self, X: Any) -> Explanation:
        """Why each row gets its output: what each original column adds to that of a typical row.

        Returns
        -------
        Explanation
            It has `values`, `base_values`, `feature_names` and `data`, and `to_shap()` for `shap.plots`.
        """
        table = self.schema.table(X)
        n_outputs = self.head.n_classes if self.head.n_classes > 2 else 1
        if len(table) * self.schema.width * n_outputs > limits.EXPLAINED_VALUES:
            most = limits.EXPLAINED_VALUES // (self.schema.width * n_outputs)
            raise InputError(
                f"Reasons can be held for {counted(most, 'row')} of this width at a time, not {len(table):,}."
            )
        features = self._watched(table)
        values = self.expansion(features)
        check_finite(count_overflows(values))
        return self.explanation_of(table, features, values)

    def explanation_of(
        self, table: Table, features: Features, values: np.ndarray, n_jobs: int | None = None
    ) -> Explanation:
        reasons = self._explainer(features, values, thread_count(n_jobs))
        base_values = np.tile(self._explainer.base, (len(table), 1))
        if self.head.n_classes <= 2:
            reasons = reasons[:, :, 0]
            base_values = base_values[:, 0]
        return Explanation(reasons, base_values, list(self.schema.names), cells_of(table))

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self)

    def neighbours(self, X: Any, count: int = 5) -> Neighbours:
        """The support vectors that are most like each row, under `kernel_`.

        Returns
        -------
        Neighbours
            `rows` are their places in the training table, from 0, and `similarities` are 1 for equal rows. Both have
            shape (n_rows, count).
        """
        self.check_neighbours(count)
        return self.neighbours_of(self._watched(self.schema.table(X)), count)

    def _watched(self, table: Table) -> Features:
        """The encoded rows, with the warnings that predicting them gives."""
        watch = self.watch()
        features = self.encoder(table, watch.unseen)
        watch.see(table)
        watch.warn()
        return features

    def check_neighbours(self, count: object) -> None:
        if self.compression:
            raise InputError("A compressed model holds no training rows, so it has no neighbours. Ask the full model.")
        if self.expansion.row_numbers is None:
            raise InputError("A model file of version 1 does not number its support vectors. Fit it again.")
        most = len(self.expansion.support)
        if not most:
            raise InputError("This model is a constant, with no support vectors to be neighbours.")
        if isinstance(count, bool) or not isinstance(count, Integral) or not 1 <= int(count) <= most:
            raise InputError(
                f"count (--neighbours) is a whole number from 1 to the model's {counted(most, 'support vector')}, "
                f"not {quoted(count)}."
            )

    def neighbours_of(self, features: Features, count: int) -> Neighbours:
        return nearest(self.expansion, self.origin.kernel, self._support_norms, features, count)

    @cached_property
    def _support_norms(self) -> np.ndarray:
        return norms(self.expansion, self.origin.kernel, self.expansion.support)
