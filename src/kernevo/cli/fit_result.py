"""What `kernevo fit` prints, as text or as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kernevo.analysis.equations import equation_text
from kernevo.analysis.terms.summaries import term_summaries
from kernevo.cli.output import score_table
from kernevo.cli.terms import formula_text, target_facts
from kernevo.errors import quoted
from kernevo.estimators.base import Evolved
from kernevo.model.heads import ClassHead
from kernevo.output.terminal import aligned
from kernevo.report.generations import MEASURES, GenerationTable, anova_sentence
from kernevo.report.scores import score_text
from kernevo.report.series_scores import SeriesScores

_SELDOM_G_MEAN = 0.3  # below this, some class is hardly ever predicted


@dataclass
class FitResult:
    """The outcome of a fit, filled in step by step so that it can be shown even if a later step fails.

    `searched` has not seen the test rows. `final` is the one that is saved.
    """

    searched: Evolved
    final: Evolved
    rows: int
    seconds: float
    is_interrupted: bool
    holds_out_latest: bool = False
    model_path: str | None = None
    test_scores: dict[str, Any] | None = None
    formula_scores: dict[str, Any] | None = None
    baseline_scores: dict[str, Any] | None = None
    baseline_name: str = ""
    naive_scores: dict[str, Any] | None = None
    series_scores: SeriesScores | None = None
    generation_table: GenerationTable | None = None

    @property
    def is_refitted(self) -> bool:
        return self.final is not self.searched

    @property
    def refitted_rows(self) -> str:
        if self.final.run_.is_on_a_sample:
            return "a sample of the rows"
        n_fitted = self.final.model_.origin.rows
        return "all rows" if n_fitted >= self.rows else f"{n_fitted:,} of the {self.rows:,} rows"

    def as_dict(self) -> dict[str, Any]:
        model = self.final.model_
        origin = model.origin
        result = {
            "method": origin.method,
            "task": model.task,
            "target": origin.target,
            "time_column": origin.time_column,
            **target_facts(model),
            "kernel": str(origin.kernel),
            "equation": equation_text(model),
            "terms": [term.as_dict() for term in term_summaries(model)],
            "C": origin.C,
            "rows": self.rows,
            "evaluations": origin.evaluations,
            "seconds": self.seconds,
            "metric": origin.scoring,
            "search_score": origin.search_score,
            "blend_score": origin.blend_score,
            "test": self.test_scores,
            "formula_test": self.formula_scores,
            "baseline": self.baseline_scores,
            "seasonal_naive": self.naive_scores,
            "series_test": self.series_scores and self.series_scores.as_dict(),
            "model": self.model_path,
            "ensemble": [part._asdict() | {"kernel": str(part.kernel)} for part in self.final.ensemble_],
            "best_by_size": [best._asdict() | {"kernel": str(best.kernel)} for best in self.final.best_by_size_],
            "generations": self.searched.generations(),
            "threshold": getattr(self.final, "threshold_", None),
        }
        if self.generation_table is not None:
            result["generation_table"] = self.generation_table.as_dict()
        return result | {"interrupted": self.is_interrupted}

    def paragraphs(self, has_test_rows: bool, written: Sequence[str], has_failed: bool) -> list[str]:
        """The paragraphs to print, of which some may be empty.

        If a step has failed, they include the kernel and C, so that the result of the search is not lost.
        """
        origin = self.final.model_.origin
        recipe = f"Kernel   {origin.kernel}\nC        {origin.C:g}" if has_failed else ""
        scores = self._scores() if has_test_rows else "No rows were held out, so there is no test score."
        files = "\n".join(map(self._file_line, written))
        return [formula_text(self.final.model_, self._formula_error()), recipe, scores, self._generations(), files]

    def _formula_error(self) -> str:
        """A sentence on the formula's own held-out error, or "" if the target is not numeric."""
        scores = self.formula_scores or self.test_scores
        if scores is None or "rmse" not in scores:
            return ""
        rmse, r2 = (score_text(metric, scores[metric]) for metric in ("rmse", "r2"))
        subject = "Before the refit it had" if self.is_refitted else "It has"
        return f"{subject} an RMSE of {rmse}, and an R² of {r2}, on {self._test_rows(scores)}."

    def _test_rows(self, scores: dict[str, Any]) -> str:
        which = "later" if self.holds_out_latest else "unseen"
        return f"{scores['rows']:,} {which} rows"

    def _threshold_lines(self) -> list[str]:
        head = self.final.model_.head
        if not isinstance(head, ClassHead) or not head.offsets.any():
            return []
        if head.threshold is not None:
            positive = quoted(head.classes[head.positive])
            return [f"Predicts {positive} above the probability threshold {head.threshold:.3g}"]
        return ["Predicts with a threshold for each class that favours the rarer ones (see kernevo inspect)"]

    def _scores(self) -> str:
        if self.test_scores is None or self.baseline_scores is None:
            return ""
        model = self.final.model_
        rows = {"kernevo": self.test_scores}
        if self.formula_scores is not None:
            rows["the formula alone"] = self.formula_scores
        if self.naive_scores is not None:
            rows["seasonal naive"] = self.naive_scores
        rows[self.baseline_name] = self.baseline_scores
        text = "\n".join([score_table(f"On {self._test_rows(self.test_scores)}", rows), *self._threshold_lines()])
        if self.series_scores and self.series_scores.summary:
            text += f"\n{self.series_scores.summary}"
        ignores_rarity = model.origin.scoring in ("neg_log_loss", "accuracy")
        if ignores_rarity and model.origin.has_signal and self.test_scores.get("g_mean", 1) < _SELDOM_G_MEAN:
            text += "\nA class is seldom predicted. Rank rows with predict --top, or tune for it with --metric g_mean."
        return text

    def _generations(self) -> str:
        if self.generation_table is None:
            return ""
        lines = [["generation", "usable", *MEASURES]]
        for row in self.generation_table.rows:
            cells = [f"{row[f'{measure}_mean']:.3f} ± {row[f'{measure}_sd']:.3f}" for measure in MEASURES]
            lines.append([row["generation"], row["candidates"], *cells])
        return f"{aligned(lines)}\n{anova_sentence(self.generation_table.analysis('test'))}"

    def _file_line(self, path: str) -> str:
        if path != self.model_path:
            return f"Wrote {path}."
        if self.is_refitted:
            return f"Saved {path}, refitted on {self.refitted_rows}."
        return f"Saved {path}."
