"""Running a user's Python file, with its own neighbours and no other file's."""

import hashlib
import importlib
import site
import sys
import sysconfig
import types
from pathlib import Path
from typing import Any

from jbench._errors import InputError, blame

_INSTALLED = (*(sysconfig.get_path(p) for p in ("stdlib", "purelib", "platlib")), *site.getsitepackages())
_added_folders: list[str] = []
_loaded_neighbours: set[str] = set()


def is_local(name: str, module: Any) -> bool:
    """Whether a module is the user's own, rather than installed."""
    attributes = getattr(module, "__dict__", {})
    file = attributes.get("__file__")
    if not isinstance(file, str) or attributes.get("__name__") != name or name.partition(".")[0] == "jbench":
        return False
    return file.endswith(".py") and not file.startswith(_INSTALLED) and "-packages" not in file


def run_file(path: Path) -> types.ModuleType:
    """Run a file afresh, from its source, under a name that shadows no module."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    path = path.resolve()
    module = types.ModuleType(f"_jbench_file_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    _prefer(str(path.parent))
    before = set(sys.modules)
    try:
        with blame(f"the file {path.name}"):
            exec(compile(source, str(path), "exec"), vars(module))
    finally:
        for name in sys.modules.keys() - before:
            new = sys.modules[name]
            if is_local(name, new) and Path(new.__file__ or "").is_relative_to(path.parent):
                _loaded_neighbours.add(name)
    return module


def _prefer(folder: str) -> None:
    """Let imports find this folder: after everything installed, and before earlier files' folders."""
    while _loaded_neighbours:
        sys.modules.pop(_loaded_neighbours.pop(), None)
    sys.path[:] = [entry for entry in sys.path if entry not in _added_folders]
    earlier = [entry for entry in _added_folders if entry != folder and Path(entry).is_dir()]
    _added_folders[:] = earlier if folder in sys.path else [folder, *earlier]
    sys.path.extend(_added_folders)
    importlib.invalidate_caches()
