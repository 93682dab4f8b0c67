"""Copies of a Git revision and of the working tree. Git writes its index and its objects into the copy."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from jbench._support.errors import InputError

_GIT = ("git", "--no-optional-locks", "-c", "core.splitIndex=false", "-c", f"core.hooksPath={os.devnull}")
_SET_IN_HOOKS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # they would send `git init` to the original


class Snapshot(NamedTuple):
    """A Git `tree` in a `folder` that stands for `root`. The two sides differ in the `changed` files."""

    tree: str
    folder: Path
    root: Path
    changed: list[str]

    def moved(self, text: str) -> str:
        """With each absolute path into the repository turned into one into the snapshot."""
        return text.replace(f"{self.root}{os.sep}", f"{self.folder}{os.sep}")


class Repository:
    """The one around the current folder. `against` becomes a commit's hash, as `head` is."""

    def __init__(self, against: str) -> None:
        self._environment = {name: value for name, value in os.environ.items() if name not in _SET_IN_HOOKS}
        self._root = Path.cwd()
        self._root = Path(self._git("rev-parse", "--show-toplevel", cause="This is no Git repository"))
        self.against, self.head = (
            self._git("rev-parse", "--verify", f"{name}^{{commit}}", cause=f"There is no commit {name!r}")
            for name in (against, "HEAD")
        )

    def snapshots(self, scratch: Path) -> tuple[Snapshot, Snapshot, str]:
        """That of the commit, that of the working tree, and the diff between them."""
        folders = scratch.resolve() / "baseline", scratch.resolve() / "edit"
        index, objects = (self._root / self._git("rev-parse", "--git-path", n) for n in ("index", "objects"))
        for folder, head in zip(folders, (self.against, self.head), strict=True):
            self._git("init", folder)  # a script may ask Git for its commit
            (folder / ".git/HEAD").write_text(head)
            (folder / ".git/objects/info/alternates").write_bytes(os.fsencode(objects))
        self._environment["GIT_INDEX_FILE"] = str(shutil.copy2(index, folders[1] / ".git"))
        self._environment["GIT_OBJECT_DIRECTORY"] = str(folders[1] / ".git/objects")
        self._git("add", "--all")
        trees = self._git("rev-parse", f"{self.against}^{{tree}}"), self._git("write-tree")
        shared = self._submodules()
        shared += self._listed("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
        if not (changed := self._listed("diff-tree", "-r", "--name-only", *trees)):
            raise InputError(
                f"There is no change to judge: apart from ignored files, all is as in {self.against[:7]}. "
                "To judge the last commit, give HEAD~1 as the revision."
            )
        for folder, tree in zip(folders, trees, strict=True):
            self._git("read-tree", tree)
            self._git("checkout-index", "--all", f"--prefix={folder}/")
            for name in shared:
                _link(self._root / name, folder / name)
        baseline, edit = (Snapshot(*pair, self._root, changed) for pair in zip(trees, folders, strict=True))
        diff = self._git("-c", "core.bigFileThreshold=1m", "diff-tree", "--patch", *trees)
        return baseline, edit, os.fsencode(diff).decode(errors="replace") + "\n"

    def _submodules(self) -> list[str]:
        entries = self._listed("ls-files", "--stage")
        names = [entry.partition("\t")[2] for entry in entries if entry.startswith("160000")]
        for name in names:
            if self._git("diff-index", "--ignore-submodules=untracked", self.against, "--", name):
                raise InputError(f"Both sides share the submodule {name}, so judge its edit from inside it.")
        return names

    def _listed(self, command: str, *words: str) -> list[str]:
        return self._git(command, "-z", *words).split("\0")[:-1]

    def _git(self, *words: str | Path, cause: str = "The repository cannot be copied") -> str:
        if not shutil.which("git"):
            raise InputError("judge needs Git. Install it.")
        ended = subprocess.run([*_GIT, *words], cwd=self._root, env=self._environment, capture_output=True)
        if ended.returncode:
            raise InputError(f"{cause}. Git says: {ended.stderr.decode(errors='replace').strip()}")
        return os.fsdecode(ended.stdout).removesuffix("\n")


def _link(source: Path, target: Path) -> None:
    if source.name == "__pycache__":  # Python would take one side's bytecode for the other's
        return
    if not os.path.lexists(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        target.symlink_to(source, source.is_dir())
    elif source.is_dir() and target.is_dir() and not target.samefile(source):
        for child in source.iterdir():
            _link(child, target / child.name)
