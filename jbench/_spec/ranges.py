"""Ranges of a hyperparameter, for use in a grid."""

import dataclasses
import math

from jbench._support.errors import InputError, is_number


@dataclasses.dataclass(frozen=True, repr=False)
class Uniform:
    """A range to search evenly. It gives whole numbers if its ends and the idea's default are ints.

    Example:
        >>> jbench.compare(idea, "tabular", grid={"momentum": jbench.Uniform(0.5, 0.99)}, trials=12)
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        if not (is_number(self.low) and is_number(self.high) and -math.inf < self.low < self.high < math.inf):
            raise InputError(f"A range needs two finite numbers, the lower first; got {self!r}.")

    def __repr__(self) -> str:
        return f"jbench.{type(self).__name__}({self.low!r}, {self.high!r})"

    def _at(self, fraction: float) -> float:
        return self.low + fraction * (self.high - self.low)


class LogUniform(Uniform):
    """A range to search evenly in the logarithm, for a value whose order of magnitude is unknown.

    Example:
        >>> jbench.compare(idea, "tabular", grid={"strength": jbench.LogUniform(1e-6, 1e-2)}, trials=12)
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low <= 0:
            raise InputError(f"{self!r} needs positive ends. Use Uniform for a range that reaches 0.")

    def _at(self, fraction: float) -> float:
        return self.low * (self.high / self.low) ** fraction
