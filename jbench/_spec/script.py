"""`jbench.Script`: the user's own training, as a function or a command."""

import dataclasses
import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jbench._spec import command, describe
from jbench._spec.grid import starting_lrs
from jbench._spec.metric_names import DIRECTIONS
from jbench._spec.signature import Signature
from jbench._support import secrets
from jbench._support.errors import InputError, is_number, one_of, replaced, suggest, whole_number
from jbench._support.names import name_of


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Script:
    """A training of your own, in any framework. It takes a track's place.

    An idea is a dict of its arguments. A run returns `{"val": ..., "test": ...}`. Any other number in that
    dict is reported as a further test metric, and a list under `"curve"` as the validation curve. Return NaN
    for a run that diverged. Without a `"test"`, the arms are judged on their validation scores.

    Attributes:
        train: A function that takes `seed`, `lr` and its other arguments by name. Or a command, as a list
            of words with placeholders such as `{seed}` and `{lr}`, which prints its result as a line of JSON.
            Only `judge` takes one without `{lr}`.
            The word `{--name}` is a flag that is given only if the argument `name` is not None or False.
        metric, direction: What `val` and `test` measure, and whether `"lower"` or `"higher"` is better.
        defaults: The baseline's arguments. A function's own defaults need not be repeated.
        lrs: The learning rates that tuning starts from; by default around the default `lr`, or 0.003.
        directions: `"lower"` or `"higher"` for each further metric.
        name: Its name in reports.
        timeout: The seconds after which a run is stopped.
        workers: How many runs go at once, each in its own process; by default as many as the GPUs allow.
            Beside an `executor`, it says how many that makes at once.
        gpus: How many GPUs each run gets, as `torchrun` needs; by default one, or all if `workers` is 1.
        executor: Something with a `submit` method, as in `concurrent.futures`, that schedules the runs.
        patterns: For `"val"`, `"test"` and any further metric, a regular expression whose one group is that
            score. They take the place of the JSON, and the last match of each counts.
        score_file: A file to read the result from, in place of the output. It may have placeholders.
        trust_stored: Let a verdict rest on stored runs whose recorded inputs are unchanged, and repeat none.
        version: Any value. Runs that were stored under another one are not reused.

    Example:
        >>> script = jbench.Script(train, metric="loss", direction="lower")
        >>> print(jbench.compare({"activation": "gelu"}, script))
    """

    train: Callable[..., Any] | Sequence[str | os.PathLike[str]]
    _: dataclasses.KW_ONLY
    metric: str = "loss"
    direction: str | None = None
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    lrs: Sequence[float] = ()
    directions: Mapping[str, str] = dataclasses.field(default_factory=dict)
    name: str = ""
    timeout: float | None = None
    workers: int | None = None
    gpus: int | None = None
    executor: Any = None
    patterns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    score_file: str | os.PathLike[str] | None = None
    trust_stored: bool = False
    version: Any = None

    def __post_init__(self) -> None:
        if not callable(self.train):
            if not isinstance(self.train, list | tuple) or not self.train:
                raise InputError(
                    "A Script takes a function, or a command as a list of words, since no shell splits it: "
                    "['python', 'train.py', '--seed', '{seed}', '--lr', '{lr}']. Got a "
                    f"{type(self.train).__name__}."
                )
            object.__setattr__(self, "train", list(map(str, self.train)))
        for name in ("defaults", "directions"):
            if not isinstance(value := getattr(self, name), Mapping):
                raise InputError(f"{name} must be a dict; got a {type(value).__name__}.")
        if not isinstance(self.metric, str):
            raise InputError(f"A Script's metric is a name, such as 'loss'; got {self.metric!r}.")
        default_lr: Any = Arguments(self).defaults.get("lr")
        centre = default_lr if is_number(default_lr) else 0.003
        lrs = starting_lrs(() if self.lrs is None else self.lrs, (centre / 3, centre, centre * 3))
        if self.timeout is not None and not (is_number(self.timeout) and self.timeout > 0):
            raise InputError(f"timeout must be a positive number of seconds; got {self.timeout!r}.")
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise InputError(f"executor must have a submit method; got a {type(self.executor).__name__}.")
        if self.workers is not None:
            whole_number("workers", self.workers)
        if self.gpus is not None:
            whole_number("gpus", self.gpus)
            if self.executor is not None:
                raise InputError(
                    "An executor hands out the GPUs itself. Remove gpus, and ask the executor for them, as "
                    f"in RayExecutor(num_gpus={self.gpus})."
                )
        for direction in self.directions.values():
            one_of("direction", direction, ("lower", "higher"))
        _check_patterns(self.patterns)
        object.__setattr__(self, "lrs", lrs)
        object.__setattr__(self, "direction", direction_of(self.metric, self.direction))
        object.__setattr__(self, "name", self.name or self._default_name())

    def replace(self, **changes: Any) -> "Script":
        """A copy with some fields changed. Another metric does not inherit the direction."""
        if changes.get("metric", self.metric) != self.metric:
            changes.setdefault("direction", None)
        return replaced(self, changes)

    def __repr__(self) -> str:
        return f"Script({self.name!r}, metric={self.metric!r}, defaults={describe.config(self.defaults)!r})"

    def _default_name(self) -> str:
        if callable(self.train):
            return name_of(self.train)
        words = list(map(str, self.train))
        public = [word for word in words if not word.endswith(tuple(secrets.in_command(words)))]
        return Path(next((word for word in public if Path(word).suffix), words[0])).name


class Arguments(Signature):
    """What a script takes besides its seed, for checking ideas and grids."""

    always_valid = ("lr",)

    def __init__(self, script: Script, needs_lr: bool = False) -> None:
        self._open, declared = False, {}
        if callable(script.train):
            parameters = inspect.signature(script.train).parameters.values()
            self._open = any(p.kind is p.VAR_KEYWORD for p in parameters)
            names = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
            declared = {
                p.name: p.default for p in parameters if p.default is not p.empty and p.name != "seed"
            }
        else:
            words = list(map(str, script.train))
            names = command.names(words)
            declared = dict.fromkeys(name for name in command.flags(words) if name not in ("seed", "lr"))
        for name in ("seed", "lr") if needs_lr or callable(script.train) else ("seed",):
            if name not in names and not self._open:
                how = f"an argument named {name}" if callable(script.train) else f"the placeholder {{{name}}}"
                raise InputError(f"The script ignores {name}, which jbench sets for each run. Give it {how}.")
        self.names = [name for name in names if name != "seed"]
        self.defaults, self.bound, self.required = declared | dict(script.defaults), set(), []
        self.require("defaults", script.defaults)
        in_file_name = command.names([str(script.score_file)])
        self.require("score_file", {name: None for name in in_file_name if name != "seed"})

    def takes(self, name: str) -> bool:
        return name != "seed" and (name in self.names or self._open)

    def require(self, what: str, arguments: Any) -> None:
        if not isinstance(arguments, Mapping):
            raise InputError(
                f"For a Script, {what} is a dict of its arguments, such as {{'activation': 'gelu'}}; got "
                f"{arguments!r:.60}."
            )
        for name in arguments:
            if not self.takes(name):
                raise InputError(
                    f"The script takes no argument {name!r}, which {what} sets. {suggest(name, self.names)}"
                )


def direction_of(metric: str, direction: str | None) -> str:
    """A few names, taken whole, are better when lower. Of any other metric, the user has to say."""
    name = re.sub(r"^(val|validation|test|eval) ", "", re.sub(r"[_/-]", " ", metric.lower()))
    if direction is None and DIRECTIONS.get(name) != "lower":
        raise InputError(f"Is a lower or a higher {metric} better? Pass direction='lower' or 'higher'.")
    return one_of("direction", direction or "lower", ("lower", "higher"))


def _check_patterns(patterns: Any) -> None:
    example = """{"val": r"val loss (\\S+)"}"""
    if not isinstance(patterns, Mapping) or (patterns and "val" not in patterns):
        raise InputError(f"patterns is a dict with a pattern for 'val', such as {example}; got {patterns!r}.")
    for name, pattern in patterns.items():
        if not isinstance(pattern, str):
            raise InputError(f"The pattern for {name!r} must be a string; got a {type(pattern).__name__}.")
        try:
            groups = re.compile(pattern).groups
        except re.error as error:
            raise InputError(f"The pattern for {name!r} is no regular expression: {error}.") from None
        if groups != 1:
            raise InputError(
                f"The pattern for {name!r} has {groups} groups. Put one around the score, as in {example}."
            )
