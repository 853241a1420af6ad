"""An island: one set of rows, and the kernels that the evidence has bred on them. No island hears of another."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kernevo.kernels import Kernel
from kernevo.kernels.evidence.batches import USUAL_LOG_NOISE, Batch
from kernevo.kernels.evidence.column_views import ColumnViews
from kernevo.kernels.evidence.evidence import Evidence
from kernevo.kernels.evidence.tuner import tuned
from kernevo.kernels.printing import rounded
from kernevo.kernels.products import products_of, weighted
from kernevo.runtime.machine import Spread
from kernevo.runtime.stopping import Stop
from kernevo.search.candidates import Proposal
from kernevo.search.evolution.outlines import asserted, readable
from kernevo.search.evolution.sample import Sample

#: Newton's steps for a child, and before those for a kernel that has no parent.
CHILD_STEPS = 4
_FIRST_STEPS = 3


class Tuned(NamedTuple):
    """A kernel, and the log of the noise's variance beside it."""

    kernel: Kernel
    log_noise: float = USUAL_LOG_NOISE

    @classmethod
    def of(cls, evidence: Evidence[ColumnViews]) -> "Tuned":
        return cls(evidence.kernel, evidence.log_noise)


@dataclass(frozen=True)
class Brood:
    """What an island knows between two generations.

    Attributes
    ----------
    offered : dict
        The kernels of its latest step, by their role.
    champion : Tuned or None
        The fittest short kernel so far.
    broad : Tuned or None
        The first kernel, on all columns.
    fathers : tuple of Kernel
        The latest that lost to the champion.
    tried : frozenset
        The outlines of all its children.
    importance : dict
        How readily each column is drawn.
    view : str
        That of new factors.
    idle_generations : int
        Since the champion last made progress.
    """

    offered: dict[str, Tuned] = field(default_factory=dict)
    champion: Tuned | None = None
    broad: Tuned | None = None
    fathers: tuple[Kernel, ...] = ()
    tried: frozenset[tuple[str, ...]] = frozenset()
    importance: dict[str, float] = field(default_factory=dict)
    view: str = "standard"
    generation: int = 0
    idle_generations: int = 0


@dataclass(frozen=True, eq=False)
class Island:
    """A step is a function from an island to its next brood, and depends on nothing else."""

    sample: Sample
    seed: int
    brood: Brood = field(default_factory=Brood)
    spread: Spread = map

    @property
    def table(self) -> ColumnViews:
        return self.sample.table

    @property
    def champion(self) -> Tuned:
        assert self.brood.champion
        return self.brood.champion

    @property
    def charge(self) -> float:
        """What each thing that a kernel asserts costs it in log evidence, as in the BIC."""
        return math.log(len(self.sample)) / 2

    @property
    def rng(self) -> np.random.Generator:
        """A new one for this generation."""
        return np.random.default_rng([self.seed, self.brood.generation])

    def fitness(self, evidence: Evidence[ColumnViews]) -> float:
        return evidence.log_posterior - self.charge * asserted(evidence.kernel, self.table)

    def evidence(self, start: Tuned, batches: list[Batch[ColumnViews]] | None = None) -> Evidence[ColumnViews]:
        """On these batches, or on the sample's own."""
        return Evidence.of(start.kernel, batches or self.sample.batches(), start.log_noise, self.spread)

    def conditioned(self, start: Tuned, steps: int, stop: Stop) -> Evidence[ColumnViews]:
        """The kernel on the batches that suit it, and then tuned."""
        evidence = self.evidence(start).refined()
        if self.sample.n_classes and evidence.is_sound:
            evidence = self.evidence(start, self.sample.focused_batches(evidence.refined())).refined().refined()
        return tuned(evidence, steps, stop)

    def from_scratch(self, kernel: Kernel, stop: Stop) -> Evidence[ColumnViews]:
        """A kernel with no parent is tuned a little before it may choose its batches."""
        rough = tuned(self.evidence(Tuned(kernel)), _FIRST_STEPS, stop)
        if not self.sample.n_classes:
            return tuned(rough, CHILD_STEPS, stop)
        return self.conditioned(Tuned.of(rough), CHILD_STEPS, stop)


def proposal_of(kernels: list[Tuned], table: ColumnViews, C_at_unit_noise: float) -> Proposal:
    """The first kernel, with the C that its noise calls for and the others as its counterparts.

    One C serves them all, so each counterpart is scaled as if it had the C of its own noise.
    """
    first, *others = [Tuned(readable(each.kernel, table), each.log_noise) for each in kernels]
    heaviest = products_of(first.kernel)[0].weight
    noise = math.exp(first.log_noise) / heaviest
    counterparts = tuple(weighted(each.kernel, noise / math.exp(each.log_noise), 3) for each in others)
    return Proposal(
        weighted(first.kernel, 1 / heaviest, 2), rounded(C_at_unit_noise / noise), counterparts=counterparts
    )
