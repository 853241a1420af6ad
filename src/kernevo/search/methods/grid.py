"""Methods that try a fixed list: the tuned RBF, and the second paper's two grids."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from kernevo.errors import InputError
from kernevo.kernels.atoms import RBF, Poly
from kernevo.kernels.printing import rounded
from kernevo.search.candidates import Proposal
from kernevo.search.loop import Proposals
from kernevo.search.methods.base import Strategy, after_seeds
from kernevo.search.methods.combined_ga import CombinedGA
from kernevo.search.rules import Rules
from kernevo.search.setting import Setting

C_STEP = 4.0  # between one C and the next

# In solver steps for each row. A baseline must not lose because its largest C was cut short.
_STEPS_OF_TUNED_RBF = 2_000
_STEPS_OF_PAPER_GRIDS = 100


def _once(batch: list[Proposal]) -> Proposals:
    yield batch


def with_neighbouring_Cs(proposal: Proposal) -> list[Proposal]:
    return [replace(proposal, C=proposal.C * step) for step in (1 / C_STEP, C_STEP)]


@dataclass(frozen=True)
class Grid(Strategy):
    """The tuned RBF: a kernel for each C and gamma.

    Parameters
    ----------
    Cs : sequence of float, default=4 ** (-1, ..., 4)
    gammas : sequence of float, default=4 ** (-3, ..., 2)
        In units of 1 / (the sum of the columns' variances).
    """

    name = "grid"

    Cs: tuple[float, ...] = tuple(4.0**power for power in range(-1, 5))
    gammas: tuple[float, ...] = tuple(4.0**power for power in range(-3, 3))

    def __post_init__(self) -> None:
        for name in ("Cs", "gammas"):
            values = np.ravel(getattr(self, name))
            if values.dtype.kind not in "fiu" or not values.size or not ((values > 0) & (values < np.inf)).all():
                raise InputError(f"{name} must be a list of positive numbers, not {getattr(self, name)!r}.")
            object.__setattr__(self, name, tuple(map(float, values)))

    @property
    def rules(self) -> Rules:
        return Rules(steps=_STEPS_OF_TUNED_RBF)

    @property
    def planned(self) -> int:
        return len(self.Cs) * len(self.gammas)

    def propose(self, setting: Setting) -> Proposals:
        matrix = setting.data.features.matrix
        shares = setting.data.weight / setting.data.weight.sum()
        variances = (matrix * matrix).T @ shares - (matrix.T @ shares) ** 2
        total = float(variances.sum()) or 1.0
        grid = [Proposal(RBF(rounded(gamma / total, digits=6)), C) for C, gamma in product(self.Cs, self.gammas)]
        return after_seeds(setting, _once(grid))

    def refinements(self, proposal: Proposal) -> list[Proposal]:
        return with_neighbouring_Cs(proposal)


@dataclass(frozen=True)
class _PaperGrid(Strategy):
    """A grid from the second paper. Its candidates are evaluated as those of `ga` are."""

    @property
    def rules(self) -> Rules:
        return replace(CombinedGA().rules, steps=_STEPS_OF_PAPER_GRIDS)

    @property
    def planned(self) -> int:
        return len(self.candidates())

    def candidates(self) -> list[Proposal]:
        raise NotImplementedError

    def propose(self, setting: Setting) -> Proposals:
        return after_seeds(setting, _once(self.candidates()))


@dataclass(frozen=True)
class RadialGrid(_PaperGrid):
    """The second paper's grid of RBF kernels."""

    name = "radial-grid"

    def candidates(self) -> list[Proposal]:
        powers = range(-4, 5)
        return [Proposal(RBF(10.0**log_gamma), 10.0**log_C) for log_C, log_gamma in product(powers, powers)]


@dataclass(frozen=True)
class PolyGrid(_PaperGrid):
    """The second paper's grid of polynomial kernels."""

    name = "poly-grid"

    def candidates(self) -> list[Proposal]:
        settings = product(range(-2, 4), (0.01, 0.1), (0, 1), range(2, 8))
        return [Proposal(Poly(gamma, coef0, degree), 10.0**log_C) for log_C, gamma, coef0, degree in settings]
