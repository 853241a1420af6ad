"""`gk`: the genetic kernel (Howley and Madden, 2005), reconstructed from the description in the `gp` paper."""

from dataclasses import dataclass

import numpy as np

from kernevo.kernels import Constant, Kernel, Operation
from kernevo.kernels.trees import Norm, Row, mirrored
from kernevo.search.draws import pick
from kernevo.search.loop import Proposals
from kernevo.search.methods.base import after_seeds
from kernevo.search.methods.tree_gp import CHANCE_OF_LEAF, SteadyState
from kernevo.search.rules import Rules
from kernevo.search.setting import Setting


@dataclass(frozen=True)
class GeneticKernel(SteadyState):
    """The kernel is tree(x, z) · tree(z, x): symmetric, not always PSD, and not tested for it.

    Its settings are those of `TreeGP`, without `gamma`.
    """

    name = "gk"

    @property
    def rules(self) -> Rules:
        return Rules(preparation="unit", folds=None)

    def propose(self, setting: Setting) -> Proposals:
        return after_seeds(setting, super().propose(setting))

    def grow(self, rng: np.random.Generator, depth: int, like: Kernel | None = None) -> Kernel:
        if like and (depth <= 1 or rng.random() < CHANCE_OF_LEAF):
            return pick(rng, [Row("x"), Row("z"), Constant(round(rng.uniform(-1, 1), 3))])
        left = self.grow(rng, depth - 1, Row("x"))
        right = self.grow(rng, depth - 1, Row("x"))
        return Operation(pick(rng, "+-*"), left, right)

    def fits(self, part: Kernel, hole: Kernel) -> bool:
        """An operator takes its type from its operands, so any part fits anywhere."""
        return True

    def express(self, tree: Kernel) -> Kernel:
        return Norm("SP", tree, mirrored(tree)) if tree.is_vector else tree * tree
