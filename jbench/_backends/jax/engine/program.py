"""A traced function of one run, compiled for many runs at a time and named by its content."""

import collections
import contextlib
import dataclasses
import functools
import hashlib
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jbench._backends.jax.engine import executables
from jbench._backends.jax.engine.hardware import CPU_UNSPLIT, Hardware, compile_with, is_out_of_memory
from jbench._data.batch import PyTree
from jbench._jaxpr import convolutions, properties, rewriting
from jbench._jaxpr.fingerprint import fingerprint
from jbench._jaxpr.traced import Traced
from jbench._support.errors import InputError
from jbench._support.files import digest, format_size
from jbench._version import VERSION

SEEDS_PER_CALL = 8
# On a CPU, a loop over runs saves calls. But it is a third of the time to compile, and it copies each run's
# inputs at every call. So it is only for runs that are small in both respects.
_MOST_COPIED = 4 * 2**20  # bytes a run
_MOST_LOOPED = 1e8  # the effort of a run's program
# Below this much work a program takes longer to optimise than to run: a few hundred times, or for those
# that each seed needs once, eight times.
_QUICK_WORK = collections.defaultdict(lambda: 1e8, train=0, scales=2e9, secondary=2e9, checks=2e9)
_LEAST_SPLIT = 1e11  # the effort of a training whose operations gain from being split over threads
_MOST_PADDED = 256 * 2**20  # bytes a run: on an accelerator, calls of larger runs are hardly padded
_MOST_RUNS = 4096  # of a call, on each device
# The estimate knows no fusion. So an accelerator's compiler is asked about calls of up to this many times its
# memory by the estimate, and decides.
_OVERESTIMATE = 8
# XLA's CPU pool deadlocks once all its threads wait for it, so programs that can wait run one at a time.
_pool_waiters = threading.Lock()


@dataclasses.dataclass(eq=False)
class Cost:
    """What some programs cost. Seconds are summed over threads, so they can exceed the time that passed."""

    trace_s: float = 0.0
    compile_s: float = 0.0
    run_s: float = 0.0
    compilations: int = 0
    training_compilations: int = 0
    training_calls: int = 0
    runs_trained: int = 0
    runs_cached: int = 0

    def __post_init__(self) -> None:
        self.asked: set[str] = set()  # the keys of the trained models and scores wanted of them
        self.runs: set[str] = set()  # the keys of the runs counted so far, as trained or as cached
        self._lock = threading.Lock()

    def add(self, **amounts: float) -> None:
        with self._lock:
            for name, amount in amounts.items():
                setattr(self, name, getattr(self, name) + amount)

    def totals(self) -> dict[str, float]:
        return {field.name: round(getattr(self, field.name), 3) for field in dataclasses.fields(self)}


class Program:
    """Compiles a `Traced` for a leading axis of runs, whose length is the call's width.

    Args:
        name: The name of the compiled function.
        traced: The function of one run.
        hardware: Where it runs.
        cost: What its time is charged to.
        batched: Whether it takes several runs a call on a CPU too. Other programs take one there,
            which compiles fastest.
        shared: The inputs that all runs of a call have in common.
    """

    def __init__(
        self,
        name: str,
        traced: Traced,
        hardware: Hardware,
        cost: Cost,
        *,
        batched: bool = False,
        shared: Sequence[str] = (),
    ) -> None:
        self.name, self.traced, self.hardware, self.cost = name, traced, hardware, cost
        self.batched, self.shared = batched or hardware.is_accelerator, shared
        self.devices = hardware.devices if self.batched else hardware.devices[:1]
        self.options = hardware.options(traced.effort < _QUICK_WORK[name], convolutions.has_any(traced.jaxpr))
        self.pure = properties.is_pure(traced.jaxpr)
        self.vmap = hardware.vmap and self.pure  # a callback need not say how it is batched
        self._exclusive: Any = contextlib.nullcontext()
        if hardware.platform == "cpu" and properties.waits_on_pool(traced.jaxpr, self.batched and self.vmap):
            self._exclusive = _pool_waiters
            self.options = self.options | CPU_UNSPLIT
        if hardware.platform == "cpu" and name == "train" and traced.effort < _LEAST_SPLIT:
            self.options = self.options | CPU_UNSPLIT
        self._lowered: dict[tuple[int, int], Any] = {}
        self._compiled: dict[int, Any] = {}
        self._needs: dict[int, int] = {}
        self._lock = threading.RLock()
        self._io_bytes = properties.n_bytes((traced.select(traced.inputs), traced.out))
        self._const_bytes = properties.n_bytes(traced.consts)  # all runs of a call share them
        if self._io_bytes + self._const_bytes > hardware.memory:
            raise self.too_large(self._io_bytes + self._const_bytes)
        self.max_width = self._estimated_width() if self.batched else 1
        if hardware.is_accelerator and self._estimate(1) - self._const_bytes > _MOST_PADDED:
            hardware.pads = False

    @functools.cached_property
    def key(self) -> str:
        """A hash of the lowered text, every constant, the inputs read, the versions and the device."""
        inner = list(map(properties.digest, properties.inner_constants(self.traced.jaxpr)))
        program = self.traced.paths, self._text_digest(), self._const_digests, inner
        return digest((VERSION, self.hardware.identity, self.options, program, self.pure or uuid.uuid4()))

    def _text_digest(self) -> bytes:
        """An equal program, of any learner or an earlier process, is not lowered again."""

        def of_text() -> bytes:
            text = self.lower(self._usual_width, 1).as_text()
            return hashlib.sha256(text.encode()).digest()

        if not (self.pure and (name := fingerprint(self.traced.jaxpr))):
            return of_text()
        layout = self.name, self.batched, self.shared, self.traced.paths
        key = digest((VERSION, self.hardware.identity, name, layout))
        return executables.text_digest(self.hardware.disk, key, of_text)

    def width_for(self, n: int) -> int:
        """The width of the next call when `n` runs wait. A width already compiled is preferred."""
        if not self.hardware.is_accelerator:
            return min(self.max_width, self._rounded(self._usual_width))
        usual, most = ((16, 32, 64), 8) if self.hardware.pads else ((1, 2, 4, 8, 16), 1)
        wanted = min(self.max_width, self._rounded(next((w for w in usual if n <= w), n)))
        widest = min(most * wanted, self.max_width)
        near = [w for w in list(self.hardware.widths) if wanted / 2 <= w <= widest]
        width = min(near, key=lambda w: (w < wanted, abs(w - wanted)), default=wanted)
        self.hardware.widths.add(width)
        return width

    def narrow(self, width: int) -> None:
        """After running out of memory at `width`: halve it or less, or give up if it was one run a device."""
        if width <= len(self.devices):
            raise self.too_large(max(self._needs.get(width, 0), self._io_bytes))
        fitting = self._runs_that_fit(width, 0) if width in self._needs else width
        self.max_width = min(self.max_width, self._rounded(width // 2, down=True), fitting)

    def fits(self, width: int) -> bool:
        """Whether the compiler's figure allows a call of this width. If not, its calls become narrower."""
        if width > self.max_width:
            return False
        try:
            self.require_memory(width)
        except Exception as error:  # a GPU's compiler allocates buffers too
            if not is_out_of_memory(error):
                raise
            self.narrow(width)
        return width <= self.max_width

    def fit(self, width: int, beside: int) -> None:
        """Set `max_width` by the compiler's figure near `width`, with room for `beside` more bytes a run."""
        while not self.fits(width := min(width, self.max_width)):
            pass
        self.max_width = self._runs_that_fit(width, beside)

    def require_fit(self) -> None:
        """Refuse now what a call would refuse later. It compiles only if the estimate is too large."""
        width = len(self.devices)
        if self.bytes_for(width) > self.hardware.memory and self._need(width) > self.hardware.memory:
            raise self.too_large(self._need(width))

    def require_memory(self, width: int) -> None:
        """Raise before a call that is too large, because a CPU that runs out kills the process."""
        if self._need(width) > self.hardware.memory:
            raise MemoryError

    def too_large(self, size: int) -> InputError:
        return InputError(
            f"One run does not fit in memory: its {self.name} program needs {format_size(size)} or more, "
            f"and {format_size(self.hardware.memory)} is available. Use a smaller model, batch or data "
            "set, or set JBENCH_MEMORY if more can be used."
        )

    def function(self, width: int, n_devices: int = 1) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """The jitted function for `width` runs, and the shapes of its arguments."""
        traced = self.traced
        mapped = [path[0] not in self.shared for path in traced.paths]

        def many(consts: list[Any], each: list[Any], common: list[Any]) -> list[Any]:
            def one(of_run: list[Any]) -> list[Any]:
                sources = {True: iter(of_run), False: iter(common)}
                leaves = [next(sources[is_mapped]) for is_mapped in mapped]
                if self.hardware.platform != "cpu":
                    return traced.evaluate(consts, leaves)
                return rewriting.evaluate(traced.jaxpr, *consts, *leaves, is_training=self.name == "train")

            if width == n_devices:
                return [jnp.asarray(out)[None] for out in one([a[0] for a in each])]
            if self.vmap or not each:
                return jax.vmap(one, axis_size=width // n_devices)(each)
            return jax.lax.map(one, each)

        split, whole = self._shardings(n_devices)
        fn: Any = many
        if n_devices > 1:
            specs = (whole.spec, split.spec, whole.spec)
            fn = jax.shard_map(many, mesh=split.mesh, in_specs=specs, out_specs=split.spec, check_vma=False)
        fn.__name__ = f"jbench_{self.name}"
        each, common = self._partition(traced.select(traced.inputs))
        arguments = (
            [jax.ShapeDtypeStruct(jnp.shape(c), jax.typeof(c).dtype) for c in traced.consts],
            [jax.ShapeDtypeStruct((width, *a.shape), a.dtype) for a in each],
            [jax.ShapeDtypeStruct(a.shape, a.dtype) for a in common],
        )
        return jax.jit(fn, in_shardings=(whole, split, whole), out_shardings=split), arguments

    def lower(self, width: int, n_devices: int) -> Any:
        with self._lock:
            if (width, n_devices) not in self._lowered:
                start = time.perf_counter()
                fn, arguments = self.function(width, n_devices)
                self._lowered[width, n_devices] = fn.lower(*arguments)  # type: ignore[attr-defined]
                self.cost.add(trace_s=time.perf_counter() - start)
            return self._lowered[width, n_devices]

    def executable(self, width: int) -> Any:
        """The compiled program. Equal programs, of any learner or an earlier call, compile once."""
        if width not in self._compiled:
            key = digest((self.key, width, self.devices))
            self._compiled[width] = executables.once(key, functools.partial(self._compile, key, width))
        return self._compiled[width]

    def __call__(self, width: int, inputs: Mapping[str, PyTree]) -> PyTree:
        """Run on inputs stacked `width` deep. The output is stacked too, and still on the device."""
        return self.traced.unflatten(self._call(width, self.traced.select(inputs)))

    def each(self, n: int, depth: int, inputs: Mapping[str, PyTree]) -> np.ndarray:
        """A program's one output for the first `n` runs of inputs that are stacked `depth` deep."""
        if self.batched and depth <= self.max_width:
            return np.asarray(self(depth, inputs))[:n]
        leaves, width = list(map(np.asarray, self.traced.select(inputs))), self.width_for(n)
        rows = (np.arange(start, start + width).clip(max=n - 1) for start in range(0, n, width))
        return np.concatenate([self._call(width, [leaf[part] for leaf in leaves])[0] for part in rows])[:n]

    def _call(self, width: int, leaves: list[Any]) -> list[Any]:
        executable = self.executable(width)
        self.require_memory(width)
        with self._exclusive:
            start = time.perf_counter()
            out = jax.block_until_ready(executable(self._consts, *self._partition(leaves)))
        self.cost.add(run_s=time.perf_counter() - start)
        return out

    def _need(self, width: int) -> int:
        if width not in self._needs:
            stats = self.executable(width).memory_analysis()
            parts = ("temp_size_in_bytes", "argument_size_in_bytes", "output_size_in_bytes")
            self._needs[width] = sum(getattr(stats, part, 0) for part in parts)
        return self._needs[width]

    def place(self, tree: PyTree) -> PyTree:
        """Stacked inputs, moved to the devices once for several calls."""
        return jax.device_put(tree, self._shardings(len(self.devices))[0])

    def bytes_for(self, width: int) -> int:
        """One device's memory in a call of this width: the compiler's figure if known, else an estimate."""
        return self._needs.get(width) or self._estimate(width // len(self.devices))

    def _estimate(self, runs: int) -> int:
        at_once = runs if self.vmap else 1
        return self._const_bytes + 2 * runs * self._io_bytes + at_once * self._scratch_bytes

    def _runs_that_fit(self, width: int, beside: int) -> int:
        """The widest call, a power of 2 on each device, if each run needs what it does at `width`."""
        per_run = max(1, self._needs[width] - self._const_bytes) / (width // len(self.devices)) + beside
        runs = min(_MOST_RUNS, max(1, int((self.hardware.memory - self._const_bytes) / per_run)))
        return len(self.devices) << (runs.bit_length() - 1)

    @functools.cached_property
    def _usual_width(self) -> int:
        is_large = self._io_bytes > _MOST_COPIED or self.traced.effort > _MOST_LOOPED
        return min(self.max_width, 1 if is_large and not self.vmap else SEEDS_PER_CALL)

    @functools.cached_property
    def _scratch_bytes(self) -> int:
        return properties.peak_bytes(self.traced.jaxpr)

    @functools.cached_property
    def _const_digests(self) -> list[bytes]:
        return list(map(properties.digest, self.traced.consts))

    @functools.cached_property
    def _consts(self) -> list[Any]:
        uploads, names = self.hardware.uploads, [(content, self.devices) for content in self._const_digests]
        for name, const in zip(names, self.traced.consts, strict=True):
            if name not in uploads:
                uploads[name] = jax.device_put(const, self._shardings(len(self.devices))[1])
        return [uploads[name] for name in names]

    def _compile(self, key: str, width: int) -> Any:
        disk = self.hardware.disk if self.pure else None
        if disk and (loaded := executables.load(disk, key, self.devices)):
            return loaded
        lowered = self.lower(width, len(self.devices))
        start = time.perf_counter()
        compiled = compile_with(lowered, self.options)
        self.cost.add(
            compile_s=time.perf_counter() - start, compilations=1, training_compilations=self.name == "train"
        )
        if disk:
            executables.save(disk, key, lowered, compiled)
        return compiled

    def _estimated_width(self) -> int:
        runs, memory = _MOST_RUNS, self.hardware.memory
        allowed = memory * (_OVERESTIMATE if self.hardware.is_accelerator else 1)
        while runs > 1 and (self._estimate(runs) > allowed or runs * self._io_bytes > memory):
            runs //= 2
        return runs * len(self.devices)

    def _rounded(self, width: int, down: bool = False) -> int:
        n = len(self.devices)
        return n * max(1, width // n if down else -(-width // n))

    def _partition(self, leaves: list[Any]) -> tuple[list[Any], list[Any]]:
        pairs = list(zip(self.traced.paths, leaves, strict=True))
        return (
            [leaf for path, leaf in pairs if path[0] not in self.shared],
            [leaf for path, leaf in pairs if path[0] in self.shared],
        )

    def _shardings(self, n_devices: int) -> tuple[Any, Any]:
        if n_devices == 1:
            single = jax.sharding.make_single_device_sharding(self.devices[0])
            return single, single
        mesh = Mesh(np.array(self.devices), ("runs",))
        return NamedSharding(mesh, PartitionSpec("runs")), NamedSharding(mesh, PartitionSpec())


def stack(trees: Sequence[PyTree], width: int) -> PyTree:
    """Stack the runs' trees, repeating the last to fill the width."""
    padded = [*trees, *[trees[-1]] * (width - len(trees))]
    return jax.tree.map(lambda *leaves: np.array(leaves), *padded)


def unstack(tree: PyTree, n: int) -> list[PyTree]:
    """The first `n` runs of a stacked tree, in host memory."""
    leaves, structure = jax.tree.flatten(tree)
    leaves = [np.asarray(leaf) for leaf in leaves]
    return [jax.tree.unflatten(structure, [np.array(leaf[i]) for leaf in leaves]) for i in range(n)]
