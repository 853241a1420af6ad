"""The HTML pages. Each is one file, needs no network, and holds no rows but for a forecast's targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from platform import python_version

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from kernevo.files import PathLike, replacing
from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead
from kernevo.report import sections
from kernevo.report.formula import legend, terms_of
from kernevo.report.formula_scores import formula_scores
from kernevo.report.generations import GenerationTable
from kernevo.report.pushes import pushes_section
from kernevo.report.scores import TITLES, Outcome, score_text
from kernevo.report.terms_section import terms_section
from kernevo.report.time_section import time_section
from kernevo.report.verdict import verdict_of
from kernevo.search.candidates import Candidate
from kernevo.tables.labelled import Dataset
from kernevo.version import __version__

#: The name of the model's own outcome, among its baselines'.
OWN = "Evolved kernel"
_LIBRARIES = ("numpy", "numba", "scikit-learn", "polars")


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a model's page is made from.

    `importances` has shape (n_columns,). A pickled estimator has no `training` rows. `outcomes` are on the `test`
    rows: the model's first, under `OWN`, and then the baselines'.
    """

    model: Model
    history: Sequence[Candidate]
    importances: np.ndarray
    training: Dataset | None
    test: Dataset | None
    outcomes: Mapping[str, Outcome] = field(default_factory=dict)
    generation_table: GenerationTable | None = None
    notes: tuple[str, ...] = ()
    n_jobs: int | None = None


@dataclass(frozen=True, repr=False)
class Report:
    """One self-contained page."""

    html: str

    def save(self, path: PathLike) -> None:
        with replacing(path) as stream:
            stream.write(self.html.encode(errors="replace"))


def model_page(evidence: Evidence) -> Report:
    """The report on one model. A section for which there is no evidence is left out."""
    model = evidence.model
    tables = [rows.table for rows in (evidence.training, evidence.test) if rows is not None]
    verdict = None
    alone = None
    classification = None
    regression = None
    if OWN in evidence.outcomes:
        verdict = verdict_of(evidence.outcomes, OWN, model.origin.scoring)
        if isinstance(model.head, ClassHead):
            classification = sections.classification_section(model.head, verdict.own)
        else:
            regression = sections.regression_section(verdict.own)
    if evidence.test is not None:
        alone = formula_scores(model, evidence.test, evidence.n_jobs)
    generations = None
    if evidence.generation_table is not None:
        generations = sections.generations_section(evidence.generation_table)
    return rendered(
        "model.html",
        model=model,
        origin=model.origin,
        notes=evidence.notes,
        verdict=verdict,
        formula_scores=alone,
        found=terms_section(model, tables[0] if tables else None),
        pushes=pushes_section(model, None if evidence.training is None else evidence.training.table),
        time=time_section(model, evidence.training, evidence.test),
        terms=terms_of(model.origin.kernel),
        legend=legend(model.origin.kernel),
        search=sections.search_section(evidence.history, model.origin.scoring),
        generations=generations,
        importance=sections.importance_section(model, evidence.importances, tables[-1] if tables else None),
        classification=classification,
        regression=regression,
        reading=sections.columns_section(model),
    )


def rendered(template: str, **context: object) -> Report:
    """Beside `context`, a template may use `versions`, `titles` and `score_text`."""
    environment = Environment(
        loader=PackageLoader("kernevo.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    versions = {"kernevo": __version__, "Python": python_version()}
    for library in _LIBRARIES:
        versions[library] = version(library)
    text = environment.get_template(template).render(versions=versions, titles=TITLES, score_text=score_text, **context)
    return Report(text)
