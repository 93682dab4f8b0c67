"""Ideas and tracks in a form that another process, or another machine, can open.

The campaign's own process runs none of the user's files: one that crashes on import must not end it.
"""

import ast
import collections
import contextlib
import dataclasses
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jbench._campaign.definitions import source_of
from jbench._spec.registry import IDEAS, TRACKS, Registry, get_idea, get_track, split_reference
from jbench._support.errors import InputError, suggest
from jbench._support.modules import origin
from jbench._support.names import name_of, split_arguments
from jbench._support.pickling import pickled, unpickled

_MAX_NEIGHBOUR_BYTES = 16 * 2**20


@dataclasses.dataclass(frozen=True)
class Portable:
    """An idea or a track: a name to look up, a name in a file, a pickle, or the reason it is none.

    Attributes:
        file: Text, since a Windows path cannot be unpickled elsewhere. With `sources` it is only a name.
        definition: For a pickled function, its source under `name`, if it can be written as a file.
        is_before_0_4: Whether a release before 0.4 made `pickled`.
        sources: For a machine without `file`, its source and its Python neighbours', by relative path.
    """

    label: str
    name: str = ""
    file: str | None = None
    sources: Mapping[str, bytes] | None = None
    pickled: bytes | None = None
    definition: str | None = None
    fault: str | None = None
    is_before_0_4: bool = False

    @contextlib.contextmanager
    def opened(self) -> Iterator[Any]:
        """The object, or the text that names it."""
        if self.fault:
            raise InputError(self.fault)
        if self.file is None:
            yield self.name if self.pickled is None else unpickled(self.pickled, self.is_before_0_4)
            return
        with contextlib.ExitStack() as stack:
            folder = Path(self.file).parent
            if self.sources is not None:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
                for relative, source in self.sources.items():
                    (folder / relative).parent.mkdir(parents=True, exist_ok=True)
                    (folder / relative).write_bytes(source)
            yield f"{folder / Path(self.file).name}:{self.name}"

    def portable(self, folders: dict[Path, dict[str, bytes]]) -> "Portable":
        """This portable with its sources inside. `folders` remembers those already read."""
        if self.file is None or self.fault or self.sources is not None:
            return self
        file = Path(self.file)
        try:
            if file.parent not in folders:
                folders[file.parent] = _neighbours(file.parent)
            sources = {**folders[file.parent], file.name: file.read_bytes()}
        except OSError as error:
            return dataclasses.replace(self, fault=f"Cannot read {error.filename}: {error.strerror}.")
        return dataclasses.replace(self, file=file.name, sources=sources)


def pack_ideas(ideas: Any) -> list[Portable]:
    """Ideas given as names, files, folders or functions, in a list or in a dict by name."""
    portables = []
    for label, item in _labelled(ideas):
        path = Path(item).expanduser() if isinstance(item, str | os.PathLike) else None
        if path is None or split_reference(str(item)) or (isinstance(item, str) and _is_known(item, path)):
            portables.append(_pack(label, item, IDEAS))
            continue
        files = sorted(f for f in path.glob("*.py") if f.name[0] not in "._") if path.is_dir() else [path]
        by_file = {file: _ideas_in(file) for file in files}
        found = [portable for listed in by_file.values() for portable in listed]
        if found and (unused := [file.name for file, listed in by_file.items() if not listed]):
            print(f"jbench: no idea found in {unused}; name any there as FILE.py:NAME.", file=sys.stderr)
        if not found:
            raise InputError(
                f"{item} holds no idea: no public function takes `base`, `recipe` or a Recipe first."
            )
        if label and len(found) > 1:
            raise InputError(
                f"{item} holds {len(found)} ideas, so {label!r} cannot name it. Use FILE.py:NAME."
            )
        portables += [dataclasses.replace(portable, label=label or portable.label) for portable in found]
    return _distinct("idea", portables)


def pack_baseline(baseline: Any) -> Portable:
    return _pack("", baseline, IDEAS)


def pack_tracks(tracks: Any) -> list[Portable]:
    return _distinct("track", [_pack(label, item, TRACKS) for label, item in _labelled(tracks)])


def _labelled(given: Any) -> list[tuple[str, Any]]:
    if isinstance(given, Mapping):
        return [(str(label), item) for label, item in given.items()]
    several = hasattr(given, "__iter__") and not isinstance(given, str)
    return [("", item) for item in given] if several else [("", given)]


def _is_known(name: str, path: Path) -> bool:
    """Whether text is meant as an idea's name rather than as a file or a folder."""
    return name in IDEAS.names() if path.is_dir() else path.suffix != ".py"


def _pack(label: str, item: Any, registry: Registry) -> Portable:
    if isinstance(item, str) and (place := split_reference(item)):
        return Portable(label or place[1], place[1], str(_existing(place[0])))
    if isinstance(item, str) and item not in registry.registered:
        name = split_arguments(item)[0]
        if registry is TRACKS and registry.is_built_in(name):
            get_track(item)  # its version and its arguments are checked now
        elif name not in registry.names():
            raise InputError(f"Unknown {registry.kind} {item!r}. {suggest(item, registry.names())}")
        return Portable(label or item, item)
    value = (get_idea if registry is IDEAS else get_track)(item)
    label = label or (item if isinstance(item, str) else name_of(value))
    if registry is IDEAS and (place := origin(value)):
        return Portable(label, place[1], str(place[0]))
    try:
        blob = pickled(value)
    except Exception as error:
        return Portable(label, fault=f"The {registry.kind} cannot be sent to a worker process: {error}.")
    if definition := source_of(value):
        return Portable(label, name_of(value), pickled=blob, definition=definition)
    return Portable(label, pickled=blob)


def _existing(file: Path) -> Path:
    if not file.is_file():
        raise InputError(f"There is no file {file}.")
    return file.resolve()


def _ideas_in(file: Path) -> list[Portable]:
    file = _existing(file)
    try:
        tree = ast.parse(file.read_bytes(), file.name)
    except (SyntaxError, ValueError, OSError) as error:
        fault = f"{file.name} cannot be read: {type(error).__name__}: {error}"
        return [Portable(file.stem, file=str(file), fault=fault)]
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    return [Portable(node.name, node.name, str(file)) for node in functions if _is_idea(node)]


def _is_idea(function: ast.FunctionDef) -> bool:
    """Public, and its first argument is `base` or `recipe`, is a Recipe, or is returned with changes."""
    arguments = [*function.args.posonlyargs, *function.args.args]
    if function.name.startswith("_") or not arguments:
        return False
    first, source = arguments[0], ast.unparse(function)
    changed = re.search(rf"return {first.arg}\.(replace|swap)\(\w+=", source)
    return first.arg in ("base", "recipe") or "Recipe" in ast.unparse(first) or bool(changed)


def _distinct(kind: str, portables: list[Portable]) -> list[Portable]:
    """Without repeats. Where two files use one function name, it gets the file's, and then the folder's."""
    portables = list(dict.fromkeys(portables))
    for prefix in (lambda file: file.stem, lambda file: file.parent.name):
        counts = collections.Counter(portable.label for portable in portables)
        portables = [
            dataclasses.replace(p, label=f"{prefix(Path(p.file))}.{p.label}")
            if p.file and counts[p.label] > 1
            else p
            for p in portables
        ]
    if not portables:
        raise InputError(f"A campaign needs at least one {kind}.")
    for label, count in collections.Counter(portable.label for portable in portables).items():
        if count > 1:
            raise InputError(f"{count} {kind}s are called {label!r}. Pass a dict from name to {kind}.")
    return portables


def _neighbours(folder: Path) -> dict[str, bytes]:
    """The modules in a folder and the packages that they name, smallest first, up to a limit."""
    files = [file for file in folder.glob("*.py") if file.is_file()]
    named = {word.decode() for file in files for word in re.findall(rb"\w+", file.read_bytes())}
    for package in folder.iterdir():
        is_package = package.is_dir() and (package.name in named or (package / "__init__.py").is_file())
        if is_package and package.name != "jbench":
            files += [file for file in package.rglob("*.py") if file.is_file()]
    sources, size = {}, 0
    for file in sorted(files, key=lambda file: file.stat().st_size):
        if (size := size + file.stat().st_size) <= _MAX_NEIGHBOUR_BYTES:
            sources[file.relative_to(folder).as_posix()] = file.read_bytes()
    return sources
