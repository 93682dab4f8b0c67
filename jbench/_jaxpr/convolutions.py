"""Convolutions as matrix products, which XLA runs many times faster on a CPU.

After differentiation a gradient is a convolution too. That by the weights has a large kernel and a small
output, so each form unrolls whichever of the two is small.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jbench._jaxpr.walk import Jaxpr, equations

_MAX_TAPS = 64  # each is a slice to compile
_MAX_VALUES = 2**25  # in the unrolled input
_FEW_FEATURES = 32  # a matrix product with fewer columns wastes much of a vector unit
_MAX_WASTE = 4  # the work of a banded product, zeros included, over that of the convolution


def has_any(jaxpr: Jaxpr) -> bool:
    return any(eqn.primitive.name == "conv_general_dilated" for eqn in equations(jaxpr))


def faster(lhs: Any, rhs: Any, out: Any, *, dimension_numbers: Any, precision: Any, **given: Any) -> Any:
    """The result of a 1-D or 2-D convolution, or None if XLA's own is to be kept."""
    (x_axes, w_axes, y_axes), rank = dimension_numbers, lhs.ndim - 2
    kernel, size = ([a.shape[i] for i in axes[2:]] for a, axes in ((rhs, w_axes), (out, y_axes)))
    by_batch = given["batch_group_count"]
    groups, taps = by_batch * given["feature_group_count"], min(math.prod(kernel), math.prod(size))
    is_plain = (
        rank in (1, 2) and lhs.dtype == rhs.dtype == out.dtype and jnp.issubdtype(out.dtype, jnp.floating)
    )
    unrolled = lhs.shape[x_axes[0]] * lhs.shape[x_axes[1]] * math.prod(kernel) * math.prod(size)
    if not (is_plain and 0 < taps <= _MAX_TAPS and 0 < unrolled <= _MAX_VALUES and out.size):
        return None
    x = jnp.transpose(lhs, (x_axes[0], *x_axes[2:], x_axes[1]))  # batch, places, channels
    w = jnp.transpose(rhs, (*w_axes[2:], w_axes[1], w_axes[0]))  # taps, channels, features
    by_axis = [given[name] for name in ("window_strides", "rhs_dilation", "padding", "lhs_dilation")]
    axes = list(map(_Axis, kernel, size, *by_axis))
    einsum = functools.partial(jnp.einsum, precision=precision)
    if groups > 1:
        y = _grouped(x, w, axes, groups, by_batch > 1, einsum)
    elif rank == 2 and w.shape[-1] < _FEW_FEATURES and x.shape[2] <= _MAX_WASTE * min(kernel[1], size[1]):
        y = _banded(x, w, axes, einsum)
    else:
        y = _patched(x, w, axes, einsum)
    order = (y_axes[0], *y_axes[2:], y_axes[1])
    return jnp.transpose(y, [order.index(axis) for axis in range(rank + 2)])


class _Axis:
    """Along one axis, output `o` and tap `k` meet at place `o·stride + k·spacing` of the padded input."""

    def __init__(self, taps: int, size: int, stride: int, spacing: int, padding: Any, spread: int) -> None:
        self.taps, self.size, self.stride, self.spacing = taps, size, stride, spacing
        self.padding: Any = (*padding, spread - 1)

    def windows(self, by_tap: bool) -> list[tuple[int, int, int]]:
        """The slice of the padded input that each tap meets, or that each output does."""
        count, apart, length, step = (self.taps, self.spacing, self.size, self.stride)
        if not by_tap:
            count, apart, length, step = length, step, count, apart
        return [(i * apart, i * apart + (length - 1) * step + 1, step) for i in range(count)]

    def meetings(self, length: int) -> jax.Array:
        """Whether each place of an input of this length meets each tap at each output.

        It is computed in the program, since an inner program such as a checkpoint can hold no constant.
        """
        place, tap, output = (
            jax.lax.broadcasted_iota("int32", (length, self.taps, self.size), axis) for axis in range(3)
        )
        return self.padding[0] + place * (self.padding[2] + 1) == output * self.stride + tap * self.spacing


def _is_by_tap(axes: Sequence[_Axis]) -> bool:
    return math.prod(axis.taps for axis in axes) <= math.prod(axis.size for axis in axes)


def _windows(x: jax.Array, axes: Sequence[_Axis], by_tap: bool) -> list[jax.Array]:
    rest = x.ndim - 1 - len(axes)
    padding = [(0, 0, 0), *(axis.padding for axis in axes), *[(0, 0, 0)] * rest]
    x = jax.lax.pad(x, jnp.zeros((), x.dtype), padding)
    found = []
    for window in itertools.product(*(axis.windows(by_tap) for axis in axes)):
        starts, stops, steps = zip(
            (0, len(x), 1), *window, *((0, n, 1) for n in x.shape[x.ndim - rest :]), strict=True
        )
        found.append(jax.lax.slice(x, starts, stops, steps))
    return found


def _patched(x: jax.Array, w: jax.Array, axes: Sequence[_Axis], einsum: Callable[..., Any]) -> jax.Array:
    """All shifts of the input side by side, times the kernel."""
    n, features, sizes = len(x), w.shape[-1], [axis.size for axis in axes]
    if _is_by_tap(axes):
        return einsum("...p,pf->...f", jnp.concatenate(_windows(x, axes, True), -1), w.reshape(-1, features))
    patches = jnp.stack([window.reshape(n, -1) for window in _windows(x, axes, False)], 1)
    return einsum("nop,pf->nof", patches, w.reshape(-1, features)).reshape(n, *sizes, features)


def _banded(x: jax.Array, w: jax.Array, axes: Sequence[_Axis], einsum: Callable[..., Any]) -> Any:
    """For narrow images: whole rows, times each row of the kernel spread into a band."""
    meets, by_tap = axes[1].meetings(x.shape[2]).astype(x.dtype), _is_by_tap(axes)
    shifts = _windows(x, axes[:1], by_tap)
    if by_tap:
        return einsum("nhjxc,jxcof->nhof", jnp.stack(shifts, 2), einsum("xko,jkcf->jxcof", meets, w))
    return einsum("xko,nhxkf->nhof", meets, einsum("nhjxc,jkcf->nhxkf", jnp.stack(shifts, 1), w))


def _grouped(
    x: jax.Array, w: jax.Array, axes: Sequence[_Axis], groups: int, by_batch: bool, einsum: Callable[..., Any]
) -> jax.Array:
    """A product for each shift. Depthwise it is elementwise."""
    if by_batch:
        x = jnp.moveaxis(x.reshape(groups, -1, *x.shape[1:]), 0, -1)
    else:
        x = x.reshape(*x.shape[:-1], groups, -1).swapaxes(-1, -2)
    w, sizes = w.reshape(-1, w.shape[-2], groups, w.shape[-1] // groups), [axis.size for axis in axes]
    if _is_by_tap(axes):
        pairs = zip(_windows(x, axes, True), w, strict=True)
        if x.shape[-2] == 1:
            y = sum(
                window[..., 0, :, None] * jnp.expand_dims(tap[0], range(x.ndim - 2)) for window, tap in pairs
            )
        else:
            y = sum(einsum("...cg,cgf->...gf", window, tap) for window, tap in pairs)
    else:
        flat = (window.reshape(len(x), *w.shape[:3]) for window in _windows(x, axes, False))
        if len(x) == 1:
            y = jnp.stack([(window[..., None] * w[None]).sum((1, 2)) for window in flat], 1)
        else:
            y = jnp.stack([einsum("nkcg,kcgf->ngf", window, w) for window in flat], 1)
    return jnp.reshape(y, (len(x), *sizes, -1))
