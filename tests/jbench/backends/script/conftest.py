import importlib
import sys
import textwrap
from pathlib import Path

import pytest

import jbench

FEW = {"seeds": 2, "grid": {"lr": [0.01]}, "baseline_grid": {"lr": [0.01]}}
TRAINER = """
import json, os, random, sys
{top}

def train(seed, lr, act="relu"):
    level = 1.0
{body}
    loss = level * (1 + seed / 10 - (act == "gelu") / 5 - (act == "silu") / 4)
    return {{"val": loss, "test": loss * 1.01}}

if __name__ == "__main__":
    print(json.dumps(train(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3])))
"""


class Project:
    """A user's folder, with a `trainer.py` that is both a function and a command."""

    def write(self, name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)

    def trainer(self, body="", top=""):
        self.write("trainer.py", TRAINER.format(top=top, body=textwrap.indent(body, "    ")))

    def restart(self):
        """Forget its modules, as a new process does."""
        for name in [name for name in sys.modules if name.partition(".")[0] in ("trainer", "pkg", "lib")]:
            del sys.modules[name]
        importlib.invalidate_caches()

    def script(self, way, **options):
        if way in ("function", "worker"):
            self.restart()
            train = importlib.import_module("trainer").train
            return jbench.Script(train, workers=2 if way == "worker" else None, **options)
        self.write("run.sh", f'{sys.executable} -S -B trainer.py "$@"; exit $?')
        start = {
            "command": [sys.executable, "-S", "-B", "trainer.py"],
            "module": [sys.executable, "-S", "-B", "-m", "trainer"],
            "shell": ["sh", "run.sh"],
            "unwatched": [sys.executable, "-S", "-B", "-E", "trainer.py"],
        }
        return jbench.Script([*start[way], "{seed}", "{lr}", "{act}"], defaults={"act": "relu"}, **options)

    def compare(self, script, act="gelu", **options):
        return jbench.compare({"act": act}, script, **FEW | options)

    def level(self, result):
        """The one that the baseline ran with."""
        baseline = result.to_dict()["bench_report"]["baseline"]["full"]["per_seed"]
        return round(baseline[0] / 1.01, 6)

    def runs(self, result):
        return result.to_dict()["bench_report"]["script_runs"]


@pytest.fixture
def project(tmp_path, monkeypatch, empty_cache):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.syspath_prepend(tmp_path / "project")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    folder = Project()
    yield folder
    folder.restart()
