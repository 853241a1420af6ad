"""Which of a search's candidates can win."""

import numpy as np

from kernevo.runtime.stopping import Stop
from kernevo.search.candidates import Candidate, loss_of, ranked
from kernevo.search.loop import Search

_FAR_BETTER = 2 / 3  # a candidate is far better if its loss is below this share of another's
_AUTOCORRELATION_OF_A_SERIES = 0.5  # between each error and the next


def contenders(search: Search, stop: Stop) -> list[Candidate]:
    """The candidates of the highest tier, the best first.

    If one of a lower tier is far better, and not by luck, all are.
    """
    scored = ranked(search.history)
    highest = max(candidate.tier for candidate in scored)
    preferred = [candidate for candidate in scored if candidate.tier == highest]
    is_far_better = loss_of(scored[0].score) < _FAR_BETTER * loss_of(preferred[0].score)
    return scored if is_far_better and not _errs_in_runs(scored[0], search, stop) else preferred


def distinct(best_first: list[Candidate]) -> list[Candidate]:
    """Each kernel with its best C."""
    best: dict[str, Candidate] = {}
    for candidate in best_first:
        best.setdefault(candidate.kernel.canonical, candidate)
    return list(best.values())


def _errs_in_runs(candidate: Candidate, search: Search, stop: Stop) -> bool:
    """Whether the errors come in runs, as in a wandering series.

    A fold is then worth little more than one row, and some kernels win by luck.
    """
    validation = search.objective.validation
    (values,) = search.values_of([candidate], stop)
    if values is None or validation.splitting.times is None:
        return True
    errors = (values[:, 0] - validation.as_gaussian().y)[np.argsort(validation.splitting.times, kind="stable")]
    return bool(errors[1:] @ errors[:-1] > _AUTOCORRELATION_OF_A_SERIES * (errors @ errors))
