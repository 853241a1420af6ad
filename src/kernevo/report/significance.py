"""Paired tests: is the difference between two methods more than chance?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from kernevo.report.scores import Outcome

ALPHA = 0.05
#: Scores that vary by no more than this differ only by rounding.
NEGLIGIBLE_SPREAD = 1e-12


@dataclass(frozen=True)
class PairedTest:
    """The name of a test, and its two-sided p before any correction."""

    name: str
    p: float


def one_split_test(first: Outcome, second: Outcome, metric: str) -> PairedTest:
    """Tests the difference between two scores on the same rows.

    McNemar's test speaks only of accuracy on independent rows of equal weight. The rest get a paired bootstrap.
    """
    has_equal_weights = np.ptp(first.weight) == 0
    if metric == "accuracy" and has_equal_weights and first.groups is None:
        return PairedTest("McNemar", mcnemar(first, second))
    return PairedTest("paired bootstrap", _paired_bootstrap(first, second, metric))


def mcnemar(first: Outcome, second: Outcome) -> float:
    """The p of McNemar's exact test, on the rows that only one of the two gets right."""
    first_is_right = first.predicted == first.truth
    second_is_right = second.predicted == second.truth
    n_discordant = int((first_is_right != second_is_right).sum())
    if n_discordant == 0:
        return 1.0
    n_first_only = int((first_is_right & ~second_is_right).sum())
    return float(stats.binomtest(n_first_only, n_discordant).pvalue)


def _paired_bootstrap(first: Outcome, second: Outcome, metric: str) -> float:
    differences = first.resampled(metric) - second.resampled(metric)
    differences = differences[np.isfinite(differences)]
    if len(differences) < 2:
        return 1.0
    standard_error = differences.std(ddof=1)
    if standard_error <= NEGLIGIBLE_SPREAD:
        return 1.0
    z = abs(first.score(metric) - second.score(metric)) / standard_error
    # The normal tail, because a few hundred samples cannot resolve the small p that Holm's correction calls for.
    if first.groups is None:
        return float(2 * stats.norm.sf(z))
    return float(2 * stats.t.sf(z, max(len(np.unique(first.groups)) - 1, 1)))


def corrected_t_test(differences: np.ndarray, test_share: float) -> float:
    """The p of Nadeau and Bengio's resampled t-test, which allows for the overlap between splits.

    `differences` has shape (n_splits,), and `test_share` is test rows over training rows.
    """
    if not differences.any() or not np.isfinite(differences).all():
        return 1.0
    n_splits = len(differences)
    variance = (1 / n_splits + test_share) * differences.var(ddof=1)
    if variance == 0:
        return 0.0
    t = abs(differences.mean()) / np.sqrt(variance)
    return float(2 * stats.t.sf(t, n_splits - 1))


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrects p-values for their number by Holm's step-down method, and returns them in the order given."""
    order = np.argsort(p_values, kind="stable")
    n_remaining = np.arange(len(order), 0, -1)
    scaled = np.array(p_values)[order] * n_remaining
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(scaled).clip(max=1)
    return adjusted.tolist()


def tukey_pairs(groups: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """The pairs of groups whose means differ by the Tukey-Kramer test, as indices with the lower first.

    One critical value serves all pairs; SciPy's `tukey_hsd` integrates a p for each, which is slow for 50 groups.
    """
    sizes = np.array([len(group) for group in groups])
    means = np.array([group.mean() for group in groups])
    degrees_of_freedom = sizes.sum() - len(groups)
    pooled_variance = sum(np.square(group - group.mean()).sum() for group in groups) / degrees_of_freedom
    standard_errors = np.sqrt(pooled_variance / 2 * np.add.outer(1 / sizes, 1 / sizes))
    critical_value = stats.studentized_range.ppf(1 - ALPHA, len(groups), degrees_of_freedom)
    differs = np.abs(np.subtract.outer(means, means)) > critical_value * standard_errors
    return [(int(first), int(second)) for first, second in np.argwhere(np.triu(differs))]
