"""Checking a seed's data before anything trains on it. Only a few numbers about it leave the device."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jbench._data.batch import Batch, Masked, PyTree, unmasked
from jbench._support.errors import InputError


def facts(parts: Mapping[str, Batch]) -> dict[str, Any]:
    def of_part(batch: Batch) -> dict[str, Any]:
        found = {"finite": jax.tree.map(lambda a: jnp.isfinite(a).all(), batch)}
        labels = unmasked(batch.y)[0]
        if hasattr(labels, "dtype") and jnp.issubdtype(labels.dtype, jnp.integer):
            found["labels"] = labels.min(), labels.max()
        return found | ({"counts": batch.y.mask.any()} if isinstance(batch.y, Masked) else {})

    return {
        "parts": {name: of_part(batch) for name, batch in parts.items()},
        "checksum": jax.tree.map(_checksum, parts),
    }


def _checksum(array: jax.Array) -> jax.Array:
    """The order of the values counts. It is written in `lax`, which is much quicker to trace."""
    values = lax.convert_element_type(lax.real(array) if jnp.iscomplexobj(array) else array, np.float32)
    bits = lax.reshape(lax.bitcast_convert_type(values, np.uint32), (array.size,))
    is_zero = lax.eq(lax.shift_left(bits, np.uint32(1)), np.uint32(0))  # -0.0 is 0.0
    mixed = lax.bitwise_xor(bits, lax.shift_right_logical(bits, np.uint32(16)))
    odd = lax.add(lax.mul(lax.iota(np.uint32, array.size), np.uint32(2)), np.uint32(1))
    return lax.reduce_sum(lax.select(is_zero, lax.full_like(bits, 0), lax.mul(mixed, odd)), [0])


def ignores_key(track: str) -> InputError:
    return InputError(
        f"The generator of track {track!r} ignores its key, so every seed would get the same data. Draw with "
        "jax.random from the key, or use Track.from_arrays for fixed data."
    )


class Inspector:
    """Refuses the `facts` of a generator's data, stacked by seed. With no classes, any label passes."""

    def __init__(self, track: str, extra: str | None, n_classes: int) -> None:
        self._track, self._extra, self._n_classes = track, extra, n_classes
        self._first: tuple[int, list[int]] | None = None

    def __call__(self, seeds: Sequence[int], stacked: PyTree) -> None:
        found = jax.device_get(stacked)
        for part, of_part in sorted(found["parts"].items(), key=lambda item: item[0] != "train"):
            for path, is_finite in jax.tree.leaves_with_path(of_part["finite"]):
                fault = f"{part}{jax.tree_util.keystr(path)} holds NaN or infinity."
                self._require(seeds, is_finite, f"{fault} Fix the generator so that every value is finite.")
            fault = f"the mask of {part} is false everywhere. It is true where a target counts."
            self._require(seeds, of_part.get("counts", True), fault)
            if self._n_classes and "labels" in of_part:
                (low, high), n = of_part["labels"], self._n_classes
                self._require(
                    seeds,
                    (low >= 0) & (high < n),
                    f"labels out of range. They run from {low.min()} to {high.max()}, and the baseline's {n} "
                    f"logits cover 0 to {n - 1}. To leave some out, return jbench.Masked(labels, mask).",
                )
        checksums = np.stack(jax.tree.leaves(found["checksum"]), 1).tolist()
        for seed, checksum in zip(seeds, checksums, strict=False):
            self._first = self._first or (seed, checksum)
            if self._first[0] != seed and self._first[1] == checksum:
                raise ignores_key(self._track)

    def _require(self, seeds: Sequence[int], holds: Any, fault: str) -> None:
        if not np.all(holds):
            where = f", set {self._extra!r}" if self._extra else ""
            raise InputError(f"Track {self._track!r}, seed {seeds[int(np.argmin(holds))]}{where}: {fault}")
