"""A law as a model: a line in one derived column, whose values are exactly the law's."""

from dataclasses import dataclass, replace

import numpy as np

from kernevo.kernels.atoms import Atom, Linear
from kernevo.kernels.derived import Derived
from kernevo.model.expansion import Expansion, Member
from kernevo.model.heads import ValueHead
from kernevo.model.transforms import Transform
from kernevo.search.deriving.laws import Law
from kernevo.svm.data import TrainingData

_MOST_SUPPORT_VECTORS = 1_000  # two would do. These stand for the training rows in reasons and neighbours
_NEVER_REACHED = 1e150  # a target, so that a transform is curved all the way


@dataclass(frozen=True, eq=False)
class Line:
    """Its `head` has no transform, unless the user insists on one. Its column is then under that too."""

    law: Law
    head: ValueHead

    @classmethod
    def of(cls, law: Law, y: np.ndarray, weight: np.ndarray, transform: Transform | None) -> "Line":
        head = ValueHead.of(y, weight, transform)
        return cls(law, replace(head, largest=_NEVER_REACHED) if transform else head)

    @property
    def kernel(self) -> Atom:
        column = self.law.column
        return Linear(columns=(Derived(self.head.transform.value, column) if self.head.transform else column,))

    def fitted(self, data: TrainingData, y: np.ndarray) -> "Line":
        """With the constant that suits these rows, whose targets in the user's units are `y`."""
        return replace(self, law=self.law.fitted(data.features, y, data.weight))

    def expansion(self, data: TrainingData, C: float) -> Expansion:
        learner = data.learner()
        space = self.kernel.space
        rows = np.sort(np.random.default_rng(0).permutation(len(data))[:_MOST_SUPPORT_VECTORS])
        support = data.features[rows]
        coordinates = learner.coordinates(space, support)
        values = self.head.targets(self.law.predictions(support, data.features))
        line = np.linalg.lstsq(np.column_stack([coordinates, np.ones(len(rows))]), values, rcond=None)[0]
        coefficients = np.linalg.lstsq(coordinates.T, line[:-1], rcond=None)[0]
        member = Member(self.kernel, C, 1.0, coefficients[:, None], line[-1:])
        maps = {space: learner.map_of(space)} if space.map_type else {}
        return Expansion(support, maps, (member,), None if data.row_numbers is None else data.row_numbers[rows])
