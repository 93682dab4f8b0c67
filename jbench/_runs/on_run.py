"""`on_run=`: the record of each tested run, handed to a user's function."""

import copy
import inspect
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jbench._runs.details import Details
from jbench._runs.series import points, series_of
from jbench._runs.table import PairedRuns
from jbench._runs.task import Task
from jbench._support.errors import InputError, warn
from jbench._support.processes import is_first_process

OnRun = Callable[[dict[str, Any]], Any]
_LONGEST_PART = 80  # bytes, of one part of a run's name. File systems allow 255.
_WINDOWS_DEVICE = re.compile(r"^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))", re.IGNORECASE)


class RunSender:
    """Calls `on_run` once for each run of one call. A tracker that fails does not cost the result."""

    def __init__(self, on_run: OnRun | None) -> None:
        if on_run is not None:
            _require_one_argument(on_run)
        self._on_run = on_run if is_first_process() else None
        self._sent: set[tuple[str, ...]] = set()
        self._folders: dict[tuple[str, ...], str] = {(): ""}
        self._taken: set[str] = set()
        self._has_failed = False

    def __bool__(self) -> bool:
        return self._on_run is not None

    def send_pair(self, runs: PairedRuns, group: str = "") -> None:
        """The runs of both arms. `group` tells apart the comparisons of one call that share a track."""
        if not self:
            return
        has_names = runs.baseline.name != runs.idea.name
        for column, arm in enumerate(runs.arms):
            scores = {runs.task.metric: arm.scores}
            scores |= {other.name: other.scores[column] for other in runs.secondary if other.scores}
            self.send_arm(
                runs.task,
                [group, arm.name if has_names else arm.role],
                arm.role,
                runs.protocol.seeds,
                arm.tuning.configs,
                scores,
                arm.details,
            )

    def send_arm(
        self,
        task: Task,
        place: Sequence[str],
        role: str,
        seeds: Sequence[int],
        configs: Sequence[Mapping[str, Any]],
        scores: Mapping[str, Any],
        details: Details,
    ) -> None:
        """One arm's runs. `place` is in their names, and `configs` and each metric's `scores` are by seed."""
        series = series_of(details)
        for index, (seed, config) in enumerate(zip(seeds, configs, strict=True)):
            folder = self._folder(tuple(filter(None, [task.label, *place])))
            by_metric = {metric: float(by_seed[index]) for metric, by_seed in scores.items()}
            run = folder, role, str(seed), repr(by_metric[task.metric])
            if run in self._sent:  # a baseline that several ideas share
                continue
            self._sent.add(run)
            self._call(
                {
                    "name": self._new_name(folder, f"seed_{seed}"),
                    "track": task.label,
                    "arm": role,
                    "seed": seed,
                    "config": copy.deepcopy({**details.defaults, **config}),
                    "scores": by_metric,
                    "logs": list(points(series, index)),
                }
            )

    def _folder(self, parts: tuple[str, ...]) -> str:
        if parts not in self._folders:
            self._folders[parts] = self._new_name(self._folder(parts[:-1]), parts[-1]) + "/"
        return self._folders[parts]

    def _new_name(self, folder: str, part: str) -> str:
        """A relative path that is safe on any system, and new even on one that ignores case."""
        safe = re.sub(r"[^\w@=.+-]+", "_", part).encode()[:_LONGEST_PART].decode(errors="ignore")
        path = folder + _WINDOWS_DEVICE.sub("_", safe.strip("._") or "_")
        candidates = itertools.chain([path], (f"{path}_{number}" for number in itertools.count(2)))
        name = next(name for name in candidates if name.casefold() not in self._taken)
        self._taken.add(name.casefold())
        return name

    def _call(self, record: dict[str, Any]) -> None:
        name = record["name"]
        try:
            if self._on_run is not None:
                self._on_run(record)
        except Exception as error:
            if not self._has_failed:
                warn(
                    f"on_run raised {type(error).__name__}: {error}, for the run {name}. jbench goes on, and "
                    "does not report its later failures. Fix it and call again to send the cached runs."
                )
            self._has_failed = True


def _require_one_argument(on_run: Any) -> None:
    try:
        inspect.signature(on_run).bind({})
    except ValueError:  # a built-in function may have no signature
        return
    except TypeError as error:
        raise InputError(f"on_run must be a function of one argument, the run's record: {error}.") from None
