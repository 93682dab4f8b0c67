"""A dense Poisson solve against an FFT solve, in time and memory, up to 10,000 grid points.

    python benchmarks/poisson.py

Each solves a batch of 64 sources. Memory is the compiled program's temporary space, as XLA reports it.
"""

import statistics
import time
from collections.abc import Callable, Iterator

import jax
from common import machine, table

from jbench import analytic


def measure(solve: Callable[..., jax.Array], sources: jax.Array) -> tuple[float, float, jax.Array]:
    compiled = jax.jit(lambda f: solve(f, 2)).lower(sources).compile()
    times = []
    for _ in range(3):
        start = time.perf_counter()
        solution = compiled(sources).block_until_ready()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000, compiled.memory_analysis().temp_size_in_bytes / 2**20, solution


def rows() -> Iterator[list[str]]:
    for size in (8, 32, 64, 100):
        sources = jax.random.normal(jax.random.key(0), (64, size, size))
        dense, fft = (
            measure(solve, sources) for solve in (analytic.dense_poisson_solve, analytic.fft_poisson_solve)
        )
        ratios = [f"{dense[i]:,.2f} / {fft[i]:.2f} ({dense[i] / fft[i]:,.1f}×)" for i in (0, 1)]
        yield [f"{size * size:,}", *ratios, f"{analytic.relative_error(dense[2], fft[2]):.0e}"]


if __name__ == "__main__":
    print(machine())
    table(["grid points", "ms, dense / FFT", "MB, dense / FFT", "relative difference"], rows())
