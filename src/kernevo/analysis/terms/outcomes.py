"""What a change in the decision values means to the user: a chance, a factor, or an amount in the target's units."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Number

import numpy as np

from kernevo.analysis.terms.parts import Part, Parts
from kernevo.errors import quoted
from kernevo.kernels.descriptions import factor_text, rounded_text
from kernevo.model.fitted import Model
from kernevo.model.heads import ClassHead, Head
from kernevo.model.losses import Pinball
from kernevo.model.transforms import Transform

_FINE = 0.02  # a smaller chance, or change of one, is told to a tenth of a point
_MOST_CELLS = 2**21  # of points, background rows and outputs


def predicted_text(model: Model) -> str:
    """What the terms speak of, as in "claims", or "the 0.9 quantile of cost per unit of years"."""
    text = model.origin.target or "the target"
    if isinstance(model.head, ClassHead):
        return text
    if isinstance(model.head.loss, Pinball):
        text = f"the {model.head.loss.quantile:g} quantile of {text}"
    if model.schema.exposure and not model.head.has_log_link:  # a factor is the same for any exposure
        text += f" per unit of {model.schema.exposure}"
    return text


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Gives the mean prediction over some rows, with other values in place of what some chosen terms add.

    `others` is what the remaining terms add on those rows, and `usual` is the mean of what the chosen terms add.
    `is_relative` says that a prediction is a multiple of its series' mean.
    """

    head: Head
    target: str
    others: np.ndarray
    weight: np.ndarray
    usual: np.ndarray
    is_relative: bool

    @classmethod
    def of(cls, parts: Parts, changing: Sequence[Part]) -> "Outcomes":
        own = sum(part.values for part in changing)
        usual = np.average(own, axis=0, weights=parts.weight)
        model = parts.model
        return cls(model.head, predicted_text(model), parts.total - own, parts.weight, usual, bool(model.expansion.key))

    @property
    def is_chance(self) -> bool:
        return isinstance(self.head, ClassHead)

    @property
    def is_logarithmic(self) -> bool:
        return not isinstance(self.head, ClassHead) and self.head.transform is Transform.LOG

    @property
    def are_factors(self) -> bool:
        """Whether an offset from the usual level is told as a factor, as it is under a log link."""
        return not isinstance(self.head, ClassHead) and self.head.has_log_link

    @property
    def classes(self) -> list[object]:
        """The classes whose chances are reported: the positive one of two, or all of more. A regression has none."""
        if not isinstance(self.head, ClassHead):
            return []
        return [self.head.classes[self.head.positive]] if self.head.n_classes == 2 else list(self.head.classes)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """The chances or predictions, in shape (n_points, n_classes or 1), for values in shape (n_points, n_outputs).

        For a target that was learned as a log, the results are the logs of factors.
        """
        head = self.head
        if not isinstance(head, ClassHead) and head.transform is Transform.LOG:
            return head.scale * head.slope * values
        step = -(-values.size * len(self.others) // _MOST_CELLS) or 1
        rows = (values[:, None] + self.others[::step]).reshape(-1, values.shape[1])
        if isinstance(head, ClassHead):
            outcomes = head.probabilities(rows)[:, [head.positive] if head.n_classes == 2 else slice(None)]
        else:
            outcomes = head.predictions(rows)[:, None]
        return np.average(outcomes.reshape(len(values), -1, outcomes.shape[1]), axis=1, weights=self.weight[::step])

    @property
    def at_usual(self) -> np.ndarray:
        return np.asarray(self(self.usual[None])[0])

    def subject(self, place: int) -> str:
        """The subject of a sentence on one outcome. A label such as 1 or True is given with the target's name."""
        if not self.is_chance:
            return self.target
        label = self.classes[place]
        if isinstance(label, Number | np.bool_):
            return f"the chance that {self.target} is {label}"
        return f"the chance of {quoted(label)}"

    def move(self, before: float, after: float) -> str:
        """As in "from 52% to 11%", "by about 40%" or "by about 360"."""
        if self.is_chance:
            is_fine = abs(after - before) < _FINE
            return f"from {chance_text(before, is_fine)} to {chance_text(after, is_fine)}"
        return f"by about {self.size(after - before)}"

    def size(self, change: float) -> str:
        """The size of a change as text, without its sign."""
        if self.is_chance:
            points = rounded_text(100 * abs(change), 2 if abs(change) >= 0.1 else 1)
            return "1 point" if points == "1" else f"{points} points"
        if self.is_logarithmic:
            return f"{rounded_text(100 * abs(np.expm1(change)), 2)}%"
        return f"{rounded_text(100 * abs(change), 2)}%" if self.is_relative else rounded_text(abs(change), 2)

    def offset(self, change: float) -> str:
        if self.are_factors:
            return factor_text(change)
        return ("+" if change >= 0 else "-") + self.size(change)


def chance_text(chance: float, is_fine: bool = False) -> str:
    """A chance as a percentage, which is never rounded to 0% or 100%."""
    if chance < 0.001:
        return "under 0.1%"
    if chance > 0.995:
        return "over 99%"
    return f"{chance:.1%}" if is_fine or chance < _FINE else f"{chance:.0%}"
