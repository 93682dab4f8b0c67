"""The built-in ideas. Each uses only the public API, so each is an example to copy.

Example:
    >>> jbench.compare(jbench.ideas.ot_pairing, "potential_transport")
"""

from jbench.ideas._equivariant_poisson import equivariant_poisson
from jbench.ideas._fft_poisson import fft_poisson
from jbench.ideas._fractional_memory import fractional_memory
from jbench.ideas._gated_symmetric_power import gated_symmetric_power
from jbench.ideas._koopman_trust_region import koopman_trust_region
from jbench.ideas._ot_pairing import ot_pairing
from jbench.ideas._symmetric_power import symmetric_power
from jbench.ideas._unprojected_dense_poisson import unprojected_dense_poisson

__all__ = [
    "equivariant_poisson",
    "fft_poisson",
    "fractional_memory",
    "gated_symmetric_power",
    "koopman_trust_region",
    "ot_pairing",
    "symmetric_power",
    "unprojected_dense_poisson",
]
