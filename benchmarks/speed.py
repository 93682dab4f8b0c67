"""jbench beside an earlier commit of itself, PyTorch and a plain jit(vmap(train)), and how it scales.

    pip install ".[benchmark]"
    python benchmarks/speed.py [waiting] [warm] [plain] [tracks] [scaling] [--models MLP GRU CNN transformer]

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
PARTS = ("waiting", "warm", "plain", "tracks", "scaling")
TORCH_MODES = {"loop": "run by run", "vmap": "`torch.func.vmap`", "compile": "`torch.compile`"}
LONG = 1000  # steps
Timing = dict[str, Any]
Commands = dict[str, Sequence[object]]


def ours(*arguments: object) -> Any:
    return json.loads(python("speed_jbench.py", *arguments).stdout)


def two_ideas(model: str) -> Commands:
    track = f"stock.py:{model.lower()}_track"
    return {
        f"{model}, a first verdict": compare("weight_penalty", track),
        f"{model}, a second idea": compare("output_penalty", track),
    }


# The commands of each entry run in turn, and share a cache that starts empty.
WAITS: list[Commands] = [
    two_ideas("MLP"),
    two_ideas("transformer"),
    {
        "`muon` on `language`, a first verdict": ["-m", "jbench", "compare", "muon", "language"],
        "GeGLU there, a second idea": ["-m", "jbench", "compare", "held_out_changes.py:geglu", "language"],
    },
    {"the OT study": ["-m", "jbench", "compare", "ot_pairing", "potential_transport"]},
    {"the Poisson study": ["-m", "jbench", "compare", "fft_poisson", "symmetric_periodic_poisson"]},
]


class Speed:
    def __init__(self, folder: str, models: list[str], repeats: int, commit: str) -> None:
        self.folder, self.models, self.repeats, self.commit = folder, models, repeats, commit
        self._exported: set[str] = set()

    def waiting(self) -> None:
        """Whole commands, each in turn with the other commit."""
        other = {"PYTHONPATH": installed(self.commit, self.folder)}

        def in_turn(commands: Commands, environment: dict[str, str]) -> dict[str, Finished]:
            environment = environment | {"JBENCH_CACHE_DIR": tempfile.mkdtemp(dir=self.folder)}
            return {name: python(*command, **environment) for name, command in commands.items()}

        def rows(commands: Commands) -> Iterator[list[str]]:
            rounds = [(in_turn(commands, {}), in_turn(commands, other)) for _ in range(self.repeats)]
            for name in commands:
                now, then = ([found[name] for found in side] for side in zip(*rounds, strict=True))
                ratios = [own.seconds / theirs.seconds for own, theirs in zip(now, then, strict=True)]
                yield [
                    name,
                    f"{statistics.median(run.seconds for run in now):.1f}",
                    f"{statistics.median(ratios):.0%}",
                    *(f"{statistics.median(run.peak_mb for run in side):,.0f}" for side in (now, then)),
                ]

        header = ["a new process", "seconds", f"of {self.commit}'s", "peak MB", f"{self.commit}'s"]
        table(header, (row for commands in WAITS for row in rows(commands)))

    def warm(self) -> None:
        def row(model: str) -> list[str]:
            contenders = {mode: functools.partial(self.torch, model, mode) for mode in TORCH_MODES}
            own, *theirs = self.medians({"ours": lambda: ours("sweep", model), **contenders}).values()
            ratios = [f"{run['seconds'] / own['seconds']:.1f}" for run in theirs]
            scores = f"{own['scores'][-1]:.2g} / {theirs[0]['scores'][-1]:.2g}"
            return [model, f"{own['seconds']:.2f}", *ratios, scores]

        header = ["model", "jbench, seconds", *TORCH_MODES.values(), "score at lr 0.01, jbench / PyTorch"]
        table(header, map(row, self.models))

    def plain(self) -> None:
        def row(model: str) -> list[object]:
            data = self.data(model)
            contenders = {
                "ours": lambda: ours("sweep", model, LONG),
                "theirs": lambda: json.loads(python("peer_jax.py", model, data, LONG).stdout),
            }
            own, theirs = (run["seconds"] for run in self.medians(contenders).values())
            return [model, f"{own:.1f}", f"{theirs / own:.2f}"]

        header = [f"24 runs of {LONG:,} steps", "jbench, seconds", "plain `jit(vmap(train))`"]
        table(header, map(row, self.models))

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

    def data(self, model: str) -> str:
        """A file with the model's data, for the peers."""
        file = f"{self.folder}/{model}.npz"
        if model not in self._exported:
            ours("export", model, file)
            self._exported.add(model)
        return file

    def torch(self, model: str, mode: str) -> Timing:
        """With a process for each core, which beats one process with a thread for each."""
        n, data = min(cores(), 8), self.data(model)

        def share(index: int) -> Timing:
            return json.loads(python("peer_torch.py", model, data, mode, 1, "cpu", f"{index}/{n}").stdout)

        with ThreadPoolExecutor(n) as pool:
            parts = list(pool.map(share, range(n)))
        scores = [statistics.mean(column) for column in zip(*(part["scores"] for part in parts), strict=True)]
        return {"seconds": max(part["seconds"] for part in parts), "scores": scores}

    def medians(self, contenders: dict[Any, Callable[[], Timing]]) -> dict[Any, Timing]:
        """Each contender's median run by time. They take turns, so that drift touches all alike."""
        rounds = [{name: run() for name, run in contenders.items()} for _ in range(self.repeats)]
        return {
            name: sorted((r[name] for r in rounds), key=lambda m: m["seconds"])[self.repeats // 2]
            for name in contenders
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--models", nargs="+", default=MODELS, choices=MODELS)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--commit", default="425b0e2", help="what `waiting` installs, and compares with")
    options = parser.parse_args()
    print(machine("torch") if "warm" in options.parts else machine())
    with tempfile.TemporaryDirectory() as scratch:
        speed = Speed(scratch, options.models, options.repeats, options.commit)
        for part in options.parts:
            getattr(speed, part)()
