"""What this process may use of its machine."""

import contextlib
import gc
import importlib.util
import itertools
import math
import os
import pkgutil
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_CARD = re.compile(r"\d+|(GPU|MIG)-\S+")
_OTHER_ACCELERATORS = re.compile(r"libtpu|jax_metal|jax_(rocm|oneapi)\w*_plugin")


def cores() -> int:
    """Within its affinity, its container's quota, and `PJRT_NPROC`, which sizes XLA's own pool."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    limits += [math.ceil(quota / period) for quota, period in quotas if quota > 0]
    chosen = os.environ.get("PJRT_NPROC", "")
    return max(1, min([*limits, int(chosen)] if chosen.isdigit() else limits))


def host_memory() -> int:
    """The machine's memory in bytes, or the container's if that is less."""
    import psutil  # not at the top: `jbench --help` imports this module

    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(size for (size,) in limits)])


def gpus() -> list[str]:
    """The NVIDIA cards that JAX would use. It does not start JAX."""
    return visible_gpus() if _may_use("jax_plugins") else []


def visible_gpus() -> list[str]:
    """The NVIDIA cards that this process may use, as `CUDA_VISIBLE_DEVICES` names them."""
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = _ask_cards("uuid") if allowed is None else map(str.strip, allowed.split(","))
    return list(itertools.takewhile(_CARD.fullmatch, cards))  # CUDA stops at the first that it cannot read


def free_gpu_memory(ordinals: Sequence[int]) -> float:
    """The least bytes that any of these visible NVIDIA cards has free; infinite if that is not known."""
    cards = [card for ordinal, card in enumerate(visible_gpus()) if ordinal in ordinals]
    sizes = _ask_cards("memory.free", f"--id={','.join(cards)}") if cards else []
    return min((int(size) * 2**20 for size in sizes if size.isdigit()), default=math.inf)


def has_other_accelerator() -> bool:
    """Whether JAX may start a TPU, or a plugin's device, which one process must have to itself."""
    installed = (module.name for module in pkgutil.iter_modules())
    return any(map(_may_use, filter(_OTHER_ACCELERATORS.fullmatch, installed)))


def collect_seldom() -> None:
    """For a process of our own. Importing JAX and tracing make many objects that are not garbage."""
    gc.set_threshold(50_000, 20, 20)


def _ask_cards(field: str, *options: str) -> list[str]:
    if not (program := shutil.which("nvidia-smi")):
        return []
    command = [program, f"--query-gpu={field}", "--format=csv,noheader,nounits", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    return [] if done.returncode else done.stdout.split()


def _may_use(package: str) -> bool:
    return os.environ.get("JAX_PLATFORMS") != "cpu" and importlib.util.find_spec(package) is not None


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for its cgroup and each above it. Version 2 has no controller."""
    rows = (
        [line.split(":", 2) for line in _MEMBERSHIP.read_text().splitlines()] if _MEMBERSHIP.exists() else []
    )
    groups = [Path(group.lstrip("/")) for _, names, group in rows if controller in names.split(",")]
    for innermost in groups:
        for group in (innermost, *innermost.parents):
            with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                texts = [(_CGROUPS / controller / group / file).read_text() for file in files]
                yield [int(word) for text in texts for word in text.split()]
