"""Running a user's Python files, through importlib.

An import in such a file looks among the installed packages, then in the file's own folder, then along
`sys.path`. What it finds outside the installed packages is loaded under a name private to the folder that it
lies in. So an idea and its baseline may each have a helper of one name, as a promoted idea's copy has.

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
    """The outermost `loading()` block of a thread, with the folders, sources and data files that it used."""

    def __init__(self) -> None:
        self.depth = 0
        self.folders: set[Path] = set()
        self.sources: dict[str, bytes] = {}
        self.data: list[Path] = []


class _Folder:
    """A folder of the user's, as a private package. `search` is the `sys.path` that its files see."""

    def __init__(self, path: Path) -> None:
        self.package = _PRIVATE + hashlib.sha256(bytes(path)).hexdigest()[:12]
        self.search = [*filter(places.is_installed, sys.path), str(path)]
        for name in [name for name in sys.modules if name.startswith(self.package)]:
            del sys.modules[name]
        spec = ModuleSpec(self.package, None, is_package=True)
        spec.submodule_search_locations = [str(path)]
        sys.modules[self.package] = importlib.util.module_from_spec(spec)
        importlib.invalidate_caches()
        self._is_searched = False

    @contextlib.contextmanager
    def searched(self) -> Iterator[None]:
        """A block with its own `sys.path`, which keeps what its files add."""
        if self._is_searched:
            yield
            return
        outer, self._is_searched = list(sys.path), True
        sys.path[:] = dict.fromkeys([*self.search, *outer])
        try:
            yield
        finally:
            self.search, self._is_searched = list(sys.path), False
            sys.path[:] = outer

    def __call__(
        self, name: str, scope: Any = None, local: Any = None, fromlist: Any = (), level: int = 0
    ) -> types.ModuleType:
        """`__import__`, for its files. C code, such as pickle's, passes a list and needs the public name."""
        top = name.partition(".")[0]
        with self.searched():
            if level or fromlist == [] or not (home := _home_of(top)):
                return builtins.__import__(name, scope, local, fromlist, level)
            module = builtins.__import__(f"{home.package}.{name}", scope, local, fromlist)
        return module if fromlist else sys.modules[f"{home.package}.{top}"]


class _Source(SourceFileLoader):
    """Ignores cached bytecode, which misses an edit made within a second that keeps the file's length."""

    def get_code(self, fullname: str) -> types.CodeType:
        source = _block.sources[self.path] = self.get_data(self.path)
        return self.source_to_code(source, self.path)

    def exec_module(self, module: types.ModuleType) -> None:
        folder = next(own for own in _folders.values() if self.name.startswith(own.package))
        module.__builtins__ = vars(builtins) | {"__import__": folder}  # type: ignore[attr-defined]
        with folder.searched():
            super().exec_module(module)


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
    if is_outermost := not _block.depth:
        _block.folders, _block.sources, _block.data = set(), {}, []
        path, modules = list(sys.path), set(sys.modules)
    _block.depth += 1
    try:
        yield
    finally:
        _block.depth -= 1
        if is_outermost and _block.folders:
            _forget(path, modules)


@loading()
def run_file(path: Path) -> types.ModuleType:
    """The module of a file."""
    try:
        path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    path = path.resolve()
    name = f"{_folder(path.parent).package}.{path.stem.replace('.', '-')}"
    if str(path.parent) not in sys.path:  # for importlib.import_module, pickle and compiled modules
        sys.path.append(str(path.parent))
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


def _folder(path: Path) -> _Folder:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    if path not in _folders or (_block.depth and path not in _block.folders):
        _folders[path] = _Folder(path)
        _block.folders.add(path)
    return _folders[path]


def _home_of(top: str) -> _Folder | None:
    """The folder that holds a module of the user's, or None if Python's own import should find it."""
    loaded = sys.modules.get(top)
    if top == "jbench" or top in sys.stdlib_module_names or places.is_installed_module(loaded):
        return None
    spec = PathFinder.find_spec(top)
    if not spec or (spec.origin and not spec.origin.endswith(".py")):
        return None
    found = Path(next(iter(spec.submodule_search_locations or [spec.origin or ""]))).absolute()
    home = found.parent.resolve()
    if places.is_installed(str(home)) or (places.is_editable(str(home)) and home not in _block.folders):
        return None
    is_fresh = home in _folders and (home in _block.folders or not _block.depth)
    is_loaded = is_fresh and f"{_folders[home].package}.{top}" in sys.modules
    return None if not is_loaded and _is_current(loaded, found.resolve()) else _folder(home)


def _is_current(loaded: Any, found: Path) -> bool:
    """Whether the program itself has imported this very module, and no edit to it has been seen since."""
    files = [found] if found.is_file() else sorted(found.rglob("*.py")) if loaded else []
    own = [getattr(loaded, "__file__", None), *getattr(loaded, "__path__", ())]
    if found not in [Path(place).resolve() for place in own if place]:
        return False
    now = [hashlib.sha256(file.read_bytes()).digest() for file in files]
    return _first_seen.setdefault(found, now) == now


def _forget(path: Sequence[str], modules: set[str]) -> None:
    """Take the block's folders off `sys.path`, and what was imported from them under public names.

    `path` and `modules` are those from before the block.
    """
    searched = {entry for folder in _block.folders for entry in _folders[folder].search}
    added = [entry for entry in searched if entry not in path and not places.is_installed(entry)]
    for name in sys.modules.keys() - modules:
        top = name.partition(".")[0]
        is_users = top not in modules and not places.is_installed_module(sys.modules.get(name))
        if is_users and PathFinder.find_spec(top, added):
            sys.modules.pop(name, None)
    sys.path[:] = [entry for entry in sys.path if entry not in added]
