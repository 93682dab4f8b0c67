"""What the arms were trained on, and where."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from jbench._support.names import track_label


class Budget(NamedTuple):
    """The length of a run and the sizes of its data. Those of a script are not known."""

    epochs: int | None = None
    steps: int | None = None
    batch: int | None = None
    n_train: int | None = None
    n_val: int | None = None
    n_test: int | None = None
    fresh_data: bool = False


class Task(NamedTuple):
    """A track, a script or a table of runs, with the metric that decides.

    Attributes:
        source: "track", "script" or "table".
        floor: The best score that any model can expect, if the track knows it.
        data_set_rows: The size of the one finite data set that all seeds share, if there is one.
    """

    direction: str
    name: str = "an unnamed track"
    metric: str = "score"
    source: str = "track"
    version: int | None = None
    arguments: Mapping[str, Any] = {}
    floor: float | None = None
    data_set_rows: int | None = None
    budget: Budget = Budget()

    @property
    def label(self) -> str:
        return track_label(self.name, self.version, self.arguments)

    @property
    def sign(self) -> int:
        """The factor that makes lower scores the better ones."""
        return 1 if self.direction == "lower" else -1


class Environment(NamedTuple):
    """Where the runs were made. No verdict depends on it."""

    versions: Mapping[str, Any] = {}
    custom_track: Mapping[str, Any] | None = None
    timings: Mapping[str, Any] = {}
    device: Mapping[str, Any] = {}
    precision: Mapping[str, Any] = {}
