"""Where programs run and how they are compiled there."""

import contextlib
import dataclasses
import functools
import os
import platform
from collections.abc import Iterator
from typing import Any

import jax
import jaxlib

from jbench._backends.cache import DiskCache
from jbench._support.errors import InputError, one_of
from jbench._support.files import parse_size
from jbench._support.machine import cores, free_gpu_memory, host_memory

# JAX's settings that change how a program is compiled, and do not show in its text.
_COMPILER_SETTINGS = (
    "jax_optimization_level",
    "jax_memory_fitting_level",
    "jax_exec_time_optimization_effort",
    "jax_memory_fitting_effort",
    "jax_disable_most_optimizations",
    "jax_xla_profile_version",
)
# Options for one compilation, so the user's XLA_FLAGS are untouched. docs/reference/speed.md has the reasons.
_CPU_FAST_RUN = {"xla_cpu_prefer_vector_width": 512, "xla_backend_optimization_level": 1}
# It fuses the copies around a product into that product, which slows a recurrent network down.
_CPU_CONVOLUTIONS = {
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_DOT,LIBRARY_FUSION_TYPE_REDUCE"
}
_CPU_FAST_COMPILE = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
}
CPU_UNSPLIT = {"xla_cpu_multi_thread_eigen": False}
# Without it a scatter, such as an embedding's gradient, adds in any order, and timings choose the kernels.
_GPU_DETERMINISTIC = {"xla_gpu_deterministic_ops": True}


@dataclasses.dataclass(eq=False)
class Hardware:
    """The local devices, and how the runs of one call are laid out on each.

    Attributes:
        devices: Runs are sharded over all of these.
        vmap: Whether a device vectorises its runs, or makes them one after another.
        is_accelerator: Whether one call should hold as many runs as fit.
        threads: How many calls may be in flight. One XLA CPU call does not fill the cores. An accelerator
            gets both arms' calls at once.
        memory: The bytes one call may use on one device.
        x64: The caller's 64-bit setting, which other threads do not inherit.
        disk: Where compiled programs are kept.
        pads: On an accelerator, whether runs are small enough to pad a call to a width that serves many.
        widths: On an accelerator, those of the calls so far. All programs prefer them, so each is compiled
            once.
        uploads: The programs' constants on the devices, by content, so that they share one copy.
    """

    devices: tuple[Any, ...]
    vmap: bool
    is_accelerator: bool
    threads: int
    memory: int
    x64: bool
    disk: DiskCache | None = None
    pads: bool = True
    widths: set[int] = dataclasses.field(default_factory=set)
    uploads: dict[Any, Any] = dataclasses.field(default_factory=dict)

    @staticmethod
    def detect(vectorize: str = "auto", disk: DiskCache | None = None) -> "Hardware":
        one_of("vectorize", vectorize, ("auto", "vmap", "map"))
        chosen = jax.config.jax_default_device
        if chosen is None or isinstance(chosen, str):
            devices = tuple(jax.local_devices(backend=chosen))
        else:
            devices = (chosen,)
        is_accelerator = devices[0].platform != "cpu" or os.environ.get("JBENCH_AS_ACCELERATOR") == "1"
        vmap = is_accelerator if vectorize == "auto" else vectorize == "vmap"
        return Hardware(
            devices,
            vmap,
            is_accelerator,
            2 if is_accelerator else cores(),
            _memory(devices),
            jax.config.jax_enable_x64,
            disk,
        )

    @property
    def platform(self) -> str:
        return self.devices[0].platform

    @property
    def identity(self) -> tuple[Any, ...]:
        """Everything outside a program that can change its numbers."""
        device = self.devices[0]
        return (
            jax.__version__,
            jaxlib.__version__,
            device.client.platform_version,
            device.device_kind,
            _processor() if self.platform == "cpu" else "",
            *(os.environ.get(name, "") for name in ("XLA_FLAGS", "LIBTPU_INIT_ARGS")),
            *(jax.config.values.get(name) for name in _COMPILER_SETTINGS),
            self.vmap,
            self.is_accelerator,
        )

    def options(self, quick: bool, convolves: bool = False) -> dict[str, Any]:
        """Compiler options: `quick` trades running speed for compilation speed."""
        if self.platform != "cpu":
            return _GPU_DETERMINISTIC if self.platform == "gpu" else {}
        return _CPU_FAST_COMPILE if quick else _CPU_FAST_RUN | (_CPU_CONVOLUTIONS if convolves else {})

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """The caller's settings, for use on another thread, but not its mesh: programs have their own."""
        has_mesh = not jax.sharding.get_abstract_mesh().empty
        with jax.enable_x64(self.x64), jax.set_mesh(None) if has_mesh else contextlib.nullcontext():
            yield


def compile_with(lowered: Any, options: dict[str, Any]) -> Any:
    """Compile with those of `options` that this version of XLA accepts."""
    return lowered.compile({name: value for name, value in options.items() if _accepted(name, value)})


@functools.cache
def _accepted(name: str, value: Any) -> bool:
    try:
        jax.jit(lambda: None).lower().compile({name: value})
    except Exception:  # its type differs between versions
        return False
    return True


def is_out_of_memory(error: BaseException) -> bool:
    text = str(error).lower()
    return isinstance(error, MemoryError) or "resource_exhausted" in text or "out of memory" in text


def _memory(devices: tuple[Any, ...]) -> int:
    if text := os.environ.get("JBENCH_MEMORY"):
        if not (size := parse_size("JBENCH_MEMORY", text)):
            raise InputError("JBENCH_MEMORY must be more than 0.")
        return size
    stats = devices[0].memory_stats() or {}
    if devices[0].platform != "cpu" and "bytes_limit" in stats:
        # Its limit is a share of the whole card, though another process may hold most of that.
        free = free_gpu_memory([device.local_hardware_id for device in devices])
        reachable = min(stats["bytes_limit"], stats.get("pool_bytes", 0) + free)
        return int(0.9 * (reachable - stats.get("bytes_in_use", 0)))
    return int(0.7 * host_memory() / len(devices))


@functools.cache
def _processor() -> str:
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as file:
        lines = file.read(8192).split("\n\n")[0].splitlines()
        return "".join(line for line in lines if line.startswith(("model name", "flags", "Features")))
    return platform.machine() + platform.processor()
