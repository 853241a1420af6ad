"""A law as a model: a line in each of its summands, whose values are exactly the law's."""

from dataclasses import dataclass, replace

import numpy as np

from kernevo.kernels import Kernel
from kernevo.kernels.atoms import Linear
from kernevo.kernels.derived import Derived
from kernevo.kernels.products import Product, sum_of
from kernevo.model.expansion import Expansion, Member
from kernevo.model.heads import ValueHead
from kernevo.model.transforms import Transform
from kernevo.search.deriving.laws import Law
from kernevo.svm.data import TrainingData

_MOST_SUPPORT_VECTORS = 1_000  # two would do. These stand for the training rows in reasons and neighbours
_NEVER_REACHED = 1e150  # a target, so that a transform is curved all the way


@dataclass(frozen=True, eq=False)
class Line:
    """Its `head` has no transform, unless the user insists on one. The law is then a product, and is under it too."""

    law: Law
    head: ValueHead

    @classmethod
    def of(cls, law: Law, y: np.ndarray, weight: np.ndarray, transform: Transform | None) -> "Line":
        head = ValueHead.of(y, weight, transform)
        return cls(law, replace(head, largest=_NEVER_REACHED) if transform else head)

    @property
    def kernel(self) -> Kernel:
        transform = self.head.transform
        columns = [Derived(transform.value, each) if transform else each for each in self.law.summands]
        return sum_of(Product(1, (Linear(columns=(column,)),)) for column in columns)

    def fitted(self, data: TrainingData, y: np.ndarray) -> "Line":
        """With the coefficients that suit these rows, whose targets in the user's units are `y`."""
        return replace(self, law=self.law.fitted(data.features, y, data.weight))

    def expansion(self, data: TrainingData, C: float) -> Expansion:
        learner = data.learner()
        rows = np.sort(np.random.default_rng(0).permutation(len(data))[:_MOST_SUPPORT_VECTORS])
        support = data.features[rows]
        coordinates = np.hstack([learner.coordinates(space, support) for space in self.kernel.spaces])
        values = self.head.targets(self.law.predictions(support, data.features))
        line = np.linalg.lstsq(np.column_stack([coordinates, np.ones(len(rows))]), values, rcond=None)[0]
        coefficients = np.linalg.lstsq(coordinates.T, line[:-1], rcond=None)[0]
        member = Member(self.kernel, C, 1.0, coefficients[:, None], line[-1:])
        maps = {space: learner.map_of(space) for space in self.kernel.unlearned}
        return Expansion(support, maps, (member,), None if data.row_numbers is None else data.row_numbers[rows])
