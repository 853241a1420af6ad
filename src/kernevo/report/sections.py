"""The sections of a model's page on its search and its columns, each a record for the template to lay out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from markupsafe import Markup

from kernevo.model.fitted import Model
from kernevo.report import charts
from kernevo.report.fitness import FitnessDisplay
from kernevo.report.generations import MEASURES, GenerationTable, anova_sentence, by_generation
from kernevo.search.candidates import Candidate, best_of_each_size
from kernevo.tables.columns.column import Column
from kernevo.tables.encoding.levels import Levels

# These keep the page small and legible, however long the search or wide the table.
_MOST_GENERATIONS_IN_CHART = 120
_MOST_GENERATIONS_IN_HEAT_MAP = 60
_MOST_GENERATIONS_IN_TABLE = 200
_MOST_SIZES = 6
_MOST_COLUMNS = 500

Item = TypeVar("Item")


@dataclass(frozen=True)
class SearchSection:
    """How the search went. There is no chart of usage if no formula has a base kernel or an operator."""

    fitness: FitnessDisplay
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
        fitness=FitnessDisplay(metric),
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
    rows: Sequence[Mapping[str, float]]
    sentence: str
    measures: Sequence[str] = MEASURES


def generations_section(table: GenerationTable) -> GenerationsSection:
    rows = table.rows[:_MOST_GENERATIONS_IN_TABLE]
    return GenerationsSection(table.metric, rows, anova_sentence(table.analysis("test")))


@dataclass(frozen=True)
class ColumnsSection:
    """How each column was read. `levels` are the categories', by column name."""

    columns: Sequence[Column]
    levels: Mapping[str, Levels]


def columns_section(model: Model) -> ColumnsSection:
    levels_by_name = {levels.column: levels for levels in model.encoder.levels}
    return ColumnsSection(model.schema.columns[:_MOST_COLUMNS], levels_by_name)


def _thinned(items: Sequence[Item], most: int) -> Sequence[Item]:
    """Evenly spaced items, starting with the first."""
    step = 1 + len(items) // most
    return items[::step]
