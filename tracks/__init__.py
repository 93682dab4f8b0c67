"""The built-in tracks. Each is loaded on first use from the file `_<name>.py`.

That file has its `VERSION`, and its definition as the function `track`. Every baseline is then given the
same careful training, by `Track.strengthened`. Any change to a released track raises its version.

Example:
    >>> jbench.tracks.dynamics.replace(n_train=500)
    >>> jbench.get_track("symmetric_periodic_poisson", size=16)
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import jbench

__all__ = [
    "adding",
    "binary_symmetric_power_regression",
    "digits",
    "dynamics",
    "finetune",
    "images",
    "language",
    "multi_query_recall",
    "parity",
    "pendulum",
    "potential_transport",
    "recall",
    "selective_copy",
    "sequence",
    "signal",
    "symmetric_periodic_poisson",
    "tabular",
]
# Any optimizer, loss or layer can be judged on these. Each of the others probes one ability or one structure.
GENERAL = ("tabular", "language", "sequence", "dynamics", "images")
# Where the search for each baseline's learning rate starts. `benchmarks/tracks.py lrs` measures them.
BEST_LRS = {
    "adding": 0.19,
    "binary_symmetric_power_regression": 0.019,
    "digits": 0.031,
    "dynamics": 0.019,
    "finetune": 0.019,
    "images": 0.062,
    "language": 0.0097,
    "multi_query_recall": 0.0048,
    "parity": 0.031,
    "pendulum": 0.0012,
    "potential_transport": 0.024,
    "recall": 0.019,
    "selective_copy": 0.0097,
    "sequence": 0.0097,
    "signal": 0.039,
    "symmetric_periodic_poisson": 0.019,
    "tabular": 0.019,
}
_RETIRED_IN = "b87a0a8"  # the last commit that has every retired version


@functools.cache
def _maker(reference: str) -> Callable[..., "jbench.Track"]:
    """The function that makes `name`, or `name@version`."""
    name, at, wanted = reference.partition("@")
    module = importlib.import_module(f"{__name__}._{name}")
    current = f"{name}@{module.VERSION}"
    if wanted in map(str, range(1, module.VERSION)):
        raise jbench.InputError(
            f"The track {reference} is retired. Use {current}, or install jbench's commit {_RETIRED_IN} to "
            "run the old one."
        )
    if at and reference != current:
        raise jbench.InputError(f"The track {name!r} has no version {wanted!r}. Use {current}.")

    @functools.wraps(module.track)
    def make(**arguments: Any) -> "jbench.Track":
        return module.track(**arguments).strengthened(steps=1).replace(version=module.VERSION)

    return make


@functools.cache
def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return jbench.get_track(name)


def __dir__() -> list[str]:
    return __all__
