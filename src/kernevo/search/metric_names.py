"""What a user may call a metric."""

from collections.abc import Callable
from typing import TypeAlias

from sklearn import metrics

from kernevo.errors import InputError, quoted

#: One of scikit-learn's scorer names, "g_mean", or a user's function.
Measure: TypeAlias = str | Callable[..., float]

#: The metrics for which a threshold is tuned.
THRESHOLDED = ("g_mean", "f1", "balanced_accuracy")

_ALIASES = {
    "log_loss": "neg_log_loss",
    "rmse": "neg_root_mean_squared_error",
    "mse": "neg_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "auc": "roc_auc",
    "gmean": "g_mean",
}
_OF_RANKINGS = ("roc_auc_score", "average_precision_score")
_SHARES_EXPLAINED = ("r2", "explained_variance", "d2_absolute_error_score")


def name_of(metric: Measure) -> str:
    if isinstance(metric, str):
        return metric
    return getattr(metric, "__name__", None) or repr(metric).split(" at 0x")[0]


def known_metric(scorer: Callable[..., float]) -> str | None:
    """The scorer's name for a function of scikit-learn's that is a loss, or that needs scores and not labels."""
    name = getattr(scorer, "__name__", "")
    is_loss = name.endswith(("_loss", "_error", "_deviance"))
    if getattr(metrics, name, None) is not scorer or not (is_loss or name in _OF_RANKINGS):
        return None
    for spelling in (name.removesuffix("_score"), f"neg_{name}", f"neg_{name.removesuffix('_loss')}"):
        if spelling in metrics.get_scorer_names():
            return spelling
    raise InputError(
        f"{name} is a loss, and a greater score must be better. Give make_scorer({name}, greater_is_better=False)."
    )


def metric_name(scoring: str, is_classification: bool) -> str:
    """scikit-learn's name for a metric, once it is checked against the task."""
    name = scoring.lower().replace("-", "_")
    name = _ALIASES.get(name, name)
    if name != "g_mean" and name not in metrics.get_scorer_names():
        raise InputError(
            f"Unknown metric {quoted(scoring)}. Use accuracy, g_mean, f1, balanced_accuracy, roc_auc, neg_log_loss, "
            "rmse, mae, r2, or another of scikit-learn's scorer names."
        )
    is_for_regression = name.endswith(("_error", "_deviance")) or name in _SHARES_EXPLAINED
    if is_for_regression == is_classification:
        task = "regression" if is_for_regression else "classification"
        raise InputError(f"The metric {quoted(scoring)} is for {task}.")
    return name
