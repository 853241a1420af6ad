"""`EvolvedSVC` and `EvolvedSVR`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from sklearn.base import ClassifierMixin, RegressorMixin

from kernevo.estimators.base import Evolved
from kernevo.estimators.docstrings import with_shared_docstring
from kernevo.estimators.loss_arguments import transform_name
from kernevo.kernels import Kernel
from kernevo.output.files import PathLike
from kernevo.serving.facade import ClassifierMethods, ModelMethods, RegressorMethods
from kernevo.strategies import Strategy
from kernevo.strings.encoders import EncoderChoice


@with_shared_docstring
class EvolvedSVC(ClassifierMixin, Evolved, ClassifierMethods):
    """A support vector classifier that finds its own kernel. It takes raw tables: text, missing values, any scale.

    Parameters
    ----------
    {parameters}
    class_weight : "balanced" or dict, optional
        The cost of an error in each class. Weights move the decision, and probabilities stay at the true rate.
    pos_label : optional
        The class of interest, for metrics such as F1 and for `threshold_`. The default is the rarest.

    Attributes
    ----------
    {attributes}
    classes_ : ndarray of shape (n_classes,)
    threshold_ : float or None
        With two classes, the probability of the positive class above which it is predicted.
    """

    def __init__(
        self,
        method: str | Strategy = "auto",
        *,
        scoring: Any = None,
        kernel: Kernel | str | None = None,
        tune_kernel: bool = False,
        C: float | None = None,
        seed_kernels: Sequence[Kernel | str] | None = None,
        max_evaluations: int | None = None,
        time_limit: float | None = None,
        cv: Any = None,
        ensemble_size: int | None = None,
        class_weight: Any = None,
        pos_label: Any = None,
        column_types: Mapping[str, str] | None = None,
        n_jobs: int | None = None,
        memory_limit: float | str | None = None,
        random_state: Any = None,
        checkpoint: PathLike | None = None,
        client: Any = None,
        verbose: int = 0,
        keep_outliers: bool = False,
        time_column: str | int | Literal[False] | None = None,
        text_encoder: EncoderChoice = None,
    ) -> None:
        super().__init__(
            method,
            scoring=scoring,
            kernel=kernel,
            tune_kernel=tune_kernel,
            C=C,
            seed_kernels=seed_kernels,
            max_evaluations=max_evaluations,
            time_limit=time_limit,
            cv=cv,
            ensemble_size=ensemble_size,
            column_types=column_types,
            n_jobs=n_jobs,
            memory_limit=memory_limit,
            random_state=random_state,
            checkpoint=checkpoint,
            client=client,
            verbose=verbose,
            keep_outliers=keep_outliers,
            time_column=time_column,
            text_encoder=text_encoder,
        )
        self.class_weight = class_weight
        self.pos_label = pos_label

    score = ModelMethods.score  # scikit-learn's would not read labels as `fit` does


@with_shared_docstring
class EvolvedSVR(RegressorMixin, Evolved, RegressorMethods):
    """A support vector regressor that finds its own kernel. It takes raw tables: text, missing values, any scale.

    Parameters
    ----------
    {parameters}
    loss : {{"auto", "squared_error", "poisson", "gamma", "tweedie", "quantile"}}, default="auto"
        All but the last predict the mean. The three deviances are for counts, positive amounts, and amounts with
        zeros; they have a log link, and Tweedie's has the power 1.5. "auto" chooses from the target and pilot fits.
    quantile : float, default=0.5
        The one that the loss "quantile" predicts. Any other value than 0.5 implies that loss.
    exposure_column : str or int, optional
        The name or position of a column, such as a policy's years, to which every prediction is proportional.
    series_column : str, int, list of them or False, optional
        The columns that name a row's series. By default, the categories that make each time unique. False is none.
    target_transform : {{"auto", None, "log", "sqrt"}}, default="auto"
        The scale on which the squared error or a quantile is learned. Predictions stay in the target's own units.
        "auto" takes a transform where a pilot fit gains by it, in the methods "auto" and "random" without `kernel`.

    Attributes
    ----------
    {attributes}
    series_column_ : str, list of str or None
        What names a row's series, whether it was given or recognised.
    loss_ : str
        The loss that the model uses.
    target_transform_ : str or None
        The transform that the model uses.
    """

    def __init__(
        self,
        method: str | Strategy = "auto",
        *,
        scoring: Any = None,
        kernel: Kernel | str | None = None,
        tune_kernel: bool = False,
        C: float | None = None,
        seed_kernels: Sequence[Kernel | str] | None = None,
        max_evaluations: int | None = None,
        time_limit: float | None = None,
        cv: Any = None,
        ensemble_size: int | None = None,
        column_types: Mapping[str, str] | None = None,
        n_jobs: int | None = None,
        memory_limit: float | str | None = None,
        random_state: Any = None,
        checkpoint: PathLike | None = None,
        client: Any = None,
        verbose: int = 0,
        keep_outliers: bool = False,
        loss: str = "auto",
        quantile: float = 0.5,
        exposure_column: str | int | None = None,
        target_transform: str | None = "auto",
        time_column: str | int | Literal[False] | None = None,
        series_column: str | int | Sequence[str | int] | Literal[False] | None = None,
        text_encoder: EncoderChoice = None,
    ) -> None:
        super().__init__(
            method,
            scoring=scoring,
            kernel=kernel,
            tune_kernel=tune_kernel,
            C=C,
            seed_kernels=seed_kernels,
            max_evaluations=max_evaluations,
            time_limit=time_limit,
            cv=cv,
            ensemble_size=ensemble_size,
            column_types=column_types,
            n_jobs=n_jobs,
            memory_limit=memory_limit,
            random_state=random_state,
            checkpoint=checkpoint,
            client=client,
            verbose=verbose,
            keep_outliers=keep_outliers,
            time_column=time_column,
            text_encoder=text_encoder,
        )
        self.loss = loss
        self.quantile = quantile
        self.exposure_column = exposure_column
        self.target_transform = target_transform
        self.series_column = series_column

    @property
    def target_transform_(self) -> str | None:
        """The transform that the model uses: "log", "sqrt" or None."""
        return transform_name(self.model_.head)

    score = ModelMethods.score  # scikit-learn's would not read targets as `fit` does
