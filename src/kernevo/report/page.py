"""The HTML pages. Each is one file, needs no network, and holds no rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from platform import python_version
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from kernevo.files import PathLike, replacing
from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead
from kernevo.report import charts
from kernevo.report.effects import column_effect, decile_lift, gains_curve
from kernevo.report.formula import legend, terms_of
from kernevo.report.generations import GenerationTable, History, anova_sentence, by_generation
from kernevo.report.scores import LOSSES, TITLES, Outcome, metric_of, score_text
from kernevo.report.significance import ALPHA, holm, one_split_test
from kernevo.svm.calibration import confusion
from kernevo.tables.schema import Table
from kernevo.version import __version__

OWN = "Evolved kernel"
_MOST_CURVES, _MOST_IN_MATRIX, _MOST_COLUMNS, _MOST_GENERATIONS = 6, 30, 500, 120


@dataclass(frozen=True, eq=False)
class Evidence:
    """`table` has rows on which to show effects. `outcomes` are on unseen rows: the model's first, then baselines'."""

    model: Model
    history: History
    importances: np.ndarray
    table: Table | None
    outcomes: Mapping[str, Outcome] = field(default_factory=dict)
    generation_table: GenerationTable | None = None
    notes: tuple[str, ...] = ()


def write_page(path: PathLike, template: str, **context: Any) -> None:
    environment = Environment(
        loader=PackageLoader("kernevo.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    libraries = {name: version(name) for name in ("numpy", "numba", "scikit-learn", "polars")}
    versions = {"kernevo": __version__, "Python": python_version(), **libraries}
    text = environment.get_template(template).render(versions=versions, titles=TITLES, score_text=score_text, **context)
    with replacing(path) as stream:
        stream.write(text.encode(errors="replace"))


def write_model_page(path: PathLike, evidence: Evidence) -> None:
    model, own = evidence.model, evidence.outcomes.get(OWN)
    table = evidence.generation_table and evidence.generation_table.as_dict()
    write_page(
        path,
        "model.html",
        model=model,
        origin=model.origin,
        notes=evidence.notes,
        verdict=own and _verdict(evidence, own),
        terms=terms_of(model.origin.kernel),
        legend=legend(model.origin.kernel),
        search=_search(evidence.history, model.origin.scoring),
        generation_table=table and table | {"sentence": anova_sentence(table["anova"]["test"])},
        columns=_columns(evidence),
        classes=own and model.task == "classification" and _classes(model.class_head, own),
        values=own and model.task == "regression" and [charts.predicted_against_actual(own), charts.residuals(own)],
    )


def _headline_metric(model: Model, own: Outcome) -> str:
    """The metric that was asked for. For the default, accuracy, unless one class is so common that it says little."""
    metric = metric_of(model.origin.scoring)
    if metric not in (None, "log_loss") and np.isfinite(own.score(str(metric))):
        return str(metric)
    if own.probabilities is None:
        return "rmse"
    is_lopsided = np.bincount(own.truth).max() > 0.8 * len(own.truth)
    return "roc_auc" if is_lopsided and np.isfinite(own.score("roc_auc")) else "accuracy"


def _verdict(evidence: Evidence, own: Outcome) -> dict[str, Any]:
    metric = _headline_metric(evidence.model, own)
    sign = -1 if metric in LOSSES else 1
    rows = [(name, o.score(metric), *o.interval(metric), o is own) for name, o in evidence.outcomes.items()]
    others = {name: outcome for name, outcome in evidence.outcomes.items() if outcome is not own}
    tests = [one_split_test(own, other, metric) for other in others.values()]
    findings: dict[str, list[str]] = {"It beats": [], "No difference is shown from": [], "It loses to": []}
    for (name, other), p in zip(others.items(), holm([p for _, p in tests]), strict=True):
        is_ahead = sign * (own.score(metric) - other.score(metric)) > 0
        finding = "No difference is shown from" if p >= ALPHA else "It beats" if is_ahead else "It loses to"
        findings[finding].append(f"the {name[0].lower()}{name[1:]}")
    return {
        "metric": metric,
        "own": rows[0],
        "sentences": [
            f"{opening} {' and '.join(filter(None, [', '.join(names[:-1]), names[-1]]))}."
            for opening, names in findings.items()
            if names
        ],
        "test": tests[0][0] if tests else None,
        "chart": charts.intervals(rows, metric, TITLES[metric]),
        "metrics": own.metrics,
        "scores": {name: outcome.scores for name, outcome in evidence.outcomes.items()},
        "rows": len(own.truth),
    }


def _search(history: History, metric: str) -> dict[str, Any] | None:
    usable = sorted(
        (row for row in history if row["status"] == "ok"), key=lambda row: (row["score"], -row["candidate"])
    )
    if not usable:
        return None
    by_size = sorted({row["size"]: row for row in usable}.items())
    generations = by_generation(history)
    shown = generations[:: 1 + len(generations) // _MOST_GENERATIONS]
    return {
        "progress": charts.progress(shown, metric),
        "sizes": charts.sizes([(size, row["score"]) for size, row in by_size], metric),
        "usage": any(row["usage"] for row in shown) and charts.usage(shown[:: 1 + len(shown) // 60]),
        "by_size": [row for _, row in by_size[:6]],
        "rejected": sum(row["rejected"] for row in generations),
    }


def _shown_classes(head: ClassHead, counts: np.ndarray) -> dict[int, object]:
    codes = (
        [head.positive]
        if len(head.classes) == 2
        else sorted(np.argsort(-counts[: len(head.classes)], kind="stable")[:_MOST_CURVES])
    )
    return {int(k): head.classes[k] for k in codes}


def _columns(evidence: Evidence) -> dict[str, Any]:
    model, importances = evidence.model, evidence.importances
    names, order = model.schema.names, [k for k in np.argsort(-importances, kind="stable")[:12] if importances[k] > 0]
    effects = []
    for place in order[:4] if evidence.table is not None else ():
        if effect := column_effect(model, evidence.table, place):  # type: ignore[arg-type]
            classes: Mapping[int, object] = {0: ""}
            if isinstance(model.head, ClassHead):
                classes = _shown_classes(model.head, np.ptp(effect.responses, axis=0))
            meaning = "mean probability" if model.task == "classification" else "mean prediction"
            shown = replace(effect, responses=effect.responses[:, list(classes)])
            effects.append((effect.name, charts.effect(shown, list(classes.values()), meaning)))
    return {
        "bars": [(names[k], importances[k], importances[k] / importances.max()) for k in order],
        "effects": effects,
        "read": model.schema.columns[:_MOST_COLUMNS],
        "levels": {levels.column: levels for levels in model.encoder.levels},
    }


def _classes(head: ClassHead, own: Outcome) -> dict[str, Any]:
    count = len(head.classes)
    counts = np.bincount(own.truth, own.weight, count + 1)
    classes = {k: name for k, name in _shown_classes(head, counts).items() if 0 < counts[k] < counts.sum()}
    matrix = confusion(own.truth, own.predicted, np.ones(len(own.truth)), count + 1)
    kept = np.sort(np.argsort(-counts[:count], kind="stable")[:_MOST_IN_MATRIX])
    lifted = head.positive if head.positive in classes else next(iter(classes), None)
    return {
        "names": head.classes[kept],
        "is_cut": len(kept) < count,
        "matrix": [[(int(matrix[a, b]), matrix[a, b] / max(1, matrix[a].sum())) for b in kept] for a in kept],
        "calibration": charts.calibration(own),
        "curves": classes
        and {
            "ROC curve": charts.roc(own, classes),
            "Precision and recall": charts.precision_recall(own, classes),
            "Gains": charts.gains({name: gains_curve(own, k) for k, name in classes.items()}),
        },
        "lift": None if lifted is None else (head.classes[lifted], decile_lift(own, lifted)),
    }
