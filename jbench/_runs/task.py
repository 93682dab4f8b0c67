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
        scored_on: "test", or "validation" for a script that reports no test score.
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
    scored_on: str = "test"

    @property
    def label(self) -> str:
        return track_label(self.name, self.version, self.arguments)

    @property
    def sign(self) -> int:
        """The factor that makes lower scores the better ones."""
        return 1 if self.direction == "lower" else -1


class ScriptRuns(NamedTuple):
    """The runs of a script in one call, and the code that made them.

    Attributes:
        made: Every execution, with those for checks.
        not_reused: How many stored runs were made again, for each reason.
        logs: The folder with the runs' output, if they had any.
        commit, has_changes: Of the Git repository around the script, if there is one.
        packages: The version of each one that is installed where the script ran.
    """

    made: int
    reused: int
    not_reused: Mapping[str, int] = {}
    logs: str | None = None
    commit: str | None = None
    has_changes: bool | None = None
    packages: Mapping[str, str] = {}


class Edit(NamedTuple):
    """What `judge` compared, and what it decided.

    Attributes:
        against, head: The baseline's commit, and the one that was checked out under the edit.
        failure: The error of the edit's run, if one failed.
    """

    against: str
    head: str
    diff: str
    keep: bool = False
    reason: str = ""
    failure: str | None = None


class Environment(NamedTuple):
    """Where the runs were made. No verdict depends on it."""

    versions: Mapping[str, Any] = {}
    custom_track: Mapping[str, Any] | None = None
    timings: Mapping[str, Any] = {}
    device: Mapping[str, Any] = {}
    precision: Mapping[str, Any] = {}
    script_runs: ScriptRuns | None = None
    edit: Edit | None = None
