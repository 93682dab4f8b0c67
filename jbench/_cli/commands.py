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
from jbench._cli.parser import TABLE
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
_OF_A_TABLE = [flag.removeprefix("--") for flag in TABLE.split()]
_OF_A_SCRIPT = ("direction", "default", "lrs", "gpus", "executor", "pattern", "score_file", "trust_stored")
_OF_THE_PROGRAM = ("command", "json", "files")
_POSITIONAL = ("idea", "ideas", "track", "tracks", "sizes")


def run(arguments: Namespace, output: StandardOutput) -> int:
    for path in arguments.files:
        check_writable(path)
        check_ending(path)
    command = globals()["run_" + arguments.command.replace("-", "_")]
    return command(arguments, output) or 0


@loading()
def run_compare(arguments: Namespace, output: StandardOutput) -> None:
    track = _track(arguments)
    output.deliver(jbench.compare(_idea(arguments.idea), track, **_options(arguments)))


@loading()
def run_check(arguments: Namespace, output: StandardOutput) -> None:
    track = _track(arguments)
    output.deliver(jbench.check(_idea(arguments.idea), track, **_options(arguments)))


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
    output.deliver(jbench.ablate(ideas, track, **_options(arguments)))


def run_suite(arguments: Namespace, output: StandardOutput) -> None:
    tracks = _tracks(arguments) or ["quick"]
    chosen = tracks[0] if len(tracks) == 1 else tracks
    output.deliver(jbench.suite(arguments.idea, chosen, **_options(arguments)))


@loading()
def run_scale(arguments: Namespace, output: StandardOutput) -> None:
    track = _track(arguments)
    options = _options(arguments) | values.sizes(arguments.sizes)
    output.deliver(jbench.scale(_idea(arguments.idea), track, **options))


def run_judge(arguments: Namespace, output: StandardOutput) -> int:
    script = _script(vars(arguments).pop("words"), arguments)
    script = script.replace(workers=vars(arguments).pop("workers"))
    result = jbench.judge(script, **_options(arguments))
    report = result.to_dict()["bench_report"]
    decision = {key: report["edit"][key] for key in ("keep", "reason", "failure")}
    runs = {key: report["script_runs"][key] for key in ("made", "reused")}
    output.deliver(result, decision | result._findings() | {"runs": runs})
    return 0 if result.keep else 1


def run_from_runs(arguments: Namespace, output: StandardOutput) -> None:
    if arguments.baseline is None or arguments.direction is None:
        raise InputError("from-runs needs --baseline METHOD, and --direction lower or higher.")
    given = _given(arguments)
    given["csv"] = values.assignments(arguments.csv or ())
    output.deliver(jbench.from_runs(given.pop("runs"), **given))


def run_rerun(arguments: Namespace, output: StandardOutput) -> int:
    found = jbench.rerun(arguments.path, progress=arguments.progress)
    output.deliver(found, {"holds": found.holds, "message": found.message})
    return 0 if found.holds else 1


def run_campaign(arguments: Namespace, output: StandardOutput) -> int:
    board = jbench.campaign(arguments.ideas, _tracks(arguments), **_options(arguments))
    output.deliver(board)
    return int(bool(board.failures) and not board.results)


def run_show(arguments: Namespace, output: StandardOutput) -> None:
    if Path(arguments.path).is_dir():
        return output.deliver(jbench.Campaign(arguments.path))
    result = jbench.load(arguments.path)
    for path in arguments.files:
        if os.path.exists(path) and os.path.samefile(path, arguments.path):
            raise InputError(f"--out {path} would overwrite the report being read. Choose another name.")
    output.deliver(result)


def run_history(arguments: Namespace, output: StandardOutput) -> None:
    if arguments.id is not None:
        return output.deliver(jbench.history(arguments.id))
    if arguments.files:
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
    outcome = jbench.check_track(_track(arguments), cache=arguments.cache)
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
    handled = (*_POSITIONAL, *_OF_A_TABLE, *_OF_A_SCRIPT)
    options = {name: value for name, value in _given(arguments).items() if name not in handled}
    return {name: _READERS[name](value) if name in _READERS else value for name, value in options.items()}


def _given(arguments: Namespace) -> dict[str, Any]:
    flags = vars(arguments).items()
    return {name: value for name, value in flags if value is not None and name not in _OF_THE_PROGRAM}
