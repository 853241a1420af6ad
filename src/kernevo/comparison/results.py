"""What a comparison found, and what may be concluded from it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from kernevo.files import PathLike, replacing
from kernevo.kernels import Kernel
from kernevo.report.scores import LOSSES, TITLES, Outcome, metric_of, score_text
from kernevo.report.significance import ALPHA, corrected_t_test, holm, mcnemar, one_split_test
from kernevo.spreadsheets import write_csv
from kernevo.terminal import aligned


@dataclass(frozen=True, eq=False)
class Entry:
    """One method on one split. `grid_mean` is the mean test score of a paper's grid, by its `fitness`."""

    outcome: Outcome
    seconds: float
    training_rows: int
    kernel: Kernel | None = None
    C: float | None = None
    grid_mean: float | None = None
    fitness: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """`print` it, or use `methods`, `pairs`, `verdict`, `as_dict`, `to_csv` and `report`."""

    entries: dict[str, list[Entry]]
    metric: str
    baselines: frozenset[str]
    is_split_fixed: bool
    seed: int
    target: str | None = None

    @property
    def _first(self) -> list[Entry]:
        return next(iter(self.entries.values()))

    @property
    def repeats(self) -> int:
        return len(self._first)

    @cached_property
    def methods(self) -> dict[str, dict[str, Any]]:
        """For each name: its mean `test` scores and `seconds`, the metric's `interval`, and each repeat."""
        summary = {}
        for name, entries in self.entries.items():
            runs = [
                {"test": e.outcome.scores, "seconds": e.seconds, "kernel": e.kernel and str(e.kernel), "C": e.C}
                for e in entries
            ]
            test = {metric: _mean([e.outcome.score(metric) for e in entries]) for metric in entries[0].outcome.metrics}
            ends = np.transpose([entry.outcome.interval(self.metric) for entry in entries])
            summary[name] = runs[0] | {
                "test": {"rows": len(entries[0].outcome.truth), **test},
                "seconds": _mean([entry.seconds for entry in entries]),
                "interval": [_mean(end) for end in ends],
                "repeats": runs,
            }
            if entries[0].grid_mean is not None:
                summary[name]["grid_mean"] = {
                    "metric": entries[0].fitness,
                    "score": _mean([e.grid_mean for e in entries]),
                }
        return summary

    @cached_property
    def ranking(self) -> list[str]:
        def badness(name: str) -> float:
            score = self.methods[name]["test"][self.metric]
            return np.inf if score is None else float(score if self.metric in LOSSES else -score)

        return sorted(self.entries, key=badness)

    @cached_property
    def pairs(self) -> list[dict[str, Any]]:
        """Every pair, with the one that scored better first."""
        pairs = [self._pair(first, second) for first, second in combinations(self.ranking, 2)]
        adjusted = holm([pair["p"] for pair in pairs])
        return [pair | {"p_holm": p, "significant": p < ALPHA} for pair, p in zip(pairs, adjusted, strict=True)]

    def _pair(self, first: str, second: str) -> dict[str, Any]:
        both = [(a.outcome, b.outcome) for a, b in zip(self.entries[first], self.entries[second], strict=True)]
        differences = np.array([a.score(self.metric) - b.score(self.metric) for a, b in both])
        if not self.is_split_fixed and np.ptp(differences) > 1e-12:
            share = len(both[0][0].truth) / self._first[0].training_rows
            test, p = "corrected resampled t", corrected_t_test(differences, share)
        else:  # one split, or repeats that show nothing of how the difference varies with the rows
            tests = [one_split_test(a, b, self.metric) for a, b in both]
            test, p = tests[0][0], float(np.median([p for _, p in tests]))
        ends = [self.methods[name]["interval"] for name in (first, second)]
        is_disjoint = None not in ends[0] + ends[1] and (ends[0][0] > ends[1][1] or ends[1][0] > ends[0][1])
        pair = {
            "first": first,
            "second": second,
            "difference": _mean(differences),
            "disjoint": is_disjoint,
            "test": test,
            "p": p,
        }
        return pair | (
            {"mcnemar_p": mcnemar(*both[0])} if self.repeats == 1 and both[0][0].probabilities is not None else {}
        )

    @property
    def verdict(self) -> list[str]:
        best, title = self.ranking[0], TITLES[self.metric]
        score = score_text(self.metric, self.methods[best]["test"][self.metric])
        if len(self.ranking) == 1:
            return [f"{best} has {title} {score}. There is nothing to compare it with."]
        is_upset = best in self.baselines and not self.baselines.issuperset(self.ranking)
        opening = f"A baseline came first: {best}, with" if is_upset else f"{best} came first, with"
        own = [pair for pair in self.pairs if pair["first"] == best]
        beaten, level = ([pair["second"] for pair in own if pair["significant"] == side] for side in (True, False))
        apart = [pair["second"] for pair in own if pair["disjoint"]]
        return [
            f"{opening} {title} {score}.",
            *([f"It is better than {', '.join(beaten)}."] if beaten else []),
            *([f"No difference is shown between it and {', '.join(level)}."] if level else []),
            f"Its 95% interval lies clear of {', '.join(apart) or 'no other'} (disjoint intervals).",
        ]

    @property
    def setup(self) -> str:
        rows = f"{self._first[0].training_rows:,} training and {len(self._first[0].outcome.truth):,} test rows"
        repeats = f", mean of {self.repeats} {'seeds' if self.is_split_fixed else 'splits'}" if self.repeats > 1 else ""
        tests = " or ".join(dict.fromkeys(pair["test"] for pair in self.pairs))
        test = f" Pairs are judged by the {tests} test, at 5% after Holm's correction." if tests else ""
        return f"{rows}{repeats}, seed {self.seed}.{test}"

    @property
    def score_table(self) -> list[list[str]]:
        usual = ("accuracy", "g_mean", "roc_auc", "log_loss", "rmse", "mae", "r2")
        others = [metric for metric in self._first[0].outcome.metrics if metric in usual and metric != self.metric]
        table = [["method", TITLES[self.metric], "95% interval", *(TITLES[metric] for metric in others), "seconds"]]
        for name, result in self.methods.items():
            interval = " to ".join(score_text(self.metric, end) for end in result["interval"])
            own, *rest = (score_text(metric, result["test"][metric]) for metric in (self.metric, *others))
            table.append([name, own, interval, *rest, f"{result['seconds']:.1f}"])
            if mean := result.get("grid_mean"):
                shown = [
                    score_text(metric, mean["score"]) if metric == mean["metric"] == metric_of(mean["metric"]) else ""
                    for metric in (self.metric, *others)
                ]
                table += [["  its mean", shown[0], "", *shown[1:], ""]] if any(shown) else []
        return table

    @property
    def pair_table(self) -> list[list[str]]:
        return [["pair", "difference", "intervals", "p", "p (Holm)", "shown"]] + [
            [
                f"{pair['first']} − {pair['second']}",
                score_text(self.metric, pair["difference"] and abs(pair["difference"])),
                "disjoint" if pair["disjoint"] else "overlap",
                *(f"{p:.3f}" if p >= 0.001 else "<0.001" for p in (pair["p"], pair["p_holm"])),
                "yes" if pair["significant"] else "no",
            ]
            for pair in self.pairs
        ]

    def __repr__(self) -> str:
        tables = [aligned(table) for table in (self.score_table, self.pair_table) if len(table) > 1]
        return "\n\n".join([self.setup, *tables, "\n".join(self.verdict)])

    def as_dict(self) -> dict[str, Any]:
        summary = {"metric": self.metric, "repeats": self.repeats, "seed": self.seed, "best": self.ranking[0]}
        return summary | {"methods": self.methods, "pairs": self.pairs, "verdict": " ".join(self.verdict)}

    def to_csv(self, path: PathLike) -> None:
        """A row for each method and repeat."""
        rows = [
            {"method": name, "repeat": k, **run["test"], **{key: run[key] for key in ("seconds", "kernel", "C")}}
            for name, result in self.methods.items()
            for k, run in enumerate(result["repeats"])
        ]
        with replacing(path) as stream:
            write_csv(pl.DataFrame(rows, infer_schema_length=None), stream)

    def report(self, path: PathLike) -> None:
        from kernevo.report import charts
        from kernevo.report.formula import terms_of
        from kernevo.report.page import write_page

        rows: Any = [
            (
                name,
                *np.array([self.methods[name]["test"][self.metric], *self.methods[name]["interval"]], float),
                name not in self.baselines,
            )
            for name in self.ranking
        ]
        kernels = [
            (name, kernel, terms_of(kernel)) for name, runs in self.entries.items() if (kernel := runs[0].kernel)
        ]
        chart = charts.intervals(rows, self.metric, TITLES[self.metric])
        write_page(path, "comparison.html", comparison=self, target=self.target, chart=chart, kernels=kernels)


def _mean(values: Any) -> float | None:
    finite = [value for value in values if np.isfinite(value)]
    return float(np.mean(finite)) if finite else None
