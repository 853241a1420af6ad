"""Decision values, as a chart's axis shows them: in the target's units, or towards each class."""

from dataclasses import dataclass, replace

import numpy as np

from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead, ValueHead, pair_signs
from kernevo.model.transforms import Transform
from kernevo.report.labels import LONGEST_CLASS_LABEL, shortened


@dataclass(frozen=True, eq=False)
class Response:
    """`values` has a last axis with an entry for each of `labels`: the classes, or else one with no name.

    If it `is_logarithmic`, they are the logs of factors, and an axis shows the factors. An axis runs at least
    `reach` to each side of zero, so that a small response looks small.
    """

    values: np.ndarray
    labels: list[str]
    title: str
    is_logarithmic: bool = False
    reach: float = 0.0

    def strongest(self, count: int) -> "Response":
        """With only the classes that vary most."""
        by_class = self.values.reshape(-1, len(self.labels))
        codes = np.sort(np.argsort(-np.nanstd(by_class, axis=0), kind="stable")[:count])
        return replace(self, values=self.values[..., codes], labels=[self.labels[code] for code in codes])

    def each(self) -> "list[Response]":
        """One for each class."""
        if self.labels == [""]:
            return [self]
        return [
            replace(self, values=self.values[..., [code]], labels=[""], title=_towards(label))
            for code, label in enumerate(self.labels)
        ]


def response_to(model: Model, changes: np.ndarray) -> Response:
    """What these changes in the decision values, of shape (..., n_outputs), mean to the user."""
    head = model.head
    if not isinstance(head, ClassHead):
        return _in_units(head, model.origin.target, changes)
    if head.n_classes == 2:
        sign = 1 if head.positive == 1 else -1
        return Response(sign * changes, [""], _towards(head.classes[head.positive]))
    if head.pairwise:
        changes = changes @ pair_signs(head.n_classes) / (head.n_classes - 1)
    return Response(changes, [str(label) for label in head.classes], "change in score for each class")


def _in_units(head: ValueHead, name: str | None, changes: np.ndarray) -> Response:
    """Terms add up on the scale on which the target was learned."""
    target = shortened(name or "the target")
    values = head.scale * changes
    if head.transform is Transform.LOG:
        return Response(values, [""], f"factor on {target}", is_logarithmic=True)
    if head.transform is Transform.SQRT:
        return Response(values, [""], f"change in √({target})")
    return Response(values, [""], f"change in {target}")


def _towards(label: object) -> str:
    return f"change in score for class {shortened(label, LONGEST_CLASS_LABEL)}"
