"""Running a user's Python files.

The rule: an import in such a file looks among the installed packages, then in the file's own folder, then
along `sys.path`. What it finds outside the installed packages is loaded under a name private to the folder
it lies in, and imports by the same rule. So an idea and its baseline may each have a helper of one name, as a
promoted idea's copy has. `sys.path` is never swapped for this, since an import may run in any thread.

Within one `loading()` block, such as one comparison, each file runs once. The next block runs it afresh from
its source, so an edit is never missed.
"""

import builtins
import contextlib
import hashlib
import importlib
import importlib.util
import sys
import threading
import types
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any

from jbench._support import places
from jbench._support.errors import InputError, blame

_PRIVATE = "_jbench_files_"


class _Block(threading.local):
    """The outermost `loading()` block of a thread.

    Attributes:
        path: `sys.path` as the block found it.
        added: What its files have added to that since.
        sources: Those that it has run.
        data: The data files that were read in it.
    """

    def __init__(self) -> None:
        self.depth = 0
        self.path: list[str] = []
        self.added: list[str] = []
        self.folders: set[Path] = set()
        self.sources: dict[str, bytes] = {}
        self.data: list[Path] = []


class _Folder:
    """A folder of the user's, as a private package. `front` and `back` are its files' own `sys.path`."""

    def __init__(self, path: Path, importer: "_Folder | None") -> None:
        self.path, self.package = path, _PRIVATE + hashlib.sha256(bytes(path)).hexdigest()[:12]
        self.front: list[str] = []
        self.back: list[str] = [*importer.front, str(importer.path), *importer.back] if importer else []
        for name in [name for name in sys.modules if name.startswith(self.package)]:
            del sys.modules[name]
        spec = ModuleSpec(self.package, None, is_package=True)
        spec.submodule_search_locations = [str(path)]
        sys.modules[self.package] = importlib.util.module_from_spec(spec)
        importlib.invalidate_caches()

    def __call__(
        self, name: str, scope: Any = None, local: Any = None, fromlist: Any = (), level: int = 0
    ) -> types.ModuleType:
        """`__import__`, for its files. C code, such as pickle's, passes a list and needs the public name."""
        top = name.partition(".")[0]
        if level or fromlist == [] or not (home := self._home_of(top)):
            return builtins.__import__(name, scope, local, fromlist, level)
        module = builtins.__import__(f"{home.package}.{name}", scope, local, fromlist)
        return module if fromlist else sys.modules[f"{home.package}.{top}"]

    def claim_path(self) -> None:
        """Take what has just been added to `sys.path` for its own."""
        if not _block.depth:
            return
        seen_old = False
        for entry in sys.path:
            seen_old |= entry in _block.path
            if entry not in _block.path and entry not in _block.added:
                (self.back if seen_old else self.front).append(entry)
                _block.added.append(entry)

    def _home_of(self, top: str) -> "_Folder | None":
        """The folder that holds a module of the user's, or None if Python's own import should find it."""
        self.claim_path()
        loaded = sys.modules.get(top)
        if top == "jbench" or top in sys.stdlib_module_names or places.is_installed_module(loaded):
            return None
        common = [entry for entry in sys.path if entry not in _block.added]
        others = [str(self.path), *self.back, *(entry for entry in common if not places.is_editable(entry))]
        if not (found := places.find(top, self.front, common, others)):
            return None
        is_new = _block.depth and found.parent not in _block.folders
        home = _folders.get(found.parent)
        if (is_new or not home or f"{home.package}.{top}" not in sys.modules) and _is_current(loaded, found):
            return None
        return _folder(found.parent, self)


class _Source(SourceFileLoader):
    """Ignores cached bytecode, which misses an edit made within a second that keeps the file's length."""

    def get_code(self, fullname: str) -> types.CodeType:
        source = _block.sources[self.path] = self.get_data(self.path)
        return self.source_to_code(source, self.path)

    def exec_module(self, module: types.ModuleType) -> None:
        folder = next(known for known in _folders.values() if self.name.startswith(known.package))
        module.__builtins__ = vars(builtins) | {"__import__": folder}  # type: ignore[attr-defined]
        super().exec_module(module)
        folder.claim_path()


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(_PRIVATE) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Source(name, spec.loader.path)
        return spec


_block = _Block()
_folders: dict[Path, _Folder] = {}
_first_seen: dict[Path, list[bytes]] = {}


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """A block in which no file runs twice, and after which `sys.path` is as it was. Blocks may nest."""
    if not _block.depth:
        _block.path, _block.folders, _block.sources, _block.data = list(sys.path), set(), {}, []
    before = set() if _block.depth else set(sys.modules)
    _block.depth += 1
    try:
        yield
    finally:
        _block.depth -= 1
        if not _block.depth and _block.added:
            _forget(sys.modules.keys() - before)


@loading()
def run_file(path: Path) -> types.ModuleType:
    """The module of a file."""
    try:
        path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    path = path.resolve()
    name = f"{_folder(path.parent).package}.{path.stem.replace('.', '-')}"
    if getattr(sys.modules.get(name), "__file__", None) != str(path):
        spec: Any = importlib.util.spec_from_file_location(name, path, loader=_Source(name, str(path)))
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            with blame("file", place=f"the file {path.name}"):
                spec.loader.exec_module(module)
        except BaseException:
            sys.modules.pop(name, None)
            raise
    return sys.modules[name]


def sources_digest() -> str:
    """A hash of the files that this block has run, wherever they lie."""
    return hashlib.sha256(repr(sorted(_block.sources.values())).encode()).hexdigest()


def note_data_file(path: Path) -> None:
    if _block.depth:
        _block.data.append(path.absolute())


def files_used() -> list[Path]:
    """The Python files that this block has run, and the data files that it has read."""
    return [*map(Path, _block.sources), *_block.data]


def origin(value: Any) -> tuple[Path, str] | None:
    """The file and the name of a function that `run_file` defined."""
    module, name = sys.modules.get(getattr(value, "__module__", "")), getattr(value, "__name__", "")
    if module and module.__name__.startswith(_PRIVATE) and getattr(module, name, None) is value:
        return Path(module.__file__ or ""), name
    return None


def _folder(path: Path, importer: _Folder | None = None) -> _Folder:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    if path not in _folders or (_block.depth and path not in _block.folders):
        _folders[path] = _Folder(path, importer)
        _block.folders.add(path)
        if _block.depth and str(path) not in sys.path:  # for importlib, pickle and compiled modules
            sys.path.append(str(path))
            _block.added.append(str(path))
    return _folders[path]


def _is_current(loaded: Any, found: Path) -> bool:
    """Whether the program itself has imported this very module, and no edit to it has been seen since."""
    files = [found] if found.is_file() else sorted(found.rglob("*.py")) if loaded else []
    locations = [getattr(loaded, "__file__", None), *getattr(loaded, "__path__", ())]
    if found not in [Path(place).resolve() for place in locations if place]:
        return False
    now = [hashlib.sha256(file.read_bytes()).digest() for file in files]
    return _first_seen.setdefault(found, now) == now


def _forget(imported: set[str]) -> None:
    """Undo the block's additions to `sys.path`, and what was imported from them under public names."""
    added = [entry for entry in _block.added if not places.is_installed(entry)]
    for name in imported:
        top = name.partition(".")[0]
        is_users = top in imported and not places.is_installed_module(sys.modules.get(name))
        if is_users and places.find(top, added, [], []):
            sys.modules.pop(name, None)
    sys.path[:] = [entry for entry in sys.path if entry not in added]
    _block.added = []
