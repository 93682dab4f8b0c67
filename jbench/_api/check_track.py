"""`jbench.check_track`: what every track must do, built in or not."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jbench._backends.choice import open_backend
from jbench._backends.protocol import of_track
from jbench._evidence.figures import figure
from jbench._jaxpr.tracing import fresh_traces
from jbench._spec.registry import get_track
from jbench._spec.track import Track
from jbench._stats.paired import BETTER, judge, mean_and_std
from jbench._support.errors import InputError, UserCodeError
from jbench._support.tracebacks import users_frames
from jbench._views import terminal
from jbench._views.summary import Table

_CLEARLY = 0.1  # the fraction by which the baseline must beat a constant


@dataclasses.dataclass(frozen=True)
class Contract:
    """The outcome of `check_track`. Each item is a name, whether it held (None: untested), and a detail."""

    track: str
    items: list[tuple[str, bool | None, str]]

    @property
    def ok(self) -> bool:
        return all(held is not False for _, held, _ in self.items)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        words = {True: "ok", False: "FAILED", None: "untested"}
        rows = [[words[held], name, detail] for name, held, detail in self.items]
        title = f"{self.track} {'keeps' if self.ok else 'BREAKS'} the track contract"
        return terminal.titled(Table(title, ["outcome", "requirement", "detail"], rows))


@users_frames()
def check_track(track: str | Track, *, cache: bool = True) -> Contract:
    """Test that a track is pure, jittable and vmappable, and that its baseline learns.

    Example:
        >>> outcome = jbench.check_track("tabular")
        >>> assert outcome.ok, outcome
    """
    track = get_track(track)
    items: list[tuple[str, bool | None, str]] = []

    def require(name: str, test: Callable[[], Any], remedy: str) -> bool:
        try:
            held, detail = bool(test()), remedy
        except Exception as error:
            held, detail = False, f"{str(error).partition(chr(10))[0]} {remedy}"
        items.append((name, held, "" if held else detail))
        return held

    def draw(key: jax.Array) -> Any:
        seed = jax.random.key_data(key)[0] >> 1
        return [track._split(key, extra, seed) for extra in (None, *track.extra_tests)]

    def fresh(fn: Callable[..., Any], keys: jax.Array) -> Any:
        with fresh_traces()():  # the generator's Python runs again, so hidden state shows
            return jax.device_get(_jitted(fn)(keys))

    keys = jax.random.split(jax.random.key(0), 2)
    drawn: list[Any] = []

    def jit() -> bool:
        with fresh_traces()():
            drawn.extend(map(_jitted(draw), keys))
        return True

    if require("jit", jit, "Write it in jax.numpy, with shapes that depend on n alone."):
        require(
            "finite data",
            lambda: all(np.isfinite(a).all() for a in jax.tree.leaves(drawn)),
            "It gave NaN or infinity.",
        )
        require(
            "same key, same data", lambda: _equal(drawn[0], fresh(draw, keys[0])), "Draw only from the key."
        )
        require("different keys, different data", lambda: not any(map(_equal, *drawn)), "Draw from the key.")
        require(
            "vmap",
            lambda: _equal(fresh(jax.vmap(draw), keys), jax.tree.map(lambda *a: np.stack(a), *drawn), 1e-3),
            "A key must give the same data alone and in a batch.",
        )
    ready = all(held for _, held, _ in items)
    items.append(("the baseline beats a constant", *(_learns(track, cache) if ready else (None, ""))))
    return Contract(track.name, items)


def _jitted(fn: Callable[..., Any]) -> Callable[..., Any]:
    """A new function, so that it shares no trace with an earlier one."""
    return jax.jit(lambda key: fn(key))


def _equal(a: Any, b: Any, tolerance: float = 0.0) -> bool:
    pairs = zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True)
    return all(np.allclose(x, y, rtol=tolerance, atol=tolerance, equal_nan=True) for x, y in pairs)


def _learns(track: Track, cache: bool) -> tuple[bool | None, str]:
    """Train the baseline on 8 seeds, at each learning rate until one is clearly better than a constant."""
    try:
        with open_backend(track, {"cache": cache}) as backend:
            arm = backend.arm("baseline", None)
            for config in reversed(arm.space.configs):
                at_rate = arm.with_settings([config])
                found = of_track(backend, "check_track").sweep(at_rate, range(8), ["constant"])
                scores, task = found.scores[0], backend.task
                detail = f"{task.metric} {figure(mean_and_std(scores)[0])} at lr={config['lr']:g}"
                if found.constant is None:
                    if np.isfinite(scores).all():
                        return None, f"{detail}; the metric admits no constant"
                    continue
                detail += f", a constant {figure(mean_and_std(found.constant[0])[0])}"
                if judge(found.constant[0], scores, task.direction, min_effect=_CLEARLY).verdict == BETTER:
                    return True, detail
    except (InputError, UserCodeError) as error:
        return False, str(error).partition("\n")[0]
    return False, f"{detail}. It must be {_CLEARLY:.0%} better: train longer, or change lrs or the model."
