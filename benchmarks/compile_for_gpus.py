"""Compile jbench's programs with XLA's GPU compiler. It needs no GPU and no driver, and runs nothing.

    pip install nvidia-cuda-nvcc-cu12 jax-cuda12-plugin==$(python -c "import jax; print(jax.__version__)")
    python benchmarks/compile_for_gpus.py [--cards T4 L4 A100] [--only language muon CNN ...]

Each row is one arm: a built-in track's baseline, a built-in idea on its usual track, or a stock Flax model.
All programs that a comparison needs for that arm are compiled, for a round of 64 runs or as many as fit.
A program that a recent row had too is not compiled again, and takes no time.

It exits with 1 if a program does not compile, if a call does not fit the card, if a scatter could add in any
order, or if a training step waits for the host and is not listed in `KNOWN_WAITS`.
"""

import argparse
import collections
import dataclasses
import os
import re
import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

os.environ["JAX_PLATFORMS"] = "cpu"  # the plug-in then looks for no driver

import stock
from common import HOMES, machine, table
from jax.experimental import topologies

import jbench
from jbench._backends.jax.backend import JaxBackend
from jbench._backends.jax.engine.block_loop import STEPS_SCOPE
from jbench._backends.jax.engine.hardware import Hardware
from jbench._backends.jax.engine.program import Program
from jbench._backends.jax.engine.stages import Run

RUNS = 64
KNOWN_WAITS = {"ot_pairing"}  # an exact assignment takes as many turns as its points need
# cuSOLVER's routines that iterate until the host sees that they have converged.
WAITING_CALLS = re.compile("callback|gesvd|syev|geev")


class Card(NamedTuple):
    capability: tuple[int, int]
    cores: int
    fpus_per_core: int
    threads_per_core: int
    shared_per_core: int
    shared_per_block: int
    l2_mb: int
    ghz: float
    gb_per_second: int
    memory_gb: int


CARDS = {
    "T4": Card((7, 5), 40, 64, 1024, 65536, 65536, 4, 1.59, 320, 15),
    "L4": Card((8, 9), 58, 128, 1536, 102400, 101376, 48, 2.04, 300, 22),
    "A100": Card((8, 0), 108, 64, 2048, 167936, 166912, 40, 1.41, 1555, 39),
}


def hardware_of(name: str) -> Hardware:
    card = CARDS[name]
    description = f"""
        platform_name: "CUDA" device_description_str: "{name}"
        gpu_device_info {{
          cuda_compute_capability {{ major: {card.capability[0]} minor: {card.capability[1]} }}
          core_count: {card.cores} fpus_per_core: {card.fpus_per_core} clock_rate_ghz: {card.ghz}
          threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: {card.threads_per_core}
          shared_memory_per_block: 49152 shared_memory_per_block_optin: {card.shared_per_block}
          shared_memory_per_core: {card.shared_per_core} l2_cache_size: {card.l2_mb << 20}
          memory_bandwidth: {card.gb_per_second * 10**9} device_memory_size: {card.memory_gb << 30}
          registers_per_core_limit: 65536 registers_per_block_limit: 65536 dnn_version: "9.10.0"
          block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
          thread_dim_limit_x: 1024 thread_dim_limit_y: 1024 thread_dim_limit_z: 64
        }}"""
    topology = topologies.get_topology_desc("", "cuda", target_config=description, topology="1x1x1")
    memory = int(0.9 * 0.75 * (card.memory_gb << 30))  # jbench's share of what JAX reserves
    return Hardware(tuple(topology.devices), True, True, 2, memory, False)


def arms() -> dict[str, tuple[Any, Any]]:
    """An idea and a track, by the name of their row."""
    vocabulary = {"vocabulary": 1000}  # too many tokens for a product with one-hot vectors
    return {
        **{name: (None, name) for name in jbench.tracks.__all__},
        **{idea: (idea, track) for idea, track in HOMES.items()},
        **{name: (None, stock.track(name)) for name in stock.MODELS},
        "embedding": (lambda base: base.swap(**vocabulary), "language"),
        "bfloat16": (lambda base: base.replace(dtype="bfloat16"), "language"),
    }


@dataclasses.dataclass
class Compiled:
    """What an arm's programs showed. The figures of memory are in bytes."""

    runs: int = 0
    training_seconds: float = 0.0
    seconds: float = 0.0
    training_memory: int = 0
    most_memory: int = 0
    step_waits: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    other_waits: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    faults: list[str] = dataclasses.field(default_factory=list)


def waits(text: str) -> Iterator[tuple[str, bool]]:
    """Each instruction of a compiled program that waits for the host, and whether it is part of a step."""
    for line in text.splitlines():
        target = re.search(r'custom_call_target="([^"]+)"', line)
        if " while(" in line and "known_trip_count" not in line:
            yield "open loop", STEPS_SCOPE in line
        elif " conditional(" in line:
            yield "branch", STEPS_SCOPE in line
        elif target and WAITING_CALLS.search(target[1]):
            yield target[1], STEPS_SCOPE in line


def has_unordered_scatter(text: str) -> bool:
    return any(" scatter(" in line and "unique_indices=true" not in line for line in text.splitlines())


def programs_of(backend: JaxBackend, idea: Any) -> tuple[Program, list[Program]]:
    """The arm's training, and all its programs."""
    arm = backend.arm("baseline" if idea is None else "idea", idea)
    arm.prepare([config := arm.space.configs[0]])
    pipeline = arm.pipeline(config)
    outputs = filter(None, backend._test_outputs(arm, pipeline).values())
    stages = [stage for output in outputs for stage in output.missing(Run(0, config))]
    return pipeline.training.program, list(dict.fromkeys(p for stage in stages for p in stage.programs))


def compiled(card: str, idea: Any, track: Any) -> Compiled:
    hardware, found = hardware_of(card), Compiled()
    with (
        mock.patch.object(Hardware, "detect", lambda *_: hardware),
        JaxBackend(track, cache=False, progress=False, compiles_ahead=False) as backend,
    ):
        training, programs = programs_of(backend, idea)
        for program in programs:
            began = time.process_time()
            program.fit(RUNS, 0)
            width = min(RUNS, program.max_width)
            text, seconds = program.executable(width).as_text(), time.process_time() - began
            found.seconds += seconds
            found.most_memory = max(found.most_memory, program.bytes_for(width))
            if program is training:
                found.runs, found.training_seconds = width, seconds
                found.training_memory = program.bytes_for(width)
            for kind, is_in_step in waits(text):
                counter = found.step_waits if is_in_step else found.other_waits
                counter[kind if is_in_step else f"{kind} in {program.name}"] += 1
            if has_unordered_scatter(text):
                found.faults.append(f"{program.name} has a scatter that adds in any order")
    return found


def row(name: str, card: str, found: Compiled) -> list[object]:
    def listed(counter: collections.Counter[str]) -> str:
        return ", ".join(f"{count} × {kind}" for kind, count in counter.items()) or "none"

    seconds = f"{found.training_seconds:.1f}; {found.seconds:.1f}"
    memory = f"{found.training_memory / 2**20:,.0f}; {found.most_memory / 2**20:,.0f}"
    outcome = f"FAILS: {'; '.join(found.faults)}" if found.faults else "ok"
    return [
        name,
        card,
        found.runs,
        seconds,
        memory,
        listed(found.step_waits),
        listed(found.other_waits),
        outcome,
    ]


def main() -> int:
    known = arms()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cards", nargs="+", default=list(CARDS), choices=CARDS)
    parser.add_argument("--only", nargs="+", default=list(known), choices=known, metavar="NAME")
    options, failed = parser.parse_args(), []

    def rows() -> Iterator[list[object]]:
        for card in options.cards:
            for name in options.only:
                try:
                    found = compiled(card, *known[name])
                except Exception as error:  # the other rows may still tell something
                    found = Compiled(faults=[f"{type(error).__name__}: {str(error).splitlines()[0][:300]}"])
                if found.step_waits and name not in KNOWN_WAITS:
                    found.faults.append("its steps wait for the host")
                failed.extend(found.faults)
                yield row(name, card, found)

    print(machine("jax-cuda12-plugin", "nvidia-cuda-nvcc-cu12"))
    header = ["arm", "card", "runs", "CPU s to compile: the training; all", "MB: the training; the largest"]
    table([*header, "waits in a step", "other waits", "outcome"], rows())
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
