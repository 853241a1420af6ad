"""The HTML pages. Each is one file, needs no network, and holds no rows but for a forecast's targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from importlib.metadata import version
from platform import python_version

from jinja2 import Environment, PackageLoader, StrictUndefined

from kernevo.analysis.terms.parts import Parts
from kernevo.errors import in_prose
from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead
from kernevo.output.file_kinds import REPORT
from kernevo.output.files import OPEN_TO_ALL, PathLike, replacing
from kernevo.report import sections
from kernevo.report.actions import Automating, Planning, Targeting, automating, planning, targeting
from kernevo.report.diagnostics import (
    ClassificationSection,
    RegressionSection,
    classification_section,
    regression_section,
)
from kernevo.report.drivers import drivers_section
from kernevo.report.equation_section import equation_section
from kernevo.report.formula import legend, typeset_terms
from kernevo.report.formula_scores import formula_scores
from kernevo.report.generations import GenerationTable
from kernevo.report.labels import target_name
from kernevo.report.pushes import pushes_section
from kernevo.report.scores import FULL_TITLES, TITLES, Outcome, amount_text, percent_text, score_text
from kernevo.report.series_section import series_section
from kernevo.report.terms_section import terms_section
from kernevo.report.time_section import time_section
from kernevo.report.verdict import Baseline, Verdict, verdict_of
from kernevo.search.candidates import Candidate
from kernevo.tables.labelled import Dataset
from kernevo.version import __version__

NAIVE_NAME = "Seasonal naive"
_FRAME_STYLE = "width: 100%; height: 800px; border: 1px solid #e1e6ed; resize: vertical"
_LIBRARIES = ("numpy", "numba", "scikit-learn", "polars")


@dataclass(frozen=True, eq=False)
class PageSources:
    """What a model's page is made from.

    A pickled estimator has no `training` rows. The model's `own` outcome and the `baselines` are on the `test` rows.
    """

    model: Model
    history: Sequence[Candidate]
    training: Dataset | None
    test: Dataset | None
    generation_table: GenerationTable | None
    notes: tuple[str, ...]
    n_jobs: int | None
    own: Outcome | None = None
    baselines: Sequence[Baseline] = ()


@dataclass(frozen=True, repr=False)
class Report:
    """One self-contained page. A notebook shows it inline.

    Attributes
    ----------
    html : str
        The whole document.
    access : int
        The widest mode for its file.
    """

    html: str
    access: int = OPEN_TO_ALL

    def save(self, path: PathLike) -> None:
        """Writes the page, which replaces no file but an earlier report."""
        with replacing(path, REPORT, self.access) as stream:
            stream.write(self._encoded)

    @property
    def _encoded(self) -> bytes:
        return self.html.encode(errors="replace")  # a user's text may hold a lone surrogate

    def _repr_html_(self) -> str:
        """Shows the page in an iframe, so that its styles and the notebook's stay apart."""
        document = escape(self._encoded.decode())
        return f'<iframe title="kernevo report" sandbox="" style="{_FRAME_STYLE}" srcdoc="{document}"></iframe>'

    def __repr__(self) -> str:
        return f"<kernevo report of {len(self._encoded) / 1000:,.0f} kB: save(path) writes it>"


def model_page(sources: PageSources) -> Report:
    """The report on one model. A section is left out if the sources lack what it needs."""
    model = sources.model
    rows = sources.test if sources.training is None else sources.training
    parts = Parts.on(model, rows) if rows is not None and model.origin.has_signal else None
    naive = next((baseline.outcome for baseline in sources.baselines if baseline.name == NAIVE_NAME), None)
    page = rendered(
        "model.html",
        model=model,
        origin=model.origin,
        notes=sources.notes,
        equation=equation_section(model),
        held_out=_held_out(sources),
        drivers=drivers_section(model),
        pushes=pushes_section(model, None if sources.training is None else sources.training.table),
        time=time_section(model, parts, sources.training, sources.test),
        series=series_section(model, sources.training, sources.test, sources.own, naive),
        found=terms_section(model, parts, None if rows is None else rows.table),
        terms=typeset_terms(model.origin.kernel),
        legend=legend(model.origin.kernel),
        search=sections.search_section(sources.history, model.origin.scoring),
        generations=sources.generation_table and sections.generations_section(sources.generation_table),
        reading=sections.columns_section(model),
    )
    return Report(page.html, model.access)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The sections that need held-out rows. The task decides which `actions` and `diagnostics` they are."""

    verdict: Verdict
    formula_scores: Mapping[str, float | None] | None
    actions: Targeting | Automating | Planning | None
    diagnostics: ClassificationSection | RegressionSection


def _held_out(sources: PageSources) -> HeldOut | None:
    model = sources.model
    own = sources.own
    if own is None or sources.test is None:
        return None
    table = sources.test.table
    target = target_name(model.origin.target)
    verdict = verdict_of(own, sources.baselines, model.origin.scoring, target)
    alone = formula_scores(model, sources.test, sources.n_jobs)
    if not isinstance(model.head, ClassHead):
        return HeldOut(verdict, alone, planning(model, table, own), regression_section(own, target))
    diagnostics = classification_section(model.head, own)
    if model.head.n_classes == 2:
        return HeldOut(verdict, alone, targeting(model.head, own), diagnostics)
    return HeldOut(verdict, alone, automating(model, table, own), diagnostics)


def rendered(template: str, **context: object) -> Report:
    """Beside `context`, a template may use `versions`, the metrics' titles, `score_text` and the filters here."""
    environment = Environment(
        loader=PackageLoader("kernevo.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters.update(amount=amount_text, percent=percent_text, in_prose=in_prose)
    environment.globals.update(titles=TITLES, full_titles=FULL_TITLES, score_text=score_text)
    versions = {"kernevo": __version__, "Python": python_version()}
    for library in _LIBRARIES:
        versions[library] = version(library)
    text = environment.get_template(template).render(versions=versions, **context)
    return Report(text)
