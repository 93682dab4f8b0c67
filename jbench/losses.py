"""Training losses: functions from a `Step` to a scalar."""

from jbench._spec.losses import binary_cross_entropy, cross_entropy, mse

__all__ = ["binary_cross_entropy", "cross_entropy", "mse"]
