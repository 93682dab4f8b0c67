"""What each command does. Each returns its exit code, or None for 0."""

import importlib.resources
import os
import re
import shlex
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jbench
from jbench._backends.cache import DiskCache
from jbench._cli import values
from jbench._cli.output import StandardOutput
from jbench._results.document import check_ending
from jbench._spec.registry import IDEAS, TRACKS, split_reference
from jbench._support.errors import InputError
from jbench._support.files import check_writable, format_size
from jbench._support.modules import loading
from jbench._views import terminal

_READERS: dict[str, Callable[[Any], Any]] = {
    "grid": values.grid,
    "baseline_grid": values.grid,
    "seeds": values.seeds,
    "baseline": lambda text: _idea(text),
}
_OF_A_TABLE = (
    "target",
    "groups",
    "time",
    "drop",
    "task",
    "positive",
    "csv",
    "categories",
    "missing",
    "weights",
    "gap",
    "sheet",
)
_OF_A_SCRIPT = ("direction", "default", "lrs", "gpus", "executor", "pattern", "score_file", "trust_stored")
_NOT_OPTIONS = {
    *_OF_A_TABLE,
    *_OF_A_SCRIPT,
    "command",
    "json",
    "out",
    "idea",
    "ideas",
    "track",
    "tracks",
    "sizes",
    "all_rungs",
    "no_progress",
    "no_cache",
}


@loading()
def run_compare(arguments: Namespace, output: StandardOutput) -> None:
    track = _track(arguments)
    _study(arguments, output, jbench.compare, _idea(arguments.idea), track)


@loading()
def run_check(arguments: Namespace, output: StandardOutput) -> None:
    track = _track(arguments)
    found = jbench.check(_idea(arguments.idea), track, **_options(arguments))
    output.deliver(found, found.to_dict())


@loading()
def run_ablate(arguments: Namespace, output: StandardOutput) -> None:
    track, ideas = _track(arguments), {}
    for text in arguments.ideas:
        named = None if isinstance(track, jbench.Script) else re.fullmatch(r"([^=/\\]+)=(.+)", text)
        name, idea = named.groups() if named else (text.rpartition(":")[2], _idea(text))
        if name in ideas:
            raise InputError(
                "Two of the ideas have one name. Give each its own, as in NAME=file.py:function."
            )
        ideas[name] = idea
    _study(arguments, output, jbench.ablate, ideas, track)


def run_suite(arguments: Namespace, output: StandardOutput) -> None:
    tracks = _tracks(arguments) or ["quick"]
    _study(arguments, output, jbench.suite, arguments.idea, tracks[0] if len(tracks) == 1 else tracks)


@loading()
def run_scale(arguments: Namespace, output: StandardOutput) -> None:
    track = _track(arguments)
    ladder = values.sizes(arguments.sizes) | {"stop_early": not arguments.all_rungs}
    _study(arguments, output, jbench.scale, _idea(arguments.idea), track, **ladder)


def run_judge(arguments: Namespace, output: StandardOutput) -> int:
    _check_outputs(arguments.out)
    script = _script(vars(arguments).pop("words"), arguments)
    script = script.replace(workers=vars(arguments).pop("workers"))
    result = jbench.judge(script, **_options(arguments))
    report = result.to_dict()["bench_report"]
    decision = {key: report["edit"][key] for key in ("keep", "reason", "failure")}
    runs = {key: report["script_runs"][key] for key in ("made", "reused")}
    output.deliver(result, decision | result._findings() | {"runs": runs}, arguments.out)
    return 0 if result.keep else 1


def run_from_runs(arguments: Namespace, output: StandardOutput) -> None:
    _check_outputs(arguments.out)
    if arguments.baseline is None or arguments.direction is None:
        raise InputError("from-runs needs --baseline METHOD, and --direction lower or higher.")
    given = {
        k: v for k, v in vars(arguments).items() if v is not None and k not in ("command", "json", "out")
    }
    given["csv"] = values.assignments(arguments.csv or ())
    found = jbench.from_runs(given.pop("runs"), **given)
    output.deliver(found, found.to_dict(), arguments.out)


def run_rerun(arguments: Namespace, output: StandardOutput) -> int:
    found = jbench.rerun(arguments.path, progress=not arguments.no_progress)
    output.deliver(found, {"holds": found.holds, "message": found.message})
    return 0 if found.holds else 1


def run_campaign(arguments: Namespace, output: StandardOutput) -> int:
    board = jbench.campaign(arguments.ideas, _tracks(arguments), out=arguments.out, **_options(arguments))
    output.deliver(board, board.to_dict())
    return int(bool(board.failures) and not board.results)


def run_show(arguments: Namespace, output: StandardOutput) -> None:
    _check_outputs(arguments.out)
    if Path(arguments.path).is_dir():
        board = jbench.Campaign(arguments.path)
        return output.deliver(board, board.to_dict(), arguments.out)
    result = jbench.load(arguments.path)
    for path in arguments.out:
        if os.path.exists(path) and os.path.samefile(path, arguments.path):
            raise InputError(f"--out {path} would overwrite the report being read. Choose another name.")
    output.deliver(result, result.to_dict(), arguments.out)


def run_history(arguments: Namespace, output: StandardOutput) -> None:
    _check_outputs(arguments.out)
    if arguments.id is not None:
        result = jbench.history(arguments.id)
        return output.deliver(result, result.to_dict(), arguments.out)
    if arguments.out:
        raise InputError("--out saves one result. Give its id, or last.")
    entries = jbench.history()
    output.deliver(entries, entries.to_records())


def run_audit(arguments: Namespace, output: StandardOutput) -> int:
    paths = arguments.paths
    found = jbench.audit(paths)
    in_full = len(paths) == 1 and not Path(paths[0]).is_dir() and not arguments.json
    if in_full and found.errors:
        raise InputError(found.errors[0]["message"])
    output.deliver(jbench.audit(paths[0]) if in_full else found, found.to_dict())
    return 2 if found.errors else 0


def run_check_track(arguments: Namespace, output: StandardOutput) -> int:
    outcome = jbench.check_track(_track(arguments), cache=not arguments.no_cache)
    items = [dict(zip(("requirement", "held", "detail"), item, strict=True)) for item in outcome.items]
    output.deliver(outcome, {"track": outcome.track, "ok": outcome.ok, "items": items})
    return 0 if outcome.ok else 1


def run_cache(arguments: Namespace, output: StandardOutput) -> None:
    cache = DiskCache()
    if arguments.action == "clear":
        try:
            cache.clear()
        except OSError as error:
            raise InputError(f"Cannot empty {cache.folder}: {error.strerror}.") from error
    count, size = cache.usage()
    usage = f"{count:,} entries, {format_size(size)} of at most {format_size(cache.limit)}"
    if n_runs := sum(path.suffix == ".json" for path in cache.script_files()):
        usage += f"; and {n_runs:,} runs of scripts"
    output.print(terminal.plain(f"{cache.folder}: {usage}"))


def run_list(arguments: Namespace, output: StandardOutput) -> None:
    from jbench._cli import listing

    found = listing.described()
    output.deliver(listing.text(found), found)


def run_schema(arguments: Namespace, output: StandardOutput) -> None:
    output.print(importlib.resources.files("jbench").joinpath("report.schema.json").read_text().rstrip())


def _study(
    arguments: Namespace, output: StandardOutput, make: Callable[..., Any], *given: Any, **more: Any
) -> None:
    _check_outputs(arguments.out)
    result = make(*given, **_options(arguments) | more)
    output.deliver(result, result.to_dict(), arguments.out)


def _track(arguments: Namespace) -> Any:
    """A track, or a script."""
    name, flags = arguments.track, vars(arguments)
    train: Any = shlex.split(name) if re.search(r"\{(seed|lr)\}", name) else None
    if split_reference(name) and name.rpartition(":")[2].isidentifier():
        found = TRACKS.get(name)
        train = found if isinstance(found, jbench.Script) or flags.get("direction") else None
    if train is None:
        for flag in (*_OF_A_SCRIPT, "timeout"):
            if flags.get(flag):
                raise InputError(
                    f"--{flag.replace('_', '-')} is for a script. If {name} is a training function, give "
                    "--direction."
                )
        return _opened([name], arguments)[0]
    return _script(train, arguments)


def _script(train: Any, arguments: Namespace) -> Any:
    """Its own flags are taken out of `arguments`."""
    flags = vars(arguments)
    fields = {flag: value for flag in ("metric", "direction", "lrs", "timeout") if (value := flags.pop(flag))}
    fields |= {flag: flags[flag] for flag in ("score_file", "trust_stored") if flags[flag]}
    if arguments.gpus is not None:
        fields["gpus"] = arguments.gpus
    if arguments.pattern:
        fields["patterns"] = values.named_texts(arguments.pattern)
    if arguments.executor:
        fields["executor"] = IDEAS.get(arguments.executor)
    defaults = values.assignments(arguments.default or ())
    if isinstance(train, jbench.Script):
        return train.replace(defaults={**train.defaults, **defaults}, **fields)
    return jbench.Script(train, defaults=defaults, **fields)


def _idea(text: str) -> Any:
    """A script's arguments as a dict, and any other idea as it is."""
    is_arguments = re.match(r"\w+=", text) and not split_reference(text)
    return values.assignments(re.split(r",(?=\w+=)", text)) if is_arguments else text


def _tracks(arguments: Namespace) -> list[Any]:
    return _opened(values.tracks(arguments.tracks), arguments)


def _opened(names: Sequence[str], arguments: Namespace) -> list[Any]:
    """A data file becomes a track, and any other name stays as it is."""
    given = {name: value for name in _OF_A_TABLE if (value := getattr(arguments, name)) is not None}
    if given and "target" not in given:
        raise InputError(
            f"--{next(iter(given))} describes a table. Name its column to predict with --target."
        )
    if given and not any(map(os.path.isfile, names)):
        raise InputError(f"--target needs a table's file as the track, and there is no file {names[0]}.")

    def opened(name: str) -> Any:
        if not given or not os.path.isfile(name):
            return jbench.Track.from_text(name) if name.lower().endswith((".txt", ".npy", ".bin")) else name
        options: dict[str, Any] = given | {"csv": values.assignments(given.get("csv", ()))}
        if "missing" in given:
            options["missing"] = list(map(values.literal, given["missing"]))
        if "positive" in given:
            options["positive"] = values.literal(given["positive"])
        track = jbench.Track.from_table(name, **options)
        print(*map(terminal.plain, repr(track).split("\n")), sep="\n")
        return track

    return list(map(opened, names))


def _options(arguments: Namespace) -> dict[str, Any]:
    """The flags that were given, as the keyword arguments of the same names."""
    given = {name: v for name, v in vars(arguments).items() if v is not None and name not in _NOT_OPTIONS}
    found = {name: _READERS[name](value) if name in _READERS else value for name, value in given.items()}
    return found | {"progress": not arguments.no_progress, "cache": not arguments.no_cache}


def _check_outputs(paths: Sequence[str]) -> None:
    for path in paths:
        check_writable(path)
        check_ending(path)
