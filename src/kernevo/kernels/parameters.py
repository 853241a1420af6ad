"""A kernel's continuous parameters: how a class declares them, and how they lie in `theta`."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

#: The bounds of a number that declares none. They are scikit-learn's, and suit standardised columns.
USUAL_BOUNDS = (1e-5, 1e5)


def parameter(default: float, bounds: tuple[float, float] = USUAL_BOUNDS) -> Any:
    """A dataclass field that is part of `theta`, with the least and the greatest size that tuning may give it."""
    return field(default=default, metadata={"bounds": bounds})


@dataclass(frozen=True)
class Parameter:
    """One entry of `theta`, which is the log of the value's size. The sign stays as it is."""

    name: str
    value: float
    bounds: tuple[float, float] = USUAL_BOUNDS

    @property
    def theta(self) -> float:
        return math.log(abs(self.value))

    @property
    def theta_bounds(self) -> tuple[float, float]:
        """The logs of the bounds, widened to take in the value."""
        low, high = self.bounds
        return min(math.log(low), self.theta), max(math.log(high), self.theta)

    def value_at(self, theta: float) -> float:
        """The value for this `theta`. One that has not moved is kept exactly, since exp(log(v)) need not be v."""
        if theta == self.theta:
            return self.value
        return math.copysign(math.exp(theta), self.value)


def declared_parameters(node: Any) -> tuple[Parameter, ...]:
    """The fields of a dataclass that are made by `parameter` or typed `float`. A 0 has no log, and so stays 0."""
    return tuple(
        Parameter(option.name, getattr(node, option.name), option.metadata.get("bounds", USUAL_BOUNDS))
        for option in fields(node)
        if ("bounds" in option.metadata or option.type in (float, "float")) and getattr(node, option.name) != 0
    )
