"""Every reach into a private part of JAX, Flax, optax or Equinox, for which they have no public way.

Any release of theirs may break one, so each has a test of its own.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

# Classes of JAX that are parameters of its primitives, and whose repr tells their values apart.
_JAX_SETTINGS = ("AbstractMesh", "FTPyTree", "FTTuple", "Mesh", "UnspecifiedValue")


def is_jax_primitive(primitive: Any) -> bool:
    """Whether JAX itself defines it, and not another library."""
    return primitive in _jax_primitives(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _jax_primitives(n_modules: int) -> frozenset[Any]:
    """They are looked up again when `n_modules` changes, since JAX imports some of its parts late."""
    from jax.extend.core import Primitive

    modules = [module for name, module in list(sys.modules.items()) if name.startswith("jax._src.")]
    values = (value for module in modules for value in list(vars(module).values()))
    return frozenset(value for value in values if issubclass(type(value), Primitive))


def jax_setting(value: Any) -> str | None:
    """Text that identifies a mesh, a sharding or a random generator of JAX's. None for anything else."""
    if type(value).__name__ in _JAX_SETTINGS:
        return repr(value)
    if type(value).__name__ == "PRNGImpl" and value.random_bits.__module__.startswith("jax."):
        return value.name
    return None


def with_control_flow_shown(closed: Any) -> Any:
    """JAX may keep control flow inside opaque primitives. This expands them, as compiling would."""
    import jax
    from jax.extend.core import jaxpr_as_fun

    if not closed.jaxpr.is_high:
        return closed
    return jax.jit(jaxpr_as_fun(closed)).trace(*closed.in_avals).lojax.jaxpr


def is_lookahead(optimizer: Any) -> bool:
    """Whether `optax.lookahead` made it."""
    return getattr(optimizer.init, "__qualname__", "").startswith("lookahead.")


def set_field(layer: Any, name: str, value: Any) -> None:
    """On a frozen Linen or Equinox layer, which must be a copy and never the user's own object."""
    object.__setattr__(layer, name, value)


@contextlib.contextmanager
def with_fields(layer: Any, **fields: Any) -> Iterator[None]:
    """A block in which a bound Linen layer has other values for some fields."""
    before = {name: getattr(layer, name) for name in fields}
    for name, value in fields.items():
        set_field(layer, name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            set_field(layer, name, value)


def watch_streams(layer: Any, note: Callable[[str], None]) -> None:
    """Have a bound Linen layer `note` the name of each stream that it draws random numbers from."""

    def make_rng(name: str = "params") -> Any:
        note(name)
        return type(layer).make_rng(layer, name)

    if layer.scope is not None:
        set_field(layer, "make_rng", make_rng)
