"""Which solver makes the final fit: an exact one, or one on Nyström centres."""

from dataclasses import dataclass, replace

import numpy as np

from kernevo.fitting.configuration import Context
from kernevo.fitting.plan import CLEAR_GAIN_FROM_ROWS
from kernevo.fitting.select import Winners
from kernevo.kernels.inputs import Codes
from kernevo.runtime.stopping import Stop
from kernevo.search.blending import row_losses, standard_error
from kernevo.search.candidates import Candidate, loss_of
from kernevo.search.evaluator import Objective
from kernevo.search.loop import Search
from kernevo.svm.large.conjugate import ConjugateGradients
from kernevo.svm.large.nystrom import Nystrom
from kernevo.svm.solver import Solver, SolverOptions, Status

#: An exact fit makes a Gram row for each support vector. So many values fill 2 GiB.
EXACT_PAIRS = 2**29
#: A table with fine structure gets an exact fit up to so many rows, however many are support vectors.
MOST_EXACT_ROWS = 100_000
MOST_EXACT_ROWS_WITH_FEATURE_IDS = 50_000
CENTRES = 4_000
CENTRES_FOR_LEVELS = 6_000
#: The count where more centres would gain nothing, or under a time limit, since factorising cannot be cut short.
FEW_CENTRES = 2_000

_LEAST_SUPPORT_SHARE = 0.05  # an estimate below this is not trusted
_TRIAL_CENTRES = 1_000
_TRIAL_PASSES = 15  # the most passes of the trial fit. A noisy table converges in fewer
# By how much of the log loss, or of the RMSE, the trial's centres may fall short.
_NEGLIGIBLE_SHORTFALL = 0.004
_SHORTFALL_WORTH_ANY_FIT = 0.05
_PAIRS_OF_A_LONG_FIT = 2**31  # an exact fit on so many Gram values takes about as long as one on `CENTRES`


@dataclass(frozen=True, eq=False)
class Solvers:
    """The facts by which the final fit's solver is chosen.

    Attributes
    ----------
    exact : Solver
    support_share : float
        The share of the rows that would be support vectors in an exact fit.
    matched : tuple of str
        The categories of many levels that the blend tells apart. A level needs a support vector to have an effect.
    shortfall : float or None
        By what share of the loss a few centres are worse than an exact fit, if that was measured.
    has_feature_ids : bool
        Whether the blend reads hashed features of strings, which are far more than any centres could span.
    """

    exact: Solver
    support_share: float
    matched: tuple[str, ...] = ()
    shortfall: float | None = None
    has_feature_ids: bool = False

    def is_exact(self, n_rows: int) -> bool:
        if self._do_few_centres_serve and n_rows > FEW_CENTRES:
            return False
        pairs = max(self.support_share, _LEAST_SUPPORT_SHARE) * n_rows**2
        if pairs <= EXACT_PAIRS:
            return True
        if self.has_feature_ids:
            return n_rows <= MOST_EXACT_ROWS_WITH_FEATURE_IDS
        least = _NEGLIGIBLE_SHORTFALL if pairs <= _PAIRS_OF_A_LONG_FIT else _SHORTFALL_WORTH_ANY_FIT
        return n_rows <= MOST_EXACT_ROWS and self.falls_short_by(least)

    def falls_short_by(self, share: float = _SHORTFALL_WORTH_ANY_FIT) -> bool:
        """Whether a few centres lose more than this share.

        Without a measurement, they do for hashed features and many levels.
        """
        return (bool(self.matched) or self.has_feature_ids) if self.shortfall is None else self.shortfall > share

    def nystrom(self, is_hurried: bool) -> Nystrom:
        n_centres = CENTRES
        if is_hurried or self._do_few_centres_serve:
            n_centres = FEW_CENTRES
        elif self.matched and self.falls_short_by():
            n_centres = CENTRES_FOR_LEVELS
        return Nystrom(self.exact.formulation, n_centres, self.matched)

    @property
    def _do_few_centres_serve(self) -> bool:
        return self.shortfall is not None and self.shortfall <= _NEGLIGIBLE_SHORTFALL


def unmeasured_solvers(objective: Objective, winners: Winners) -> Solvers:
    features = objective.data.features
    spaces = [space for member in winners.blend for space in member.kernel.spaces]
    matches = [space for space in spaces if isinstance(space, Codes)]
    blocks = [block for space in matches for block in features.coded_blocks(space.columns)]
    matched = tuple(dict.fromkeys(block.name for block in blocks if block.pools_levels))
    support_share = 1.0 if isinstance(objective.solver, ConjugateGradients) else winners.support_share
    return Solvers(
        objective.solver, support_share, matched, has_feature_ids=any(space.has_feature_ids for space in spaces)
    )


def measured(solvers: Solvers, first: Search, search: Search, n_rows: int, context: Context) -> Solvers:
    """The solvers with the shortfall of a large table's best confirmed kernel. A hurried fit does not measure it.

    If an exact fit is quick, and the `first` search did far worse on its few rows, that gap stands for the shortfall.
    """
    if search.interrupted or context.deadline is not None or not first.best or not search.best:
        return solvers
    first_loss = loss_of(first.best.score)
    gain = (search.best.score - first.best.score) / first_loss if first_loss else 0.0
    if solvers.is_exact(n_rows) and gain > CLEAR_GAIN_FROM_ROWS:
        return replace(solvers, shortfall=gain)
    return replace(solvers, shortfall=_shortfall(search.best, search, context))


def _shortfall(best: Candidate, search: Search, context: Context) -> float | None:
    """The share of the loss that a few centres give up, less one standard error so that chance seldom decides."""
    objective = search.objective
    formulation = objective.solver.formulation
    (exact,) = search.values_of([best], Stop())
    trial = replace(objective, solver=Nystrom(formulation, _TRIAL_CENTRES))
    options = SolverOptions(iterations=_TRIAL_PASSES, memory=context.memory, threads=context.threads)
    few = trial.evaluator.cross_validate(best.proposal, options)
    if exact is None or few.status != Status.CONVERGED:
        return None
    validation = objective.validation
    losses = row_losses(exact, validation, formulation.pairwise)
    excess = row_losses(few.values, validation, formulation.pairwise) - losses
    shares = validation.weight / validation.weight.sum()
    least_excess = float(shares @ excess) - standard_error(excess, shares)
    shortfall = least_excess / max(float(shares @ losses), np.finfo(float).tiny)
    return shortfall if validation.n_classes else shortfall / 2
