"""What a comparison found, and what may be concluded from it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from kernevo.comparison.summaries import Entry, GridMean, MethodSummary, Pair, finite_mean
from kernevo.model.losses import Deviance
from kernevo.output.file_kinds import COMPARISON
from kernevo.output.files import PathLike, replacing
from kernevo.output.spreadsheets import write_csv
from kernevo.output.terminal import aligned
from kernevo.report.lift import DECILES, decile_totals
from kernevo.report.scores import LOSSES, TITLES, Outcome, score_text
from kernevo.report.significance import NEGLIGIBLE_SPREAD, PairedTest, corrected_t_test, holm, mcnemar, one_split_test

#: The table of scores has room for these, beside the metric that ranks the methods.
_TABULATED_METRICS = ("accuracy", "g_mean", "roc_auc", "log_loss", "total_ratio", "share_below", "rmse", "mae", "r2")
_SMALLEST_PRINTED_P = 0.001


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Several methods' scores on the same unseen rows, with a test of each difference. `compare` returns one.

    `print` it, or use `methods`, `pairs`, `verdict`, `as_dict`, `to_csv` and `report`.

    Attributes
    ----------
    entries : dict of str to list of Entry
        Each method's runs, one for each repeat.
    metric : str
        The score that ranks the methods.
    baselines : frozenset of str
        The names of the methods that are baselines.
    is_split_fixed : bool
        Whether all repeats have the same test rows, and so differ only in their seeds.
    seed : int
        The seed of the first repeat.
    target : str or None
        The name of the target, if it has one.
    """

    entries: dict[str, list[Entry]]
    metric: str
    baselines: frozenset[str]
    is_split_fixed: bool
    seed: int
    target: str | None = None

    @property
    def repeats(self) -> int:
        """How many times each method was run."""
        return len(next(iter(self.entries.values())))

    @cached_property
    def methods(self) -> dict[str, dict[str, Any]]:
        """The results of each method, by name.

        Returns
        -------
        dict of str to dict
            `test` (the scores), `seconds` and `interval` (95%, of `metric`) are means over the repeats. `kernel` and
            `C` are the first repeat's, and `repeats` lists them all. A paper's grid also has `grid_mean`.
        """
        return {name: summary.as_dict() for name, summary in self._summaries.items()}

    @cached_property
    def ranking(self) -> list[str]:
        """The methods' names, the best first. One whose score is undefined comes last."""

        def loss(name: str) -> float:
            score = self._summaries[name].scores[self.metric]
            if score is None:
                return np.inf
            return score if self.metric in LOSSES else -score

        return sorted(self.entries, key=loss)

    @cached_property
    def pairs(self) -> list[dict[str, Any]]:
        """The test of each pair of methods.

        Returns
        -------
        list of dict
            `first` (which scored better), `second`, their mean `difference`, whether their intervals are `disjoint`,
            the name of the `test`, its `p`, `p_holm` after Holm's correction, and whether that is `significant` at 5%.
            For classes on a single split there is also `mcnemar_p`.
        """
        return [pair.as_dict() for pair in self._pairs]

    @property
    def verdict(self) -> list[str]:
        """Sentences that say which method came first, and which others it is shown to beat."""
        best = self.ranking[0]
        score = f"{TITLES[self.metric]} {score_text(self.metric, self._summaries[best].scores[self.metric])}"
        if len(self.ranking) == 1:
            return [f"{best} has {score}. There is nothing to compare it with."]
        if best in self.baselines and not self.baselines.issuperset(self.ranking):
            sentences = [f"A baseline came first: {best}, with {score}."]
        else:
            sentences = [f"{best} came first, with {score}."]

        pairs = [pair for pair in self._pairs if pair.first == best]
        beaten = [pair.second for pair in pairs if pair.is_significant]
        if beaten:
            sentences.append(f"It is better than {', '.join(beaten)}.")
        tied = [pair.second for pair in pairs if not pair.is_significant]
        if tied:
            sentences.append(f"No difference is shown between it and {', '.join(tied)}.")
        disjoint = ", ".join(pair.second for pair in pairs if pair.is_disjoint)
        sentences.append(f"Its 95% interval lies clear of {disjoint or 'no other'} (disjoint intervals).")
        return sentences

    @property
    def setup(self) -> str:
        """The rows, repeats, seed and tests, in words."""
        entry = self._first_entry
        text = f"{entry.training_rows:,} training and {entry.outcome.n_rows:,} test rows"
        if self.repeats > 1:
            varied = "seeds" if self.is_split_fixed else "splits"
            text += f", mean of {self.repeats} {varied}"
        text += f", seed {self.seed}."
        loss = entry.outcome.loss
        if isinstance(loss, Deviance) and self.baselines & {"logistic", "boosting"}:
            nearest = "Poisson's" if loss.name == "tweedie" else "that too"
            text += f" The baseline logistic is here a GLM with the {TITLES[loss.metric]}, and boosting has {nearest}."
        if self._pairs:
            tests = " or ".join(dict.fromkeys(pair.test.name for pair in self._pairs))
            text += f" Pairs are judged by the {tests} test, at 5% after Holm's correction."
        return text

    @property
    def score_table(self) -> list[list[str]]:
        """The methods' scores as rows of text, the header first."""
        metrics = self._first_entry.outcome.metrics
        others = [metric for metric in metrics if metric in _TABULATED_METRICS and metric != self.metric]
        table = [["method", TITLES[self.metric], "95% interval", *(TITLES[metric] for metric in others), "seconds"]]
        for name, summary in self._summaries.items():
            score = score_text(self.metric, summary.scores[self.metric])
            interval = f"{score_text(self.metric, summary.low)} to {score_text(self.metric, summary.high)}"
            other_scores = [score_text(metric, summary.scores[metric]) for metric in others]
            table.append([name, score, interval, *other_scores, f"{summary.seconds:.1f}"])
            grid_mean = summary.grid_mean
            if grid_mean is not None and grid_mean.metric in (self.metric, *others):
                other_cells = [_grid_mean_cell(grid_mean, metric) for metric in others]
                table.append(["  its mean", _grid_mean_cell(grid_mean, self.metric), "", *other_cells, ""])
        return table

    @property
    def pair_table(self) -> list[list[str]]:
        """The pairs' tests as rows of text, the header first."""
        table = [["pair", "difference", "intervals", "p", "p (Holm)", "shown"]]
        for pair in self._pairs:
            gap = None if pair.difference is None else abs(pair.difference)
            table.append(
                [
                    f"{pair.first} − {pair.second}",
                    score_text(self.metric, gap),
                    "disjoint" if pair.is_disjoint else "overlap",
                    _p_text(pair.test.p),
                    _p_text(pair.p_holm),
                    "yes" if pair.is_significant else "no",
                ]
            )
        return table

    @property
    def decile_table(self) -> list[list[str]]:
        """Under a deviance: each method's predicted total over the actual one, in each tenth of its own predictions."""
        if not isinstance(self._first_entry.outcome.loss, Deviance):
            return []
        table = [["predicted ÷ actual", "lowest", *map(str, range(2, DECILES)), "highest"]]
        for name, entries in self.entries.items():
            predicted, actual = np.sum([decile_totals(entry.outcome) for entry in entries], axis=0)
            table.append(
                [name, *(f"{own / true:.2f}" if true else "–" for own, true in zip(predicted, actual, strict=True))]
            )
        return table

    def __repr__(self) -> str:
        paragraphs = [self.setup, aligned(self.score_table)]
        if self.decile_table:
            paragraphs.append(aligned(self.decile_table))
        if self._pairs:
            paragraphs.append(aligned(self.pair_table))
        paragraphs.append("\n".join(self.verdict))
        return "\n\n".join(paragraphs)

    def as_dict(self) -> dict[str, Any]:
        """The comparison as plain values, fit for JSON.

        Returns
        -------
        dict
            `metric`, `repeats`, `seed`, the name of the `best` method, `methods`, `pairs`, and `verdict` as one string.
        """
        return {
            "metric": self.metric,
            "repeats": self.repeats,
            "seed": self.seed,
            "best": self.ranking[0],
            "methods": self.methods,
            "pairs": self.pairs,
            "verdict": " ".join(self.verdict),
        }

    def to_csv(self, path: PathLike) -> None:
        """Writes a row for each method and repeat, with its scores, seconds, kernel and C.

        Parameters
        ----------
        path : str or path-like
            The file to write. It replaces no file but an earlier comparison.
        """
        rows = []
        for name, entries in self.entries.items():
            for repeat, entry in enumerate(entries):
                rows.append(
                    {
                        "method": name,
                        "repeat": repeat,
                        **entry.outcome.scores,
                        "seconds": entry.seconds,
                        "kernel": entry.formula,
                        "C": entry.C,
                    }
                )
        with replacing(path, COMPARISON) as stream:
            write_csv(pl.DataFrame(rows, infer_schema_length=None), stream)

    def report(self, path: PathLike) -> None:
        """Writes one self-contained HTML page, with the verdict, the tables and the first repeat's kernels.

        Parameters
        ----------
        path : str or path-like
            The file to write. It replaces no file but an earlier report.
        """
        from kernevo.report import charts
        from kernevo.report.formula import typeset_terms
        from kernevo.report.page import rendered

        estimates = []
        for name in self.ranking:
            summary = self._summaries[name]
            score, low, high = np.array([summary.scores[self.metric], summary.low, summary.high], float)  # None is NaN
            estimates.append(charts.Estimate(name, score, low, high, is_highlighted=name not in self.baselines))
        chart = charts.intervals(estimates, self.metric)
        kernels = {name: entries[0].kernel for name, entries in self.entries.items() if entries[0].kernel is not None}
        page = rendered("comparison.html", comparison=self, chart=chart, kernels=kernels, typeset_terms=typeset_terms)
        page.save(path)

    @property
    def _first_entry(self) -> Entry:
        """The first run, which has the same split sizes and metrics as every other."""
        return next(iter(self.entries.values()))[0]

    @cached_property
    def _summaries(self) -> dict[str, MethodSummary]:
        return {name: MethodSummary.of(entries, self.metric) for name, entries in self.entries.items()}

    @cached_property
    def _pairs(self) -> list[Pair]:
        names = list(combinations(self.ranking, 2))
        tests = [self._test(first, second) for first, second in names]
        adjusted = holm([test.p for test in tests])
        pairs = []
        for (first, second), test, p_holm in zip(names, tests, adjusted, strict=True):
            difference = finite_mean(self._differences(first, second))
            is_disjoint = self._summaries[first].is_disjoint_from(self._summaries[second])
            pairs.append(Pair(first, second, difference, is_disjoint, test, p_holm, self._mcnemar_p(first, second)))
        return pairs

    def _outcomes(self, first: str, second: str) -> list[tuple[Outcome, Outcome]]:
        """Two methods' outcomes side by side, for each repeat."""
        return [(a.outcome, b.outcome) for a, b in zip(self.entries[first], self.entries[second], strict=True)]

    def _differences(self, first: str, second: str) -> np.ndarray:
        """One method's score less the other's, of shape (n_repeats,)."""
        return np.array([a.score(self.metric) - b.score(self.metric) for a, b in self._outcomes(first, second)])

    def _test(self, first: str, second: str) -> PairedTest:
        """Tests a difference across the splits, if they show how it varies with the rows, or else within each."""
        differences = self._differences(first, second)
        if not self.is_split_fixed and np.ptp(differences) > NEGLIGIBLE_SPREAD:
            test_share = self.entries[first][0].outcome.n_rows / self._first_entry.training_rows
            return PairedTest("corrected resampled t", corrected_t_test(differences, test_share))
        tests = [one_split_test(a, b, self.metric) for a, b in self._outcomes(first, second)]
        return PairedTest(tests[0].name, float(np.median([test.p for test in tests])))

    def _mcnemar_p(self, first: str, second: str) -> float | None:
        a, b = self._outcomes(first, second)[0]
        if self.repeats > 1 or a.probabilities is None:
            return None
        return mcnemar(a, b)


def _grid_mean_cell(grid_mean: GridMean, metric: str) -> str:
    return score_text(metric, grid_mean.score) if metric == grid_mean.metric else ""


def _p_text(p: float) -> str:
    return f"{p:.3f}" if p >= _SMALLEST_PRINTED_P else f"<{_SMALLEST_PRINTED_P}"
