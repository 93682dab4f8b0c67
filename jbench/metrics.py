"""Ready-made metrics. Each may also be given by its name, as in `compare(..., metric="auroc")`.

Example:
    >>> jbench.Track(name=..., generate=..., baseline=..., metrics=[jbench.metrics.accuracy])
"""

from jbench._spec.metrics import (
    accuracy,
    auroc,
    average_precision,
    balanced_accuracy,
    calibration_error,
    cross_entropy,
    macro_f1,
    mae,
    mse,
    r2,
)

__all__ = [
    "accuracy",
    "auroc",
    "average_precision",
    "balanced_accuracy",
    "calibration_error",
    "cross_entropy",
    "macro_f1",
    "mae",
    "mse",
    "r2",
]
