"""The built-in tracks. Each is loaded on first use from the file `_<name>.py`.

Example:
    >>> jbench.tracks.dynamics.replace(n_train=500)
    >>> jbench.tracks.poisson(size=16)
"""

import importlib
from typing import Any

__all__ = [
    "binary_symmetric_power_regression",
    "digits",
    "dynamics",
    "potential_transport",
    "recall",
    "sequence",
    "symmetric_periodic_poisson",
    "tabular",
]


def __getattr__(name: str) -> Any:
    if name == "poisson":
        return importlib.import_module(f"{__name__}._symmetric_periodic_poisson").poisson
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}._{name}").track


def __dir__() -> list[str]:
    return [*__all__, "poisson"]
