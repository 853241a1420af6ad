"""Paired tests: is the difference between two methods more than chance?"""

import numpy as np
from scipy import stats

from kernevo.report.scores import Outcome

ALPHA = 0.05


def mcnemar(first: Outcome, second: Outcome) -> float:
    """The exact test, on the rows that only one of the two gets right."""
    a, b = first.predicted == first.truth, second.predicted == second.truth
    differing = int((a != b).sum())
    return float(stats.binomtest(int((a & ~b).sum()), differing).pvalue) if differing else 1.0


def one_split_test(first: Outcome, second: Outcome, metric: str) -> tuple[str, float]:
    """McNemar's test speaks only of accuracy with equal weights. Other scores get a paired bootstrap of the rows."""
    if metric == "accuracy" and not np.ptp(first.weight):
        return "McNemar", mcnemar(first, second)
    differences = first.resampled(metric) - second.resampled(metric)
    differences = differences[np.isfinite(differences)]
    spread = differences.std(ddof=1) if len(differences) > 1 else 0.0
    # The normal tail, because a few hundred samples cannot resolve the small p that Holm's correction calls for.
    p = 2 * stats.norm.sf(abs(first.score(metric) - second.score(metric)) / spread) if spread > 1e-12 else 1.0
    return "paired bootstrap", float(p)


def corrected_t_test(differences: np.ndarray, test_share: float) -> float:
    """Nadeau and Bengio's resampled t-test. `test_share` is test rows over training rows: the splits overlap."""
    if not differences.any() or not np.isfinite(differences).all():
        return 1.0
    variance = (1 / len(differences) + test_share) * differences.var(ddof=1)
    return float(2 * stats.t.sf(abs(differences.mean()) / np.sqrt(variance), len(differences) - 1)) if variance else 0.0


def holm(p_values: list[float]) -> list[float]:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return list(map(float, adjusted))


def tukey_pairs(groups: list[np.ndarray]) -> list[tuple[int, int]]:
    """The pairs of groups whose means differ by the Tukey-Kramer test.

    One critical value serves all pairs; SciPy's `tukey_hsd` integrates a p for each, which is slow for 50 groups.
    """
    sizes, means = np.array([len(group) for group in groups]), np.array([group.mean() for group in groups])
    freedom = sizes.sum() - len(groups)
    error = sum(np.square(group - group.mean()).sum() for group in groups) / freedom
    least = stats.studentized_range.ppf(1 - ALPHA, len(groups), freedom) * np.sqrt(
        error / 2 * np.add.outer(1 / sizes, 1 / sizes)
    )
    return [(int(a), int(b)) for a, b in np.argwhere(np.triu(np.abs(np.subtract.outer(means, means)) > least))]
