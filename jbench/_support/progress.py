"""A progress bar for terminals and notebooks. Anywhere else it is silent."""

import contextlib
from typing import Any

import rich.console
import rich.progress


class Progress(contextlib.ExitStack):
    """Counts units of work from any thread, and shows the stage and the time left while it is open."""

    def __init__(self, enabled: bool, unit: str = "runs") -> None:
        super().__init__()
        console = rich.console.Console(stderr=True)
        self._in_notebook = enabled and console.is_jupyter
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(24),
            rich.progress.TextColumn(
                f"{{task.description}}: {{task.completed:.0f}} of {{task.total}} {unit},"
            ),
            rich.progress.TimeRemainingColumn(compact=True),
            rich.progress.TextColumn("left"),
            console=console,
            refresh_per_second=2,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._on_terminal = enabled and not console.is_jupyter and console.file.isatty()
        self._task, self._total = self._bar.add_task("compiling", total=0), 0
        self._cell: Any = None

    def __enter__(self) -> "Progress":
        if self._on_terminal:
            self.enter_context(self._bar)
        if self._in_notebook:  # rich's own live display would need ipywidgets there
            from IPython.display import display

            self._cell = display({"text/plain": ""}, raw=True, display_id=True)
            self.callback(self._cell.update, {"text/plain": ""}, raw=True)
        return self

    def stage(self, name: str, units: int = 0) -> None:
        self._bar.update(self._task, description=name)
        self.expect(units)

    def expect(self, units: int) -> None:
        self._total += units
        self._bar.update(self._task, total=self._total)
        self._show_in_notebook()

    def advance(self, units: float) -> None:
        self._bar.advance(self._task, units)
        self._show_in_notebook()

    def _show_in_notebook(self) -> None:
        if self._cell:
            self._cell.update(self._bar.make_tasks_table(self._bar.tasks))
