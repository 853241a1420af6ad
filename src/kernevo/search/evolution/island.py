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
from kernevo.runtime.machine import ParallelMap
from kernevo.runtime.stopping import Stop
from kernevo.search.candidates import Proposal
from kernevo.search.evolution.forms import length_of, readable
from kernevo.search.evolution.sample import Sample

#: The Newton steps that tune a child. A kernel that has no parent first takes `_FIRST_STEPS` more.
CHILD_STEPS = 4
_FIRST_STEPS = 3


class KernelWithNoise(NamedTuple):
    """A kernel, and the log of the noise's variance beside it."""

    kernel: Kernel
    log_noise: float = USUAL_LOG_NOISE

    @classmethod
    def of(cls, evidence: Evidence[ColumnViews]) -> "KernelWithNoise":
        return cls(evidence.kernel, evidence.log_noise)


@dataclass(frozen=True)
class IslandState:
    """What an island knows between two generations.

    Attributes
    ----------
    offered : dict
        The kernels of its latest step, by their role: "broad", "trimmed", "champion" or "backed".
    champion : KernelWithNoise or None
        The fittest short kernel so far.
    broad : KernelWithNoise or None
        The first kernel, on all columns.
    runners_up : tuple of Kernel
        The latest kernels that lost to the champion.
    tried : frozenset
        The forms of all its children.
    importance : dict
        How readily each column is drawn.
    view : str
        The view that new factors get.
    idle_generations : int
        The generations since the champion last made progress.
    """

    offered: dict[str, KernelWithNoise] = field(default_factory=dict)
    champion: KernelWithNoise | None = None
    broad: KernelWithNoise | None = None
    runners_up: tuple[Kernel, ...] = ()
    tried: frozenset[tuple[str, ...]] = frozenset()
    importance: dict[str, float] = field(default_factory=dict)
    view: str = "standard"
    generation: int = 0
    idle_generations: int = 0


@dataclass(frozen=True, eq=False)
class Island:
    """Some rows and a state. A step is a function from an island to its next state, and depends on nothing else."""

    sample: Sample
    seed: int
    state: IslandState = field(default_factory=IslandState)
    parallel_map: ParallelMap = map

    @property
    def table(self) -> ColumnViews:
        return self.sample.table

    @property
    def champion(self) -> KernelWithNoise:
        assert self.state.champion
        return self.state.champion

    @property
    def charge(self) -> float:
        """What each thing that a kernel asserts costs it in log evidence, as in the BIC."""
        return math.log(len(self.sample)) / 2

    @property
    def rng(self) -> np.random.Generator:
        """A new generator, seeded for this generation."""
        return np.random.default_rng([self.seed, self.state.generation])

    def fitness(self, evidence: Evidence[ColumnViews]) -> float:
        return evidence.log_posterior - self.charge * length_of(evidence.kernel, self.table)

    def evidence(
        self, start: KernelWithNoise, batches: list[Batch[ColumnViews]] | None = None
    ) -> Evidence[ColumnViews]:
        """The kernel's evidence on these batches, or on the sample's own."""
        return Evidence.of(start.kernel, batches or self.sample.batches(), start.log_noise, self.parallel_map)

    def conditioned(self, start: KernelWithNoise, steps: int, stop: Stop) -> Evidence[ColumnViews]:
        """The kernel's evidence on the batches that suit it, after so many steps of tuning."""
        evidence = self.evidence(start).refined()
        if self.sample.n_classes and evidence.is_sound:
            evidence = self.evidence(start, self.sample.focused_batches(evidence.refined())).refined().refined()
        elif self.sample.amounts:
            evidence = evidence.refined()
        return tuned(evidence, steps, stop)

    def from_scratch(self, kernel: Kernel, stop: Stop) -> Evidence[ColumnViews]:
        """Tunes a kernel that has no parent.

        It takes a few steps first, so that a sensible kernel chooses the batches.
        """
        rough = tuned(self.evidence(KernelWithNoise(kernel)), _FIRST_STEPS, stop)
        if not self.sample.n_classes:
            return tuned(rough, CHILD_STEPS, stop)
        return self.conditioned(KernelWithNoise.of(rough), CHILD_STEPS, stop)


def proposal_of(kernels: list[KernelWithNoise], table: ColumnViews, C_at_unit_noise: float) -> Proposal:
    """The first kernel, with the C that its noise calls for and the others as its counterparts.

    One C serves them all, so each counterpart is scaled as if it had the C of its own noise.
    """
    first, *others = [KernelWithNoise(readable(each.kernel, table), each.log_noise) for each in kernels]
    heaviest = products_of(first.kernel)[0].weight
    noise = math.exp(first.log_noise) / heaviest
    counterparts = tuple(weighted(each.kernel, noise / math.exp(each.log_noise), 3) for each in others)
    return Proposal(
        weighted(first.kernel, 1 / heaviest, 2), rounded(C_at_unit_noise / noise), counterparts=counterparts
    )
