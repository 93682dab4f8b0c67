"""Counts what the JAX backend asks of a device.

with calls.counted() as count:
    jbench.compare(idea, track, cache=False)
assert count.training_calls <= 16
"""

import contextlib
import dataclasses
import threading
from unittest import mock

from jbench._backends.jax.engine import executables
from jbench._backends.jax.engine.program import Program
from jbench._backends.jax.engine.training import Training


@dataclasses.dataclass
class Count:
    """The programs called and compiled, by name, and the runs and the width of each call of a training."""

    called: list = dataclasses.field(default_factory=list)
    compiled: list = dataclasses.field(default_factory=list)
    slots: list = dataclasses.field(default_factory=list)

    @property
    def calls(self):
        return len(self.called)

    @property
    def training_calls(self):
        return self.called.count("train")

    @property
    def training_compilations(self):
        return self.compiled.count("train")

    @property
    def filled(self):
        """The share of the slots of the training's calls that held a run."""
        return sum(runs for runs, _ in self.slots) / sum(width for _, width in self.slots)


@contextlib.contextmanager
def counted():
    """It first forgets this process's compiled programs. One that is loaded from disk counts as compiled."""
    count, current = Count(), threading.local()
    call, compile_, compute = Program._call, Program._compile, Training.compute

    def counted_call(self, width, leaves):
        count.called.append(self.name)
        if self.name == "train":
            count.slots.append((current.runs, width))
        return call(self, width, leaves)

    def counted_compile(self, key, width):
        count.compiled.append(self.name)
        return compile_(self, key, width)

    def counted_compute(self, width, runs, inputs, chunk):
        current.runs = len(runs)
        return compute(self, width, runs, inputs, chunk)

    executables._recent.clear()
    with (
        mock.patch.multiple(Program, _call=counted_call, _compile=counted_compile),
        mock.patch.object(Training, "compute", counted_compute),
    ):
        yield count
