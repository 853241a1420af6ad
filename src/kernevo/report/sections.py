"""The sections of a model's page below its verdict and kernel, each a record for the template to lay out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from markupsafe import Markup

from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead
from kernevo.report import charts
from kernevo.report.effects import Decile, Effect, column_effect, decile_lift
from kernevo.report.generations import GenerationRow, GenerationTable, anova_sentence, by_generation
from kernevo.report.scores import Outcome
from kernevo.search.candidates import Candidate, best_of_each_size
from kernevo.svm.calibration import confusion
from kernevo.tables.levels import Levels
from kernevo.tables.schema import Column, Table

# These keep the page small and legible, however long the search or wide the table.
_MOST_GENERATIONS_IN_CHART = 120
_MOST_GENERATIONS_IN_HEAT_MAP = 60
_MOST_GENERATIONS_IN_TABLE = 200
_MOST_SIZES = 6
_MOST_BARS = 12
_MOST_EFFECTS = 4
_MOST_CURVES = 6  # the template says "six"
_MOST_CLASSES_IN_MATRIX = 30
_MOST_COLUMNS = 500

Item = TypeVar("Item")


@dataclass(frozen=True)
class SearchSection:
    """How the search went. There is no chart of usage if no formula has a base kernel or an operator."""

    progress_chart: Markup
    sizes_chart: Markup
    usage_chart: Markup | None
    best_by_size: Sequence[Candidate]
    rejected: int


def search_section(history: Sequence[Candidate], metric: str) -> SearchSection | None:
    """Charts a search, unless every candidate was rejected."""
    best_by_size = best_of_each_size(history)
    if not best_by_size:
        return None
    generations = by_generation(history)
    charted = _thinned(generations, _MOST_GENERATIONS_IN_CHART)
    usage_chart = None
    if any(generation.usage for generation in charted):
        usage_chart = charts.usage(_thinned(charted, _MOST_GENERATIONS_IN_HEAT_MAP))
    return SearchSection(
        progress_chart=charts.progress(charted, metric),
        sizes_chart=charts.sizes({best.kernel.size: best.score for best in best_by_size}, metric),
        usage_chart=usage_chart,
        best_by_size=best_by_size[:_MOST_SIZES],
        rejected=sum(generation.rejected for generation in generations),
    )


@dataclass(frozen=True)
class GenerationsSection:
    """The second paper's table, and its analysis of variance in words."""

    metric: str
    rows: Sequence[GenerationRow]
    sentence: str


def generations_section(table: GenerationTable) -> GenerationsSection:
    rows = table.summaries[:_MOST_GENERATIONS_IN_TABLE]
    return GenerationsSection(table.metric, rows, anova_sentence(table.analysis("test")))


@dataclass(frozen=True)
class Bar:
    """A column's share of the importance. `length` is relative to the longest bar."""

    name: str
    share: float
    length: float


@dataclass(frozen=True)
class ImportanceSection:
    """The columns that matter most. `effect_charts` are by column name."""

    bars: Sequence[Bar]
    effect_charts: Mapping[str, Markup]


def importance_section(model: Model, importances: np.ndarray, table: Table | None) -> ImportanceSection:
    """Ranks the columns by `importances`, of shape (n_columns,). With a table, it charts the effects of the first."""
    places = [place for place in _largest(importances, _MOST_BARS) if importances[place] > 0]
    bars = []
    for place in places:
        share = importances[place]
        bars.append(Bar(model.schema.names[place], share, length=share / importances.max()))
    effect_charts = {}
    if table is not None:
        for place in places[:_MOST_EFFECTS]:
            effect = column_effect(model, table, place)
            if effect is not None:
                effect_charts[effect.name] = _effect_chart(model, effect)
    return ImportanceSection(bars, effect_charts)


def _effect_chart(model: Model, effect: Effect) -> Markup:
    """Charts the mean prediction, or the probabilities of the classes that the column moves most."""
    if not isinstance(model.head, ClassHead):
        return charts.effect(effect, [], "mean prediction")
    codes = _charted_classes(model.head, priorities=np.ptp(effect.responses, axis=0))
    charted = replace(effect, responses=effect.responses[:, codes])
    return charts.effect(charted, list(model.head.classes[codes]), "mean probability")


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
class LiftTable:
    label: object
    deciles: Sequence[Decile]


@dataclass(frozen=True)
class ClassificationSection:
    """A classifier on the held-out rows. `curve_charts` are by title."""

    matrix: ConfusionMatrix
    curve_charts: Mapping[str, Markup]
    calibration_chart: Markup
    lift: LiftTable | None


def classification_section(head: ClassHead, own: Outcome) -> ClassificationSection:
    """Charts a classifier's outcome. A class has curves only if some rows are in it and some are not."""
    n_classes = len(head.classes)
    totals = np.bincount(own.truth, own.weight, n_classes + 1)  # the last is of classes that training never saw
    codes = [code for code in _charted_classes(head, totals[:n_classes]) if 0 < totals[code] < totals.sum()]
    curve_charts = {}
    lift = None
    if codes:
        labels = {code: head.classes[code] for code in codes}
        curve_charts = {
            "ROC curve": charts.roc(own, labels),
            "Precision and recall": charts.precision_recall(own, labels),
            "Gains": charts.gains(own, labels),
        }
        lifted = head.positive if head.positive in codes else codes[0]
        lift = LiftTable(labels[lifted], decile_lift(own, lifted))
    matrix = _confusion_matrix(head, own, totals[:n_classes])
    return ClassificationSection(matrix, curve_charts, charts.calibration(own), lift)


def _confusion_matrix(head: ClassHead, own: Outcome, class_totals: np.ndarray) -> ConfusionMatrix:
    """Counts rows, whatever their weights, for the classes with the largest totals."""
    n_classes = len(head.classes)
    counts = confusion(own.truth, own.predicted, np.ones(own.n_rows), n_classes + 1)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    codes = sorted(_largest(class_totals, _MOST_CLASSES_IN_MATRIX))
    cells = np.ix_(codes, codes)
    return ConfusionMatrix(head.classes[codes], counts[cells].astype(int), shares[cells], len(codes) < n_classes)


@dataclass(frozen=True)
class RegressionSection:
    """A regressor on the held-out rows."""

    predictions_chart: Markup
    residuals_chart: Markup


def regression_section(own: Outcome) -> RegressionSection:
    return RegressionSection(charts.predicted_against_actual(own), charts.residuals(own))


@dataclass(frozen=True)
class ColumnsSection:
    """How each column was read. `levels` are the categories', by column name."""

    columns: Sequence[Column]
    levels: Mapping[str, Levels]


def columns_section(model: Model) -> ColumnsSection:
    levels_by_name = {levels.column: levels for levels in model.encoder.levels}
    return ColumnsSection(model.schema.columns[:_MOST_COLUMNS], levels_by_name)


def _charted_classes(head: ClassHead, priorities: np.ndarray) -> list[int]:
    """The code of the positive class of two, or else those of the classes with the highest priorities."""
    if len(head.classes) == 2:
        return [head.positive]
    return sorted(_largest(priorities, _MOST_CURVES))


def _largest(values: np.ndarray, count: int) -> list[int]:
    """The indices of the largest values, the largest first. Ties keep their order."""
    return np.argsort(-values, kind="stable")[:count].tolist()


def _thinned(items: Sequence[Item], most: int) -> Sequence[Item]:
    """Evenly spaced items, starting with the first."""
    step = 1 + len(items) // most
    return items[::step]
