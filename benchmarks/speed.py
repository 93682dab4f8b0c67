"""jbench beside PyTorch and a plain jit(vmap(train)), with stock layers, and how it scales.

    pip install ".[benchmark]"
    python benchmarks/speed.py [warm] [plain] [cold] [waiting] [scaling] [tracks] [script]
                               [--models MLP GRU CNN transformer]

Every measurement is a new process, run alone, and every figure is the median of `--repeats`.
`torch.compile` needs a C++ compiler, and `waiting` a git clone. For a GPU, see accelerator.py.
"""

import argparse
import functools
import json
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from common import Finished, compare, installed, machine, python, table

from jbench._support.machine import cores

MODELS = ("MLP", "GRU", "CNN", "transformer")
PARTS = ("warm", "plain", "cold", "waiting", "scaling", "tracks", "script")
RELEASED, LONG = "b87a0a8", 1000
Timing = dict[str, Any]


def ours(*arguments: object, **environment: str) -> Any:
    return json.loads(python("speed_jbench.py", *arguments, **environment).stdout)


class Speed:
    def __init__(self, folder: str, models: list[str], repeats: int) -> None:
        self.folder, self.models, self.repeats = folder, models, repeats
        self.threads: dict[str, int] = {}
        self.flop: dict[str, float] = {}

    def data(self, model: str) -> str:
        """A file with the model's data, for the peers."""
        file = f"{self.folder}/{model}.npz"
        if model not in self.flop:
            self.flop[model] = ours("export", model, file)["flop"]
        return file

    def torch(self, model: str, mode: str, threads: int, share: str = "0/1") -> Timing:
        done = python("peer_torch.py", model, self.data(model), mode, threads, "cpu", share)
        return json.loads(done.stdout) | ({"seconds": done.seconds} if mode == "cold" else {})

    def best_threads(self, model: str) -> int:
        if model not in self.threads:
            counts = [n for n in (1, 2, 4, 8) if n <= cores()]
            self.threads[model] = min(counts, key=lambda n: self.torch(model, "loop", n, "0/8")["seconds"])
        return self.threads[model]

    def per_core(self, model: str, mode: str) -> Timing:
        n = min(cores(), 8)
        with ThreadPoolExecutor(n) as pool:
            parts = list(pool.map(lambda i: self.torch(model, mode, 1, f"{i}/{n}"), range(n)))
        scores = [statistics.mean(column) for column in zip(*(part["scores"] for part in parts), strict=True)]
        return {"seconds": max(part["seconds"] for part in parts), "scores": scores}

    def medians(self, contenders: dict[Any, Callable[[], Timing]]) -> dict[Any, Timing]:
        """Each contender's median run by time. They take turns, so that drift touches all alike."""
        rounds = [{name: run() for name, run in contenders.items()} for _ in range(self.repeats)]
        return {
            name: sorted((r[name] for r in rounds), key=lambda m: m["seconds"])[self.repeats // 2]
            for name in contenders
        }

    def warm_rows(self, model: str, peak: float) -> Iterator[list[object]]:
        threads = self.best_threads(model)
        found = self.medians(
            {
                "`jbench.sweep`": lambda: ours("sweep", model, "warm"),
                "PyTorch run by run": lambda: self.torch(model, "loop", threads),
                "the same, a process per core": lambda: self.per_core(model, "loop"),
                "`torch.func.vmap`, a process per core": lambda: self.per_core(model, "vmap"),
                "`torch.compile`, a process per core": lambda: self.per_core(model, "compile"),
            }
        )
        for name, run in found.items():
            ratio, share = (
                run["seconds"] / found["`jbench.sweep`"]["seconds"],
                24 * self.flop[model] / run["seconds"] / peak,
            )
            yield [
                model,
                name,
                f"{run['seconds']:.2f}",
                f"{ratio:.1f}×",
                f"{share:.0%}",
                f"{run['scores'][-1]:.2g}",
            ]

    def warm(self) -> None:
        peak = ours("matmul_peak")
        header = [
            "model",
            "24 runs of 192 steps",
            "seconds",
            "× jbench's time",
            f"of {peak / 1e9:.0f} GFLOP/s",
        ]
        table(
            [*header, "score at lr 0.01"],
            (row for model in self.models for row in self.warm_rows(model, peak)),
        )

    def cold_row(self, model: str) -> list[object]:
        found = self.medians(
            {
                "ours": lambda: vars(python("speed_jbench.py", "sweep", model, "cold")),
                "theirs": functools.partial(self.torch, model, "cold", self.best_threads(model)),
            }
        )
        own, theirs = (run["seconds"] for run in found.values())
        return [model, f"{own:.1f}", f"{theirs:.1f}", f"{theirs / own:.1f}×"]

    def cold(self) -> None:
        table(
            ["24 runs, a whole process", "jbench, s", "PyTorch run by run, s", "ratio"],
            map(self.cold_row, self.models),
        )

    def plain(self) -> None:
        def row(model: str) -> list[object]:
            data = self.data(model)
            contenders = {
                "ours": lambda: ours("sweep", model, "warm", LONG),
                "theirs": lambda: json.loads(python("peer_jax.py", model, data, LONG).stdout),
            }
            own, theirs = (run["seconds"] for run in self.medians(contenders).values())
            return [model, f"{own:.1f}", f"{theirs:.1f}", f"{theirs / own:.1f}×"]

        header = [f"24 runs of {LONG:,} steps", "jbench, s", "plain `jit(vmap(train))`, s", "ratio"]
        table(header, map(row, self.models))

    def waiting(self) -> None:
        """Whole commands, each pair in turn with the released version, from an empty cache."""
        versions = {"now": {}, RELEASED: {"PYTHONPATH": installed(RELEASED, self.folder)}}

        def in_turn(commands: Sequence[Sequence[object]], environment: dict[str, str]) -> list[Finished]:
            cache = tempfile.mkdtemp(dir=self.folder)
            return [python(*command, JBENCH_CACHE_DIR=cache, **environment) for command in commands]

        def measured(*commands: Sequence[object]) -> list[list[list[Finished]]]:
            """Versions × commands × repeats."""
            rounds = [[in_turn(commands, own) for own in versions.values()] for _ in range(self.repeats)]
            return [list(map(list, zip(*own, strict=True))) for own in zip(*rounds, strict=True)]

        def row(
            name: str, now: list[Finished], then: list[Finished], first: list[Finished] | None
        ) -> list[str]:
            def share(runs: list[Finished], others: list[Finished]) -> str:
                pairs = zip(runs, others, strict=True)
                return f"{statistics.median(run.seconds / other.seconds for run, other in pairs):.0%}"

            seconds = statistics.median(run.seconds for run in now)
            peaks = (f"{statistics.median(run.peak_mb for run in runs):.0f}" for runs in (now, then))
            return [name, f"{seconds:.1f}", share(now, first) if first else "", share(now, then), *peaks]

        def rows() -> Iterator[list[str]]:
            ideas = {
                "first idea": "weight_penalty",
                "second idea": "output_penalty",
                "again": "output_penalty",
            }
            for track in ("tabular", "language"):
                now, then = measured(*(compare(idea, track) for idea in ideas.values()))
                for name, own, other in zip(ideas, now, then, strict=True):
                    yield row(f"`{track}`, {name}", own, other, now[0])
            [now], [then] = measured(["speed_jbench.py", "large_grid"])
            yield row(f"a grid of {int(now[0].stdout):,} short runs", now, then, None)

        header = ["a new process", "seconds", "of the first idea's", f"of {RELEASED}'s", "peak MB"]
        table([*header, f"{RELEASED}'s peak MB"], rows())

    def scaling(self) -> None:
        def run(size: tuple[int, int, int], forced: str) -> Timing:
            done = python("speed_jbench.py", "scaled", *size, JBENCH_AS_ACCELERATOR=forced)
            return json.loads(done.stdout) | {"peak": done.peak_mb}

        def row(
            name: str, small: tuple[int, int, int], large: tuple[int, int, int], forced: str = ""
        ) -> list[str]:
            a, b = self.medians(
                {size: functools.partial(run, size, forced) for size in (small, large)}
            ).values()
            both = (
                f"{a[key]:.{n}f} → {b[key]:.{n}f} ({b[key] / a[key]:.1f}×)"
                for key, n in (("seconds", 1), ("peak", 0))
            )
            return [name, *both, f"{a['compilations']} → {b['compilations']}"]

        epoch = (1, 2344, 300_000), (1, 23_438, 3_000_000)
        cases = [
            ("100 → 1,000 seeds", (100, 192, 2000), (1000, 192, 2000)),
            ("2,000 → 20,000 steps", (8, 2000, 2000), (8, 20_000, 2000)),
            ("an epoch of 300,000 → 3 million rows", *epoch),
            ("the same, on an accelerator's path", *epoch, "1"),
        ]
        table(["a sweep of the MLP", "seconds", "peak MB", "compilations"], (row(*case) for case in cases))

    def tracks(self) -> None:
        names = python("-c", "import jbench; print(*jbench.tracks.GENERAL)").stdout.split()
        commands = {name: [*compare("weight_penalty", name), "--no-cache"] for name in names}
        found = self.medians({name: lambda own=own: vars(python(*own)) for name, own in commands.items()})
        reference = found[names[0]]["seconds"]
        table(
            ["a first verdict", "seconds", f"of `{names[0]}`'s", "peak MB"],
            (
                [
                    f"`{name}`",
                    f"{run['seconds']:.0f}",
                    f"{run['seconds'] / reference:.0%}",
                    f"{run['peak_mb']:.0f}",
                ]
                for name, run in found.items()
            ),
        )

    def script(self) -> None:
        def run() -> Timing:
            return ours("script", JBENCH_CACHE_DIR=tempfile.mkdtemp(dir=self.folder))

        [found] = self.medians({"script": run}).values()
        print(
            f"\njbench adds {1000 * found['seconds'] / found['runs']:.2f} ms to each of {found['runs']} runs."
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--models", nargs="+", default=MODELS, choices=MODELS)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(machine("torch") if {"warm", "cold"} & set(options.parts) else machine())
    with tempfile.TemporaryDirectory() as scratch:
        speed = Speed(scratch, options.models, options.repeats)
        for part in options.parts:
            getattr(speed, part)()
