"""What a result and a study have in common: every way to show them and to save them."""

from __future__ import annotations

import abc
import copy
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jbench._report import write
from jbench._report.fields import number
from jbench._support.errors import InputError, suggest
from jbench._support.files import PathLike, write_text
from jbench._support.processes import is_first_process
from jbench._views import html, markup, terminal
from jbench._views.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from jbench._views.figures import Panel

ENDINGS = (".json", ".html", ".htm", ".md", ".tex", ".csv", ".txt")
PICTURES = (".png", ".svg", ".pdf")


class Document(abc.ABC):
    _report: dict[str, Any]
    _on_card: tuple[str, ...] | None = None  # the panels of its card, if not all

    @abc.abstractmethod
    def _summary(self) -> Summary: ...

    @abc.abstractmethod
    def _panels(self) -> dict[str, Panel]: ...

    @abc.abstractmethod
    def to_records(self) -> list[dict[str, Any]]: ...

    @property
    def methods(self) -> str:
        """The protocol as it ran, in one paragraph for a methods section."""
        return self._summary().methods

    def plot(self, panel: str | None = None, *, ax: Axes | None = None) -> Figure:
        """A figure of every panel, or one panel, which may be drawn into your own axes.

        `"logs"` is a figure of its own, with a panel such as `"logs: loss"` for each logged quantity.

        Example:
            >>> result.plot().savefig("result.png")
            >>> result.plot("differences", ax=my_axes)
        """
        from jbench._views import figures

        return figures.draw(self._panels(), panel, ax, self._summary().headline)

    def to_dict(self) -> dict[str, Any]:
        """What `save` writes as JSON, in strict JSON types."""
        return copy.deepcopy(self._report)

    def to_html(self) -> str:
        """One self-contained page, with every plot."""
        return self._page(None)

    def to_markdown(self) -> str:
        """The summary as Markdown."""
        return markup.markdown(self._summary())

    def to_latex(self) -> str:
        """Tables for a paper. They use booktabs if it is loaded, and need no package."""
        return markup.latex(self._summary())

    def save(self, path: PathLike, *, confidence: float | None = None) -> None:
        """Write it atomically, in the format its ending names.

        `.json` is what `load` reads. `.html`, `.md`, `.tex`, `.csv`, `.txt`, `.png`, `.svg` and `.pdf`
        are views of it. In a `jax.distributed` job only process 0 writes.

        Args:
            path: Where to write.
            confidence: Your own confidence in the result, to record in the JSON.

        Example:
            >>> result.save("report.json")
        """
        ending = check_ending(path)
        if confidence is not None and number(confidence) is None:
            raise InputError(f"confidence must be a number; got {confidence!r}.")
        if not is_first_process():
            return
        if ending in PICTURES:
            from jbench._views import figures

            return figures.save(self.plot(), path)
        stored = self._report if confidence is None else write.with_confidence(self._report, confidence)
        views = {
            ".json": lambda: json.dumps(stored, indent=1, ensure_ascii=False, allow_nan=False) + "\n",
            ".md": self.to_markdown,
            ".tex": self.to_latex,
            ".csv": lambda: markup.csv(self.to_records()),
            ".txt": lambda: terminal.result(self._summary(), "utf-8") + "\n",
        }
        write_text(path, views.get(ending, self.to_html)())

    def _page(self, shown: tuple[str, ...] | None) -> str:
        summary = self._summary()
        return html.page(
            summary.headline, html.summary_card(summary, self._panels(), shown, with_methods=True)
        )

    def _repr_html_(self) -> str:
        return html.summary_card(self._summary(), self._panels(), self._on_card)

    def __str__(self) -> str:
        return terminal.result(self._summary())

    def __repr__(self) -> str:
        return terminal.plain(f"<{type(self).__name__} {self._summary().headline}>")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._report,)


def check_ending(path: PathLike) -> str:
    """The path's ending, if `save` knows it. No ending means JSON."""
    ending, known = Path(path).suffix.lower() or ".json", [*ENDINGS, *PICTURES]
    if ending not in known:
        raise InputError(
            f"Cannot tell the format of {os.fspath(path)} from {ending!r}. {suggest(ending, known)}"
        )
    return ending
