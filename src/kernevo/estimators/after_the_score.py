"""What a fitted estimator offers beside its predictions. Its `model_` does the work."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from kernevo.model.fitted import Model
from kernevo.model.neighbours import Neighbours
from kernevo.model.parts import Importances
from kernevo.model.reasons import Explanation


class AfterTheScore:
    """Reasons, drift and a small model, for `EvolvedSVC` and `EvolvedSVR`."""

    model_: Model

    @property
    def _fitted_model(self) -> Model:
        check_is_fitted(self)
        return self.model_

    def _with_model(self, model: Model) -> Self:
        copied = copy.copy(self)
        vars(copied).update(vars(self), model_=model)  # a plain copy would lose a cluster's client
        return copied

    @property
    def importances(self) -> Importances:
        """`feature_importances_` as `shares`, with the `low` and `high` ends of their 95% intervals."""
        return self._fitted_model.importances

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each original column's share of the credit for the output. It is worked out when first asked for."""
        return self.importances.shares

    def explain(self, X: Any) -> Explanation:
        """Why each row gets its output: what each original column adds to that of a typical row.

        The result has `values`, `base_values`, `feature_names` and `data`, and `to_shap()` for `shap.plots`.
        """
        return self._fitted_model.explain(X)

    def neighbours(self, X: Any, count: int = 5) -> Neighbours:
        """The support vectors that are most like each row: their `rows` in training, from 0, and `similarities`."""
        return self._fitted_model.neighbours(X, count)

    def conformalized(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A copy whose intervals, or sets of classes, are calibrated on these rows, which `fit` must not have seen."""
        return self._with_model(self._fitted_model.conformalized(X, y, sample_weight))

    def drift(self, X: Any) -> dict[str, Any]:
        """Which columns have moved: `rows`, `warnings`, and `columns`, each with `name`, `distance` and `drifted`."""
        return self._fitted_model.drift(X)

    def compress(self, centres: int = 256) -> Model:
        """A new, fast model on synthetic centres, with no training row. A notice says how far its outputs moved."""
        return self._fitted_model.compress(centres)
