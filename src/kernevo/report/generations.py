"""The papers' analyses of a search, generation by generation."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import stats

from kernevo.report.significance import tukey_pairs

History: TypeAlias = Sequence[Mapping[str, Any]]

MEASURES = ("seconds", "learning", "validation", "test")
_PART = re.compile(r"\w+(?=\()|(?<= )(?:\*\*|[-+*/])(?= )")
_WEIGHT = re.compile(r"(?:^|(?<=\+ ))[\d.e+-]+ \* (?=[a-z]{3})")


def is_usable(row: Mapping[str, Any]) -> bool:
    return bool(row["status"] == "ok" or (row["status"] == "repeat" and row["reason"].endswith(" ok")))


def by_generation(history: History) -> list[dict[str, Any]]:
    """Each generation's best and mean fitness, the best so far, and how many candidates use each kernel and operator.

    The best and the mean are over the candidates that were not rejected.
    """
    groups: dict[int, list[Mapping[str, Any]]] = defaultdict(list)
    for row in history:
        groups[row["generation"]].append(row)
    table, leader = [], None
    for generation, rows in sorted(groups.items()):
        scores = [row["score"] for row in rows if is_usable(row)]
        leader = max([*scores, *([] if leader is None else [leader])], default=None)
        usage = Counter(part for row in rows for part in set(_PART.findall(_WEIGHT.sub("", row["kernel"]))))
        table.append(
            {
                "generation": generation,
                "candidates": len(rows),
                "rejected": len(rows) - len(scores),
                "best": max(scores, default=None),
                "mean": float(np.mean(scores)) if scores else None,
                "best_so_far": leader,
                "usage": dict(sorted(usage.items())),
            }
        )
    return table


@dataclass(frozen=True, eq=False)
class GenerationTable:
    """The second paper's table. `measures` has a row of `MEASURES` for each candidate that was not rejected."""

    metric: str
    generations: np.ndarray
    measures: np.ndarray

    @property
    def rows(self) -> list[dict[str, Any]]:
        table = []
        for generation in np.unique(self.generations):
            own = self.measures[self.generations == generation]
            row: dict[str, Any] = {"generation": int(generation), "candidates": len(own)}
            for name, values in zip(MEASURES, own.T, strict=True):
                row |= {
                    f"{name}_mean": float(values.mean()),
                    f"{name}_sd": float(values.std(ddof=1)) if len(own) > 1 else 0.0,
                }
            table.append(row)
        return table

    def analysis(self, measure: str) -> dict[str, Any] | None:
        """A one-way analysis of variance across generations, and the pairs that Tukey's test tells apart at 5%."""
        names, values = np.unique(self.generations), self.measures[:, MEASURES.index(measure)]
        groups = [values[self.generations == name] for name in names]
        if len(groups) < 2 or not any(np.ptp(group) for group in groups):
            return None
        result = stats.f_oneway(*groups)
        pairs = [[int(names[a]), int(names[b])] for a, b in tukey_pairs(groups)]
        return {"F": float(result.statistic), "p": float(result.pvalue), "tukey": pairs}

    def as_dict(self) -> dict[str, Any]:
        return {"metric": self.metric, "rows": self.rows, "anova": {name: self.analysis(name) for name in MEASURES[1:]}}


def anova_sentence(analysis: Mapping[str, Any] | None) -> str:
    if analysis is None:
        return "There is too little variation between candidates for an analysis of variance."
    pairs = analysis["tukey"]
    opening = (
        f"Analysis of variance of the test score across generations: F = {analysis['F']:.2f}, p = {analysis['p']:.2g}."
    )
    if not pairs:
        return f"{opening} Tukey's test tells no two generations apart."
    first = min(a for a, _ in pairs)
    others = ", ".join(str(b) for a, b in pairs if a == first)
    return (
        f"{opening} Tukey's test tells {len(pairs)} pairs apart; generation {first} differs from {others}. "
        "Candidates share ancestors and rows, so these tests overstate the evidence."
    )
