"""Checking a seed's data before anything trains on it. Only a few numbers about it leave the device."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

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
        "mark": jax.tree.map(_mark, parts),
    }


def _mark(array: jax.Array) -> jax.Array:
    """A checksum, in which the order of the values counts."""
    bits = jax.lax.bitcast_convert_type(array.real.astype(np.float32), np.uint32).ravel()
    bits = jnp.where(bits << 1 == 0, np.uint32(0), bits)  # -0.0 is 0.0
    return jnp.sum((bits ^ (bits >> 16)) * (2 * jnp.arange(bits.size, dtype=np.uint32) + 1), dtype=np.uint32)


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
        for part, own in sorted(found["parts"].items(), key=lambda item: item[0] != "train"):
            for path, is_finite in jax.tree.leaves_with_path(own["finite"]):
                fault = f"{part}{jax.tree_util.keystr(path)} holds NaN or infinity."
                self._require(seeds, is_finite, f"{fault} Fix the generator so that every value is finite.")
            fault = f"the mask of {part} is false everywhere. It is true where a target counts."
            self._require(seeds, own.get("counts", True), fault)
            if self._n_classes and "labels" in own:
                (low, high), n = own["labels"], self._n_classes
                self._require(
                    seeds,
                    (low >= 0) & (high < n),
                    f"labels out of range. They run from {low.min()} to {high.max()}, and the baseline's {n} "
                    f"logits cover 0 to {n - 1}. To leave some out, return jbench.Masked(labels, mask).",
                )
        for seed, mark in zip(seeds, np.stack(jax.tree.leaves(found["mark"]), 1).tolist(), strict=False):
            self._first = self._first or (seed, mark)
            if self._first[0] != seed and self._first[1] == mark:
                raise ignores_key(self._track)

    def _require(self, seeds: Sequence[int], holds: Any, fault: str) -> None:
        if not np.all(holds):
            where = f", set {self._extra!r}" if self._extra else ""
            raise InputError(f"Track {self._track!r}, seed {seeds[int(np.argmin(holds))]}{where}: {fault}")
