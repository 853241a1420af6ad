"""The public methods of a fitted estimator and of a loaded model. Each hands its `model_` to a function."""

import copy
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from kernevo.analysis.captions import compression_text
from kernevo.analysis.compression.distilling import compressed
from kernevo.analysis.drift import drift_of
from kernevo.analysis.equations import equation_text
from kernevo.analysis.explaining.importance import importances_of
from kernevo.analysis.explaining.neighbours import Neighbours, check_neighbours, nearest
from kernevo.analysis.explaining.reason_words import reasons_in_words
from kernevo.analysis.explaining.reasons import Explanation, explain
from kernevo.analysis.terms.summaries import TermSummary, term_summaries
from kernevo.analysis.uncertainty.intervals import conformalized, predict_interval, predict_set
from kernevo.errors import InputError, notify, quoted
from kernevo.kernels import Kernel
from kernevo.model import Model, read_model, write_model
from kernevo.model.expansion import Blended
from kernevo.model.heads import ClassHead
from kernevo.model.summaries import Compression, Importances
from kernevo.output.files import PathLike
from kernevo.strings.encoders import EncoderChoice
from kernevo.tables.columns.given_labels import known_targets
from kernevo.tables.columns.targets import class_codes

if TYPE_CHECKING:
    import polars as pl


class ModelMethods:
    """What a model of any task offers."""

    model_: Model
    n_jobs: int | None

    @property
    def _fitted_model(self) -> Model:
        """An estimator overrides this, to refuse until it is fitted."""
        return self.model_

    def _with_model(self, model: Model) -> Self:
        copied = copy.copy(self)
        vars(copied).update(vars(self), model_=model)  # a plain copy would lose a cluster's client
        return copied

    @property
    def kernel_(self) -> Kernel:
        """The formula to read, fitted. It takes raw rows."""
        return self._fitted_model.kernel

    @property
    def C_(self) -> float:
        """The C of `kernel_`."""
        return self._fitted_model.origin.C

    @property
    def ensemble_(self) -> list[Blended]:
        """The blend that predicts, as (kernel, C, weight)."""
        return self._fitted_model.blend

    @property
    def terms_(self) -> list[TermSummary]:
        """The terms of `kernel_`, the largest first and any remainder last, each with its share and its sentence."""
        return term_summaries(self._fitted_model)

    @property
    def time_column_(self) -> str | None:
        """The column that tells the model the time, whether it was given or recognised."""
        return self._fitted_model.origin.time_column

    @property
    def importances(self) -> Importances:
        """`feature_importances_` as `shares`, with the `low` and `high` ends of their 95% intervals."""
        return importances_of(self._fitted_model)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each original column's share of the credit for the output. It is worked out when first asked for."""
        return self.importances.shares

    def predict(self, X: Any) -> np.ndarray:
        """A label or a number for each raw row, in shape (n_rows,)."""
        return self._fitted_model.predict(X, self.n_jobs)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, or R², on the rows that have a target. Targets are read as `fit` reads them."""
        predicted = self.predict(X)
        is_known, truth, weight = known_targets(y, sample_weight, len(predicted))
        head = self.model_.head
        if isinstance(head, ClassHead):
            is_right = class_codes(predicted[is_known], head.classes) == class_codes(truth, head.classes)
            return float(np.average(is_right, weights=weight))
        truth = truth.astype(float)
        error = np.average(np.square(predicted[is_known] - truth), weights=weight)
        variance = np.average(np.square(truth - np.average(truth, weights=weight)), weights=weight)
        if len(truth) < 2:
            return np.nan
        return float(1 - error / variance) if variance else float(error == 0)

    def gram(self, X: Any, Z: Any = None) -> np.ndarray:
        """The Gram matrix of `kernel_` between raw rows, of shape (n_rows_X, n_rows_Z). By default `Z` is `X`."""
        return self.kernel_(X, Z)

    def explain(self, X: Any) -> Explanation:
        """Why each row gets its output: what each original column adds to that of a typical row.

        Returns
        -------
        Explanation
            It has `values`, `base_values`, `feature_names` and `data`, and `to_shap()` for `shap.plots`.
        """
        return explain(self._fitted_model, X)

    def reasons(self, X: Any, count: int = 3) -> list[list[str]]:
        """Each row's `count` largest reasons, as sentences. One on a column of text names the words that pushed."""
        if not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"count must be a whole number of at least 1, not {quoted(count)}.")
        model = self._fitted_model
        table = model.table(X)
        by_row = reasons_in_words(model, table, model.values(table, self.n_jobs), count, self.n_jobs)
        return [list(filter(None, sentences)) for sentences in by_row]

    def neighbours(self, X: Any, count: int = 5) -> Neighbours:
        """The support vectors that are most like each row, under `kernel_`.

        Returns
        -------
        Neighbours
            `rows` are their places in the training table, from 0, and `similarities` are 1 for equal rows. Both have
            shape (n_rows, count).
        """
        model = self._fitted_model
        check_neighbours(model, count)
        return nearest(model, model.features(model.table(X)), count)

    def conformalized(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A copy whose intervals, or sets of classes, are calibrated on these rows, which `fit` must not have seen."""
        return self._with_model(conformalized(self._fitted_model, X, y, sample_weight))

    def drift(self, X: Any) -> dict[str, Any]:
        """Finds the columns whose distribution in these rows differs from that in the training rows.

        Returns
        -------
        dict
            `rows`; `warnings`, a list of sentences; and `columns`, each with its `name`, a `distance` from 0 to 1, and
            whether it has `drifted`.
        """
        model = self._fitted_model
        return drift_of(model, map(model.table, [X]))

    def compress(self, centres: int = 256) -> "LoadedModel":
        """A new, fast model on synthetic centres, with no training row. A notice says how far its outputs moved.

        Parameters
        ----------
        centres : int, default=256
            The most centres to use. There is at most one for every three distinct training rows.

        Returns
        -------
        LoadedModel
            It offers all that this one does but `neighbours`. Its `compression.movement` has the figures.
        """
        small = compressed(self._fitted_model, centres)
        notify(compression_text(small))
        return LoadedModel(small)

    def save(self, path: PathLike) -> None:
        """Writes a model file, which `kernevo.load` reads. It holds no pickle."""
        write_model(self._fitted_model, path)

    def to_onnx(self, path: PathLike) -> None:
        """Writes an ONNX model, once onnxruntime has agreed with this one on probe rows."""
        from kernevo.analysis.onnx.export import export

        export(self._fitted_model, path)


class ClassifierMethods(ModelMethods):
    """What a model of classes offers besides."""

    @property
    def classes_(self) -> np.ndarray:
        return self._fitted_model.class_head.classes

    @property
    def threshold_(self) -> float | None:
        """With two classes, the probability of the positive class above which it is predicted."""
        return self._fitted_model.class_head.threshold

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, of shape (n_rows, n_classes), in the order of `classes_`."""
        return self._fitted_model.predict_proba(X, self.n_jobs)

    def decision_function(self, X: Any) -> np.ndarray:
        """Values whose sign, in shape (n_rows,), or whose largest, in shape (n_rows, n_classes), is the prediction."""
        model = self._fitted_model
        return model.values(X, self.n_jobs, finish=model.class_head.decisions)

    def predict_set(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Flags of shape (n_rows, n_classes). About `coverage` of the new rows of each class have it flagged."""
        return predict_set(self._fitted_model, X, coverage)

    def with_threshold(self, threshold: float) -> Self:
        """A copy that predicts the positive class of two above this probability. Its probabilities are the same."""
        return self._with_model(self._fitted_model.with_threshold(threshold))


class RegressorMethods(ModelMethods):
    """What a model of numbers offers besides."""

    @property
    def equation_(self) -> str | None:
        """The right side of the formula's closed form in the user's units, such as ``365.2 * axis**1.5 / mass**0.5``.

        None if it has no closed form. With names that are identifiers, NumPy and SymPy can evaluate it.
        """
        return equation_text(self._fitted_model)

    @property
    def loss_(self) -> str:
        """The loss that was minimised: "squared_error", "poisson", "gamma", "tweedie" or "quantile"."""
        return self._fitted_model.value_head.loss.name

    @property
    def series_column_(self) -> str | list[str] | None:
        """The column, or columns, that name a row's series, whether they were given or recognised."""
        return self._fitted_model.schema.series_column

    def forecast(self, horizon: int, X: Any = None, coverage: float = 0.9) -> "pl.DataFrame":
        """The next steps of every series, each from its own last time.

        Parameters
        ----------
        horizon : int
            The number of steps.
        X : data frame, optional
            The other columns at those times, where the model reads any. Rows are matched by key and time. Without the
            key a row serves every series, and without the time the rows are taken in order.
        coverage : float, default=0.9

        Returns
        -------
        polars.DataFrame
            The key, the time, `prediction`, `lower` and `upper`.
        """
        from kernevo.analysis.forecasting import forecast

        return forecast(self._fitted_model, horizon, X, coverage)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """For each row the ends of an interval, in shape (n_rows, 2). About `coverage` of new targets lie in theirs."""
        return predict_interval(self._fitted_model, X, coverage)


class LoadedModel(ClassifierMethods, RegressorMethods):
    """What `load` and `compress` return. It takes raw tables, and scikit-learn's tools take it for an estimator."""

    n_jobs = None

    def __init__(self, model: Model) -> None:
        self.model_ = model

    def __repr__(self) -> str:
        return repr(self.model_)

    @property
    def compression(self) -> Compression | None:
        """For a compressed model, `movement` says how far its outputs lie from the full model's."""
        return self.model_.compression

    @property
    def n_features_in_(self) -> int:
        return self.model_.schema.width

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.model_.schema.named:
            raise AttributeError("This model was fitted on columns with no names.")
        return np.array(self.model_.schema.names, dtype=object)

    def fit(self, X: Any = None, y: Any = None, **options: Any) -> NoReturn:
        """Always raises. It exists because scikit-learn's tools accept only an estimator that has a `fit`."""
        raise InputError(
            "A loaded model cannot be fitted again. Fit an EvolvedSVC or EvolvedSVR with kernel=str(model.kernel_); "
            "or, for a tool that calls fit, wrap this model in sklearn.frozen.FrozenEstimator."
        )

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from kernevo.serving.scikit_learn import tags_of

        return tags_of(is_classifier=isinstance(self.model_.head, ClassHead))

    def __sklearn_clone__(self) -> Self:
        return self  # it never changes


def load(path: PathLike, text_encoder: EncoderChoice = None) -> LoadedModel:
    """Reads a saved model.

    Parameters
    ----------
    path : str or path
        A file that `save` or `kernevo fit` wrote, in this release or an earlier one.
    text_encoder : str, path or False, optional
        The name or folder of the text encoder that the model was fitted with. Only the default one is ever downloaded
        or run without this. False runs none.

    Returns
    -------
    LoadedModel
        It predicts, explains and is compressed as the estimator that made it is.
    """
    return LoadedModel(read_model(path, text_encoder))
