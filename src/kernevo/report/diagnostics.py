"""The section of a model's page on its held-out rows, as records for the template to lay out."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from kernevo.model.heads import ClassHead
from kernevo.report import diagnostic_charts
from kernevo.report.ranking import largest
from kernevo.report.scores import Outcome
from kernevo.svm.confusion import confusion

_MOST_CHARTED_CLASSES = 6  # the templates say "six"
_MOST_CLASSES_IN_MATRIX = 30  # more would not be legible


@dataclass(frozen=True, eq=False)
class ConfusionMatrix:
    """Rows of each true class (down) by predicted class (across), for the classes in `labels`.

    `counts` and `shares` have shape (n_labels, n_labels). A share is of all the true class's rows. `is_cut` says that
    there were too many classes to show them all.
    """

    labels: np.ndarray
    counts: np.ndarray
    shares: np.ndarray
    is_cut: bool


@dataclass(frozen=True)
class ClassificationSection:
    """A classifier on the held-out rows. `curve_charts` are by title."""

    matrix: ConfusionMatrix
    curve_charts: Mapping[str, Markup]
    calibration_chart: Markup


def classification_section(head: ClassHead, own: Outcome) -> ClassificationSection:
    """Charts a classifier's outcome. A class has curves only if some rows are in it and some are not."""
    n_classes = len(head.classes)
    totals = np.bincount(own.truth, own.weight, n_classes + 1)  # the last is of classes that training never saw
    charted = [head.positive] if n_classes == 2 else sorted(largest(totals[:n_classes], _MOST_CHARTED_CLASSES))
    codes = [code for code in charted if 0 < totals[code] < totals.sum()]
    curve_charts = {}
    if codes:
        labels = {code: head.classes[code] for code in codes}
        curve_charts = {
            "ROC curve": diagnostic_charts.roc(own, labels),
            "Precision and recall": diagnostic_charts.precision_recall(own, labels),
        }
    matrix = _confusion_matrix(head, own, totals[:n_classes])
    return ClassificationSection(matrix, curve_charts, diagnostic_charts.calibration(own))


def _confusion_matrix(head: ClassHead, own: Outcome, class_totals: np.ndarray) -> ConfusionMatrix:
    """Counts rows, whatever their weights, for the classes with the largest totals."""
    n_classes = len(head.classes)
    counts = confusion(own.truth, own.predicted, np.ones(own.n_rows), n_classes + 1)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    codes = sorted(largest(class_totals, _MOST_CLASSES_IN_MATRIX))
    cells = np.ix_(codes, codes)
    return ConfusionMatrix(head.classes[codes], counts[cells].astype(int), shares[cells], len(codes) < n_classes)


@dataclass(frozen=True)
class RegressionSection:
    """A regressor on the held-out rows."""

    predictions_chart: Markup
    residuals_chart: Markup


def regression_section(own: Outcome, target: str) -> RegressionSection:
    return RegressionSection(
        diagnostic_charts.predicted_against_actual(own, target), diagnostic_charts.residuals(own, target)
    )
