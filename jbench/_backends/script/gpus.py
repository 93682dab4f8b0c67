"""Which GPUs each of a script's workers gets."""

import os

from jbench._spec.script import Script
from jbench._support import machine
from jbench._support.errors import InputError
from jbench._support.names import plural


def worker_variables(script: Script) -> list[dict[str, str]]:
    """The environment variables of each worker on this machine."""
    cards, each = machine.visible_gpus(), script.gpus or 1
    if script.gpus and script.gpus > len(cards):
        raise InputError(
            f"The script needs {plural(script.gpus, 'GPU')} for each run, and this process can use "
            f"{len(cards)}. Lower gpus, or allow more in CUDA_VISIBLE_DEVICES."
        )
    groups = [",".join(cards[start : start + each]) for start in range(0, len(cards) - each + 1, each)]
    count = script.workers or max(1, len(groups))
    if count == 1 and not script.gpus:
        return [{}]  # a single worker keeps them all
    assigned = [{"CUDA_VISIBLE_DEVICES": group} for group in groups] or [{}]
    sharing = for_shared_card() if count > len(assigned) else {}
    return [assigned[worker % len(assigned)] | sharing for worker in range(count)]


def for_shared_card() -> dict[str, str]:
    """JAX reserves three quarters of a card as it starts, unless it is told otherwise."""
    settings = ("XLA_PYTHON_CLIENT_PREALLOCATE", "XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION")
    return {} if any(name in os.environ for name in settings) else {settings[0]: "false"}
