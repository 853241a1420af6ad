"""The papers' analyses of a search, generation by generation."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from scipy import stats

from kernevo.report.significance import tukey_pairs
from kernevo.report.usage import parts_of
from kernevo.search.candidates import Candidate

#: The columns of the second paper's table. "learning" is its word for the score on the training rows.
MEASURES = ("seconds", "learning", "validation", "test")
_SCORES = ("learning", "validation", "test")


@dataclass(frozen=True)
class Generation:
    """A summary of one generation's candidates.

    `best` and `mean` are the fitness of those that were not rejected, and None if all were. `usage` says how many
    candidates, rejected or not, use each base kernel and operator.
    """

    generation: int
    candidates: int
    rejected: int
    best: float | None
    mean: float | None
    best_so_far: float | None
    usage: Mapping[str, int]


def by_generation(history: Sequence[Candidate]) -> list[Generation]:
    """Summarises each generation of a search, the earliest first."""
    populations: dict[int, list[Candidate]] = defaultdict(list)
    for candidate in history:
        populations[candidate.generation].append(candidate)

    generations = []
    bests = []
    for number, population in sorted(populations.items()):
        scores = [candidate.score for candidate in population if candidate.is_usable]
        if scores:
            bests.append(max(scores))
        usage = Counter(part for candidate in population for part in parts_of(candidate.kernel))
        generations.append(
            Generation(
                generation=number,
                candidates=len(population),
                rejected=len(population) - len(scores),
                best=max(scores, default=None),
                mean=float(np.mean(scores)) if scores else None,
                best_so_far=max(bests, default=None),
                usage=dict(sorted(usage.items())),
            )
        )
    return generations


class Analysis(TypedDict):
    """What `GenerationTable.analysis` returns, and `--json` prints."""

    F: float
    p: float
    tukey: list[list[int]]


@dataclass(frozen=True, eq=False)
class GenerationTable:
    """The second paper's table of training, validation and test scores by generation.

    Attributes
    ----------
    metric : str
        The name of the score.
    generations : ndarray of shape (n_candidates,)
        The generation of each candidate that was not rejected.
    measures : ndarray of shape (n_candidates, 4)
        Its "seconds", and its "learning" (training), "validation" and "test" scores.
    """

    metric: str
    generations: np.ndarray
    measures: np.ndarray

    @property
    def rows(self) -> list[dict[str, Any]]:
        """For each generation: `generation`, `candidates`, and for each measure keys like `test_mean` and `test_sd`."""
        rows = []
        for generation in np.unique(self.generations):
            measures = self.measures[self.generations == generation]
            row: dict[str, Any] = {"generation": int(generation), "candidates": len(measures)}
            for name, values in zip(MEASURES, measures.T, strict=True):
                row[f"{name}_mean"] = float(values.mean())
                row[f"{name}_sd"] = float(values.std(ddof=1)) if len(values) > 1 else 0.0
            rows.append(row)
        return rows

    def analysis(self, measure: str) -> Analysis | None:
        """Tests whether a measure differs between generations, by one-way analysis of variance.

        Parameters
        ----------
        measure : {"seconds", "learning", "validation", "test"}

        Returns
        -------
        dict or None
            `F`, `p`, and under `tukey` the pairs of generations that Tukey's test tells apart at 5%. None if there is
            only one generation, or the measure varies within none.
        """
        numbers = np.unique(self.generations)
        values = self.measures[:, MEASURES.index(measure)]
        groups = [values[self.generations == number] for number in numbers]
        if len(groups) < 2 or not any(np.ptp(group) for group in groups):
            return None
        result = stats.f_oneway(*groups)
        pairs = [[int(numbers[first]), int(numbers[second])] for first, second in tukey_pairs(groups)]
        return Analysis(F=float(result.statistic), p=float(result.pvalue), tukey=pairs)

    def as_dict(self) -> dict[str, Any]:
        """The table as plain values, fit for JSON.

        Returns
        -------
        dict
            `metric`, `rows`, and under `anova` the `analysis` of each of the three scores.
        """
        return {"metric": self.metric, "rows": self.rows, "anova": {name: self.analysis(name) for name in _SCORES}}


def anova_sentence(analysis: Analysis | None) -> str:
    """Puts the analysis of the test score into words."""
    if analysis is None:
        return "There is too little variation between candidates for an analysis of variance."
    opening = (
        f"Analysis of variance of the test score across generations: F = {analysis['F']:.2f}, p = {analysis['p']:.2g}."
    )
    pairs = analysis["tukey"]
    if not pairs:
        return f"{opening} Tukey's test tells no two generations apart."
    earliest = min(first for first, _ in pairs)
    others = ", ".join(str(second) for first, second in pairs if first == earliest)
    return (
        f"{opening} Tukey's test tells {len(pairs)} pairs apart; generation {earliest} differs from {others}. "
        "Candidates share ancestors and rows, so these tests overstate the evidence."
    )
