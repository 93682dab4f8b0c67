"""Whether the installed JAX and Flax work together. Their own bounds accept pairs that do not."""

import contextlib
import importlib.metadata
import sys
from collections.abc import Iterator

import jax

from jbench._support.errors import InputError

_JAX_WITHOUT_NNX = "0.12.2"  # no release of Flax can import flax.nnx beside it


@contextlib.contextmanager
def fitting_flax() -> Iterator[None]:
    """A block that runs Flax's own code alone, so that a name which it misses is one that JAX has dropped."""
    try:
        yield
    except (AttributeError, ImportError) as error:
        flax = getattr(sys.modules.get("flax"), "__version__", None) or importlib.metadata.version("flax")
        mend = f'"jax!={_JAX_WITHOUT_NNX}"' if jax.__version__ == _JAX_WITHOUT_NNX else "--upgrade flax"
        raise InputError(
            f"Flax {flax} does not work with JAX {jax.__version__}, so run `pip install {mend}` and restart "
            "Python."
        ) from error


def require_linen() -> None:
    with fitting_flax():
        import flax.linen as nn

        class Empty(nn.Module):
            def __call__(self) -> None: ...

        Empty().apply({})
