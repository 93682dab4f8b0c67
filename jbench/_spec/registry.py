"""Tracks and ideas by name: registered, built in, offered by other packages, or in a file."""

from __future__ import annotations

import functools
import importlib
import importlib.metadata
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jbench._spec.origin import Origin
from jbench._support.errors import InputError, blame, suggest
from jbench._support.modules import run_file
from jbench._support.names import split_arguments
from jbench._support.tracebacks import users_frames

if TYPE_CHECKING:
    from jbench._spec.track import Track

Idea = Callable[..., Any]
_DATA_FILES = (".csv", ".tsv", ".parquet", ".xlsx", ".txt")


class Registry:
    """The names of one kind of thing. `jbench.<kind>s` is both the built-in package and the entry point."""

    def __init__(self, kind: str) -> None:
        self.kind, self.package = kind, f"jbench.{kind}s"
        self.registered: dict[str, Any] = {}

    @functools.cached_property
    def offered(self) -> dict[str, importlib.metadata.EntryPoint]:
        return {point.name: point for point in importlib.metadata.entry_points(group=self.package)}

    @property
    def built_in(self) -> list[str]:
        return importlib.import_module(self.package).__all__

    def names(self) -> list[str]:
        return sorted({*self.built_in, *self.offered, *self.registered})

    def is_built_in(self, name: str) -> bool:
        return (name.partition("@")[0] if self.kind == "track" else name) in self.built_in

    def register(self, name: str, value: Any) -> None:
        if self.is_built_in(name):
            raise InputError(f"{name!r} is a built-in {self.kind}. Give yours another name.")
        self.registered[name] = value

    def get(self, name: str) -> Any:
        if name in self.registered:
            return self.registered[name]
        if self.is_built_in(name):
            package = importlib.import_module(self.package)
            return package._maker(name) if self.kind == "track" else getattr(package, name)
        if place := split_reference(name):
            return self._from_file(*place)
        if name in self.offered:
            with blame("file", place=f"the entry point {name!r}"):
                return self.offered[name].load()
        if name.endswith(".py"):
            raise InputError(f"Say which {self.kind} in the file: {name}:NAME.")
        if self.kind == "track" and Path(name).suffix.lower() in _DATA_FILES:
            raise InputError(
                f"{name} is a data file. Use Track.from_table(path, target=...) or Track.from_text(path), or "
                "on the command line --target COLUMN."
            )
        raise InputError(f"Unknown {self.kind} {name!r}. {suggest(name, self.names())}")

    def _from_file(self, path: Path, name: str) -> Any:
        module = run_file(path)  # it may register the name, in place of an earlier one
        found = self.registered | vars(module)
        if name not in found:
            defined = [key for key in found if not key.startswith("_")]
            raise InputError(f"{path} defines no {name!r}. {suggest(name, defined)}")
        return found[name]


TRACKS, IDEAS = Registry("track"), Registry("idea")


def split_reference(text: str) -> tuple[Path, str] | None:
    """The two halves of `file.py:name`, or None for any other text."""
    file, _, name = text.rpartition(":")
    return (Path(file).expanduser(), name) if file.endswith(".py") else None


def register_track(track: Track) -> Track:
    """Make a track available by its name, in place of any registered before under that name.

    Example:
        >>> jbench.register_track(jbench.get_track("tabular").replace(name="small", n_train=256))
    """
    track = get_track(track)
    TRACKS.register(track.name, track)
    return track


def register_idea(idea_fn: Idea, name: str | None = None) -> Idea:
    """Make an idea available by name. Works as a decorator.

    Example:
        >>> @jbench.register_idea
        ... def lion(base):
        ...     return base.replace(optimizer=optax.lion)
    """
    name = name or getattr(idea_fn, "__name__", "<lambda>")
    if not callable(idea_fn) or name == "<lambda>":
        raise InputError("register_idea takes a function, and name= if the function has none.")
    IDEAS.register(name, idea_fn)
    return idea_fn


def all_track_names() -> list[str]:
    """The names `get_track` knows.

    Example:
        >>> "dynamics" in jbench.all_track_names()
        True
    """
    return TRACKS.names()


def all_idea_names() -> list[str]:
    """The names `get_idea` knows.

    Example:
        >>> "ot_pairing" in jbench.all_idea_names()
        True
    """
    return IDEAS.names()


@users_frames()
def get_track(track: str | Track | Callable[..., Track], **arguments: Any) -> Track:
    """The track with this name, or at `file.py:name`, where it may be a function that returns one.

    `arguments`, such as a difficulty, go to the function that makes the track. They may also be written in
    the name: `"recall(pairs=6)"`. A name with a version, as in `"tabular@3"`, is refused once that version
    is retired.

    Example:
        >>> jbench.get_track("dynamics").steps
        500
    """
    from jbench._spec.track import Track

    found: Any = track
    if isinstance(track, str):
        name, written = (track, {}) if track in TRACKS.registered else split_arguments(track)
        arguments = written | arguments
        found = TRACKS.get(name)
    elif isinstance(track, Track) and arguments and is_built_in(track):
        raise InputError(f"Give arguments with the track's name: get_track({track.name!r}, ...).")
    if callable(found):
        _require_arguments(found, track, arguments)
        with blame("track", place=f"the function that makes track {getattr(track, '__name__', track)!r}"):
            found = found(**arguments)
    elif arguments:
        raise InputError(
            f"The track {getattr(found, 'name', track)!r} takes no arguments; got {list(arguments)}."
        )
    if not isinstance(found, Track):
        raise InputError(f"Expected a jbench.Track or a track's name; got a {type(found).__name__}.")
    found = found.replace(arguments=arguments) if arguments else found
    is_named = isinstance(track, str) and track not in TRACKS.registered
    return found.replace(_origin=Origin("get_track", name, arguments)) if is_named else found


def is_built_in(track: Track) -> bool:
    """Whether it is one of jbench's own, with its own task and baseline. A user's may have a version too."""
    origin = track._origin
    if not (origin and origin.maker == "get_track" and TRACKS.is_built_in(origin.source)):
        return False
    return track.version is not None and not any("version" in change for change in origin.changes)


def ladder_of(track: Track) -> list[Mapping[str, Any]]:
    """The sizes of each rung, if it is a built-in track that has a ladder, and is unchanged."""
    if not is_built_in(track) or (track._origin and track._origin.changes):
        return []
    return list(getattr(importlib.import_module(f"{TRACKS.package}._{track.name}"), "LADDER", ()))


def _require_arguments(make: Callable[..., Any], track: Any, arguments: Mapping[str, Any]) -> None:
    takes = inspect.signature(make).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in takes.values())
    for name in arguments:
        if name not in takes and not takes_any:
            others = suggest(name, takes) if takes else "It takes none."
            raise InputError(
                f"The track {getattr(track, '__name__', track)!r} has no argument {name!r}. {others}"
            )


@users_frames()
def get_idea(idea: str | Idea) -> Idea:
    """The idea with this name, or at `file.py:name`.

    Example:
        >>> jbench.get_idea("ot_pairing") is jbench.ideas.ot_pairing
        True
    """
    found = IDEAS.get(idea) if isinstance(idea, str) else idea
    if not callable(found) or hasattr(found, "apply"):
        raise InputError(
            f"An idea is a function from a Recipe to a Recipe; got a {type(found).__name__}. "
            "For a model, write lambda base: base.replace(model=...)."
        )
    return found
