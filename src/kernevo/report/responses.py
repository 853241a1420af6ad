"""Changes in the decision values, as a chart's axis shows them: in the target's units, or in each class's chance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kernevo.analysis.terms.outcomes import Outcomes
from kernevo.analysis.terms.parts import Part, Parts, variance_of
from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead, pair_signs
from kernevo.model.transforms import Transform
from kernevo.report.labels import LONGEST_CLASS_LABEL, shortened
from kernevo.report.ranking import largest


@dataclass(frozen=True, eq=False)
class Response:
    """Changes in the output. `values` has a last axis for the `labels`, which are the classes or a single "".

    If `is_logarithmic` is set, the values are the logs of factors, and an axis shows the factors. For classes they are
    changes from each class's `usual` chance. An axis runs at least `reach` to each side of zero, so that a small
    response looks small.
    """

    values: np.ndarray
    labels: list[str]
    title: str
    is_logarithmic: bool = False
    reach: float = 0.0
    usual: np.ndarray | None = None

    def strongest(self, count: int) -> "Response":
        """A copy with only the `count` classes that vary most."""
        by_class = self.values.reshape(-1, len(self.labels))
        return self._of(sorted(largest(np.nanstd(by_class, axis=0), count)))

    def each(self) -> "list[Response]":
        """A separate response for each class."""
        if self.labels == [""]:
            return [self]
        return [replace(self._of([code]), labels=[""], title=_chance_of(each)) for code, each in enumerate(self.labels)]

    def _of(self, codes: list[int]) -> "Response":
        usual = None if self.usual is None else self.usual[codes]
        return replace(self, values=self.values[..., codes], labels=[self.labels[code] for code in codes], usual=usual)


def response_to(parts: Parts, changing: Sequence[Part], changes: np.ndarray) -> Response:
    """What it means to the user if these parts differ from their mean by `changes`, of shape (..., n_outputs)."""
    model = parts.model
    head = model.head
    if not isinstance(head, ClassHead):
        return replace(
            linear_response(model, changes), reach=head.scale * variance_of(parts.total, parts.weight) ** 0.5
        )
    outcomes = Outcomes.of(parts, changing)
    with np.errstate(invalid="ignore"):  # a blank stays blank
        chances = outcomes(outcomes.usual + changes.reshape(-1, changes.shape[-1]))
    values = (chances - outcomes.at_usual).reshape(*changes.shape[:-1], -1)
    reach = float(np.nan_to_num(head.probabilities(parts.total).std(axis=0).mean()))
    if head.n_classes == 2:
        return Response(values, [""], _chance_of(outcomes.classes[0]), reach=reach, usual=outcomes.at_usual)
    labels = [str(label) for label in outcomes.classes]
    return Response(values, labels, "chance of each class", reach=reach, usual=outcomes.at_usual)


def linear_response(model: Model, changes: np.ndarray) -> Response:
    """The response on the scale on which effects add up: the target as it was learned, or the classes' log-odds."""
    head = model.head
    if isinstance(head, ClassHead):
        if head.n_classes == 2:
            sign = 1 if head.positive == 1 else -1
            return Response(sign * head.slope * changes, [""], "factor on the odds", is_logarithmic=True)
        if head.pairwise:
            changes = changes @ pair_signs(head.n_classes) / (head.n_classes - 1)
        labels = [str(label) for label in head.classes]
        return Response(head.slope * changes, labels, "factor on a class's odds", is_logarithmic=True)
    target = shortened(model.origin.target or "the target")
    values = head.scale * changes
    if head.transform is Transform.LOG:
        return Response(values, [""], f"factor on {target}", is_logarithmic=True)
    if model.expansion.key:
        target += " / its mean"
    if head.transform is Transform.SQRT:
        return Response(values, [""], f"change in √({target})")
    return Response(values, [""], f"change in {target}")


def _chance_of(label: object) -> str:
    return f"chance of “{shortened(label, LONGEST_CLASS_LABEL)}”"
