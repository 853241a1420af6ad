"""The method behind `kernel=`: the structure is the user's, and only C is searched."""

import math
from dataclasses import dataclass, replace

from kernevo.errors import warn
from kernevo.kernels import Kernel
from kernevo.runtime.machine import ParallelMap
from kernevo.runtime.stopping import Stop
from kernevo.search.candidates import Candidate, Proposal
from kernevo.search.loop import Proposals
from kernevo.search.methods.base import Strategy
from kernevo.search.methods.grid import C_STEP, with_neighbouring_Cs
from kernevo.search.rules import Rules
from kernevo.search.setting import Setting
from kernevo.search.tuning import tunings

_FIRST_RUNGS = (0.0, -2.0, -1.0, 1.0, 2.0)  # powers of `C_STEP`
_MOST_RUNGS = 20
_LEAST_STEPS = 400  # the solver's steps for each row. With so few candidates, each can afford to converge


@dataclass(frozen=True)
class Given(Strategy):
    """One kernel, under the rules of `method`. If no C is given, it tries a ladder of Cs that grows towards the best.

    If it `is_to_be_tuned`, `prepared` fills `tuned`: the same formula with other numbers, each with the C that goes
    with them. They all compete.
    """

    method: Strategy
    kernel: Kernel
    C: float | None
    is_to_be_tuned: bool = False
    tuned: tuple[Proposal, ...] = ()

    @property
    def rules(self) -> Rules:
        rules = self.method.rules
        steps = max(_LEAST_STEPS, rules.steps)
        return replace(rules, mercer=False, steps=steps)

    @property
    def _starts(self) -> tuple[Proposal, ...]:
        starts = (*self.tuned, Proposal(self.kernel, 1.0))
        return tuple(replace(start, C=self.C or start.C) for start in starts)

    @property
    def planned(self) -> int:
        return len(self._starts) * (1 if self.C else _MOST_RUNGS)

    @property
    def fallback(self) -> Proposal:
        return self._starts[0]

    @property
    def pilots(self) -> tuple[Proposal, ...]:
        names_columns = any(space.needs_names for space in self.kernel.spaces)
        return self._starts if self.tuned or names_columns else ()

    def prepared(self, setting: Setting, stop: Stop, parallel_map: ParallelMap) -> Strategy:
        if not self.is_to_be_tuned:
            return self
        tuned = tunings(self.kernel, setting, stop, parallel_map)
        if stop.is_set:
            warn("The time limit (--time) ended the tuning of the formula early.")
        elif not tuned:
            warn(
                f"{self.kernel} keeps its numbers: tuning needs a positive semi-definite kernel, and a varying target."
            )
        return replace(self, tuned=tuple(tuned))

    def propose(self, setting: Setting) -> Proposals:
        """With several starts, each is tried once before any ladder, so that a short budget still sees them all."""
        starts = list(self._starts)
        if self.C:
            yield starts
        elif len(starts) == 1:
            yield from _ladder(starts[0], {})
        else:
            candidates = yield starts
            for candidate in sorted(candidates, key=lambda candidate: -_score_of(candidate)):
                yield from _ladder(candidate.proposal, {0.0: _score_of(candidate)})

    def refinements(self, proposal: Proposal) -> list[Proposal]:
        return [] if self.C else with_neighbouring_Cs(proposal)


def _score_of(candidate: Candidate) -> float:
    return candidate.score if candidate.is_usable else -math.inf


def _ladder(start: Proposal, scores: dict[float, float]) -> Proposals:
    """Proposes Cs around the start's, then further out while the best is at an end, then half a step to each side.

    `scores` has the scores that are known already, by rung.
    """
    rungs = [rung for rung in _FIRST_RUNGS if rung not in scores]
    for generation in range(_MOST_RUNGS):
        candidates = yield [replace(start, C=start.C * C_STEP**rung, generation=generation) for rung in rungs]
        for rung, candidate in zip(rungs, candidates, strict=True):
            scores[rung] = _score_of(candidate)
        best = max(sorted(scores), key=scores.__getitem__)
        rungs = [rung for rung in (best - 1, best + 1) if not min(scores) <= rung <= max(scores)]
        if not rungs and best.is_integer():
            rungs = [rung for rung in (best - 0.5, best + 0.5) if rung not in scores]
        if not rungs:
            return
