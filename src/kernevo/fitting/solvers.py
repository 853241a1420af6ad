"""Which solver makes the final fit: an exact one, or one on Nyström centres."""

from dataclasses import dataclass, replace

import numpy as np

from kernevo.fitting.configuration import Context
from kernevo.fitting.select import Winners
from kernevo.search.blending import row_losses
from kernevo.search.loop import Search
from kernevo.svm.large.conjugate import ConjugateGradients
from kernevo.svm.large.nystrom import Nystrom
from kernevo.svm.solver import Solver, SolverOptions, Status
from kernevo.svm.stopping import Stop

#: An exact fit makes a Gram row for each support vector. So many values fill 2 GiB.
EXACT_PAIRS = 2**29
#: A table with fine structure gets an exact fit up to so many rows, however many are support vectors.
MOST_EXACT_ROWS = 100_000
CENTRES = 4_000
#: Where more would gain nothing; and under a time limit, since their factors cannot be cut short.
FEW_CENTRES = 2_000

_LEAST_SUPPORT_SHARE = 0.05  # an estimate below this is not trusted
_TRIAL_CENTRES = 1_000
_TRIAL_PASSES = 15  # a noisy table needs fewer
# By how much of the log loss, or of the RMSE, the trial's centres may fall short.
_NEGLIGIBLE_SHORTFALL = 0.004
_SHORTFALL_THAT_MORE_CENTRES_MEND = 0.025


@dataclass(frozen=True, eq=False)
class Solvers:
    """The `exact` solver, the share of rows that it makes support vectors, and the `shortfall` of a few centres.

    That is a share of the loss, and None where it was not measured.
    """

    exact: Solver
    support_share: float
    shortfall: float | None = None

    def is_exact(self, n_rows: int, is_hurried: bool) -> bool:
        if self._do_few_centres_serve and n_rows > FEW_CENTRES:
            return False
        has_fine_structure = self.shortfall is not None and self.shortfall > _SHORTFALL_THAT_MORE_CENTRES_MEND
        if has_fine_structure and not is_hurried and n_rows <= MOST_EXACT_ROWS:
            return True
        return max(self.support_share, _LEAST_SUPPORT_SHARE) * n_rows**2 <= EXACT_PAIRS

    def nystrom(self, is_hurried: bool) -> Nystrom:
        return Nystrom(self.exact.formulation, FEW_CENTRES if is_hurried or self._do_few_centres_serve else CENTRES)

    @property
    def _do_few_centres_serve(self) -> bool:
        return self.shortfall is not None and self.shortfall <= _NEGLIGIBLE_SHORTFALL


def solvers_for(search: Search, winners: Winners, context: Context, is_large: bool) -> Solvers:
    """From the last search. That of a large table has one split, on which its best kernel is tried on a few centres."""
    exact = search.objective.solver
    solvers = Solvers(exact, 1.0 if isinstance(exact, ConjugateGradients) else winners.support_share)
    if not is_large or search.interrupted or context.deadline is not None:
        return solvers
    return replace(solvers, shortfall=_shortfall(search, context))


def _shortfall(search: Search, context: Context) -> float | None:
    """Less one standard error, so that chance alone seldom asks for a large model."""
    objective = search.objective
    formulation = objective.solver.formulation
    if search.best is None:
        return None
    (exact,) = search.values_of([search.best], Stop())
    trial = replace(objective, solver=Nystrom(formulation, _TRIAL_CENTRES))
    options = SolverOptions(iterations=_TRIAL_PASSES, memory=context.memory, threads=context.threads)
    few = trial.evaluator.cross_validate(search.best.proposal, options)
    if exact is None or few.status != Status.CONVERGED:
        return None
    validation = objective.validation
    losses = row_losses(exact, validation, formulation.pairwise)
    excess = row_losses(few.values, validation, formulation.pairwise) - losses
    shares = validation.weight / validation.weight.sum()
    standard_error = float(np.linalg.norm(shares * (excess - shares @ excess)))
    shortfall = float(shares @ excess - standard_error) / max(float(shares @ losses), np.finfo(float).tiny)
    return shortfall if validation.n_classes else shortfall / 2
