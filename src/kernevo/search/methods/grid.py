"""Methods that try a fixed list: the tuned RBF, the second paper's two grids, and one given kernel."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from kernevo.errors import InputError
from kernevo.kernels import Kernel
from kernevo.kernels.atoms import RBF, Poly
from kernevo.search.candidates import Proposal, rounded
from kernevo.search.loop import Proposals
from kernevo.search.methods.base import Rules, Setting, Strategy, after_seeds
from kernevo.search.methods.combined_ga import CombinedGA


def _once(batch: list[Proposal]) -> Proposals:
    yield batch


def _other_Cs(proposal: Proposal) -> list[Proposal]:
    return [replace(proposal, C=proposal.C * factor) for factor in (0.25, 4)]


@dataclass(frozen=True)
class Grid(Strategy):
    """An RBF kernel for each C and gamma. `gammas` are in units of 1 / (the sum of the columns' variances)."""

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
        return Rules(steps=2_000)

    @property
    def planned(self) -> int:
        return len(self.Cs) * len(self.gammas)

    def propose(self, setting: Setting) -> Proposals:
        rows, share = setting.sample.rows, setting.sample.weight / setting.sample.weight.sum()
        variance = float(((rows * rows).T @ share - (rows.T @ share) ** 2).sum()) or 1.0
        grid = [Proposal(RBF(rounded(gamma / variance, 6)), C) for C, gamma in product(self.Cs, self.gammas)]
        return after_seeds(setting, _once(grid))

    def refinements(self, proposal: Proposal) -> list[Proposal]:
        return _other_Cs(proposal)


@dataclass(frozen=True)
class _PaperGrid(Strategy):
    """Judged as `ga`'s candidates are."""

    @property
    def rules(self) -> Rules:
        return replace(CombinedGA().rules, steps=100)

    @property
    def planned(self) -> int:
        return len(self.candidates())

    def candidates(self) -> list[Proposal]:
        raise NotImplementedError

    def propose(self, setting: Setting) -> Proposals:
        return after_seeds(setting, _once(self.candidates()))


@dataclass(frozen=True)
class RadialGrid(_PaperGrid):
    name = "radial-grid"

    def candidates(self) -> list[Proposal]:
        return [Proposal(RBF(10.0**a), 10.0**C) for C, a in product(range(-4, 5), repeat=2)]


@dataclass(frozen=True)
class PolyGrid(_PaperGrid):
    name = "poly-grid"

    def candidates(self) -> list[Proposal]:
        settings = product(range(-2, 4), (0.01, 0.1), (0, 1), range(2, 8))
        return [Proposal(Poly(a, b, c), 10.0**C) for C, a, b, c in settings]


@dataclass(frozen=True)
class Given(Strategy):
    """One kernel, under the rules of `method`. Without a C, a ladder of them that grows towards the best."""

    method: Strategy
    kernel: Kernel
    C: float | None

    @property
    def rules(self) -> Rules:
        return replace(self.method.rules, mercer=False, steps=max(400, self.method.rules.steps))

    @property
    def planned(self) -> int:
        return 1 if self.C else 20

    def propose(self, setting: Setting) -> Proposals:
        if self.C:
            yield [Proposal(self.kernel, self.C)]
            return
        scores: dict[float, float] = {}
        rungs = [0.0, -2.0, -1.0, 1.0, 2.0]
        for generation in range(self.planned):
            records = yield [Proposal(self.kernel, 4.0**rung, generation) for rung in rungs]
            scores |= {rung: r.score if r.status == "ok" else -np.inf for rung, r in zip(rungs, records, strict=True)}
            best = max(sorted(scores), key=scores.__getitem__)
            rungs = [rung for rung in (best - 1, best + 1) if not min(scores) <= rung <= max(scores)]
            rungs = rungs or [rung for rung in (best - 0.5, best + 0.5) if rung not in scores and best % 1 == 0]
            if not rungs:
                return

    def refinements(self, proposal: Proposal) -> list[Proposal]:
        return [] if self.C else _other_Cs(proposal)
