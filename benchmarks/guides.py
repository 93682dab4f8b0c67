"""Run the README and the guides at full size, and write what they print and draw into their pages.

    python benchmarks/guides.py [PAGE ...]

A page is one program, which is run in an empty folder. What a fenced block means:

- `python` is run, and `py` is a fragment that is not.
- `python title="name.py"` is written to that file.
- `text` straight after a block is what that block prints. If it has a line `...`, it shows only some of a
  result's lines and tables, and keeps to those.
- `sh` is run if its output is shown.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "docs/tutorial.md", *sorted(ROOT.glob("docs/how-to/*.md"))]
BLOCK = re.compile(
    r'^```(?P<language>\w+)(?: title="(?P<file>[^"]+)")?\n(?P<code>(?:(?!```).*\n)*)```\n'
    r"(?:\n```text\n(?P<shown>(?:(?!```).*\n)*)```\n)?",
    re.M,
)
HEADLINE, OMITTED = "", "...\n"
END_OF_BLOCK = "<end of block>"
WIDTH = 110


class Block(NamedTuple):
    language: str
    file: str | None
    code: str
    shown: str | None


def blocks_of(page: Path) -> list[Block]:
    return [Block(**match.groupdict()) for match in BLOCK.finditer(page.read_text())]


def printed_by(blocks: Sequence[Block], folder: Path, **environment: str) -> list[str]:
    """What each block prints."""
    lines = ["import pathlib as _pathlib, subprocess as _subprocess"]
    for block in blocks:
        if block.file:
            lines.append(f"_pathlib.Path({block.file!r}).write_text({block.code!r})")
        elif block.language == "python":
            lines.append(block.code)
        elif block.language == "sh" and block.shown is not None:
            lines.append(f"_subprocess.run({block.code!r}, shell=True, check=True)")
        lines.append(f"print({END_OF_BLOCK!r}, flush=True)")
    (folder / "example.py").write_text("\n".join(lines))
    (folder / ".gitignore").write_text("example.py\n.*\n")
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment["JBENCH_HISTORY"] = str(folder / ".history")
    for role in ("AUTHOR", "COMMITTER"):
        environment |= {f"GIT_{role}_NAME": "guide", f"GIT_{role}_EMAIL": "guide@localhost"}
    command = [sys.executable, "example.py"]
    output = subprocess.check_output(command, cwd=folder, env=os.environ | environment, text=True)
    return output.replace(f"{folder}{os.sep}", "").split(f"{END_OF_BLOCK}\n")[:-1]


def parts_of(output: str) -> dict[str, str]:
    """A printed result in pieces: its headline, each line by its label, and each table by its title."""
    parts: dict[str, str] = {}
    name, is_in_tables = HEADLINE, False
    for line in output.splitlines(keepends=True):
        if line == OMITTED or not line.strip():
            continue
        if parts and not line.startswith(" "):
            name, is_in_tables = line.strip(), True
            line = f"\n{line}"
        elif not is_in_tables and (label := re.match(r"  (\w[\w ]*?)  ", line)):
            name = label[1]
        parts[name] = parts.get(name, "") + line
    return parts


def as_shown(output: str, shown: str) -> str:
    """The output, with the parts that the page has shown so far."""
    if OMITTED not in shown.splitlines(keepends=True):
        is_prose = len(output.splitlines()) == 1
        return textwrap.fill(output, WIDTH) + "\n" if is_prose else output
    kept, wanted = [], parts_of(shown).keys()
    for name, part in parts_of(output).items():
        if name in wanted:
            kept.append(part.removeprefix("\n") if kept[-1:] == [OMITTED] else part)
        elif kept[-1:] != [OMITTED]:
            kept.append(OMITTED)
    return "".join(kept)


def rewrite(page: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, text = Path(name).resolve(), page.read_text()
        outputs = printed_by(blocks_of(page), folder)
        for match, output in reversed(list(zip(BLOCK.finditer(text), outputs, strict=True))):
            if match["shown"] is not None:
                start, end = match.span("shown")
                text = text[:start] + as_shown(output, match["shown"]) + text[end:]
        page.write_text(text)
        for picture in folder.glob("*.png"):
            if f"]({picture.name})" in text:
                shutil.copy(picture, page.parent)


if __name__ == "__main__":
    for page in list(map(Path, sys.argv[1:])) or PAGES:
        rewrite(page)
        print(f"wrote {page}", flush=True)
