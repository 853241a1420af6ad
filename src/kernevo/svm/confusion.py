"""Weighted confusion matrices, and the metrics that follow from them."""

import numpy as np

_TINY = 1e-300  # in place of a denominator of 0, whose numerator is 0 too


def confusion(y: np.ndarray, predicted: np.ndarray, weight: np.ndarray, classes: int) -> np.ndarray:
    """The confusion matrix, of shape (classes, classes): true classes down, predicted classes across."""
    return np.bincount(y * classes + predicted, weight, classes * classes).reshape(classes, classes)


def confusion_merit(name: str, matrices: np.ndarray, positive: int) -> np.ndarray:
    """Scores confusion matrices of shape (..., n_classes, n_classes), and returns shape (...).

    `name` is "accuracy", "f1" or "balanced_accuracy"; any other gives the geometric mean of the recalls. F1 is that of
    the `positive` class if there are two, and otherwise the macro average. Classes without rows are left out.
    """
    hits = np.diagonal(matrices, axis1=-2, axis2=-1)
    support = matrices.sum(axis=-1)
    is_present = support > 0
    if name == "accuracy":
        return np.asarray(hits.sum(axis=-1) / support.sum(axis=-1))
    if name == "f1":
        predicted = matrices.sum(axis=-2)
        f1_by_class = 2 * hits / np.maximum(support + predicted, _TINY)
        if hits.shape[-1] == 2:
            return np.asarray(f1_by_class[..., positive])
        return np.asarray(f1_by_class.sum(axis=-1) / is_present.sum(axis=-1))
    recalls = hits / np.where(is_present, support, 1)
    if name == "balanced_accuracy":
        return np.asarray(recalls.sum(axis=-1) / is_present.sum(axis=-1))
    exponent = 1 / is_present.sum(axis=-1, keepdims=True)
    return np.asarray(np.prod(np.where(is_present, recalls, 1) ** exponent, axis=-1))
