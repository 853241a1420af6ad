"""Telling a person how the search is going, on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kernevo import compiling
from kernevo.search.candidates import Candidate
from kernevo.terminal import standard_error

_SECONDS_BETWEEN_LINES = 5.0
_SECONDS_BETWEEN_REDRAWS = 0.5  # each is a message to the browser
_LONGEST_LINE = 300


@dataclass(frozen=True)
class Standing:
    generation: int
    judged: int
    planned: int | None
    deadline: float | None
    started: float
    metric: str
    best: Candidate | None

    @property
    def done(self) -> float:
        """The share of the budget that is spent."""
        by_time = (time.monotonic() - self.started) / max(self.deadline - self.started, 1e-9) if self.deadline else 0
        return min(1.0, max(by_time, self.judged / self.planned if self.planned else 0))

    def __str__(self) -> str:
        elapsed = max(time.monotonic() - self.started, 1e-9)
        count = f"{self.judged:,}" + (f"/{self.planned:,}" if self.planned else "")
        left = f", {elapsed * (1 - self.done) / self.done:.0f} s left" if self.done else ""
        return f"generation {self.generation}, {count} candidates, {self.judged / elapsed:,.0f} a second{left}"

    @property
    def leader(self) -> str:
        return f"best {self.metric} {self.best.score:.4g}: {self.best.kernel}" if self.best else "no valid kernel yet"


class Progress:
    """Silent. Subclasses show it."""

    def update(self, standing: Standing) -> None:
        pass

    def stage(self, doing: str) -> None:
        pass


class _Lines(Progress):
    def __init__(self) -> None:
        self._shown_at = -float("inf")

    def update(self, standing: Standing) -> None:
        if standing.best and time.monotonic() - self._shown_at > _SECONDS_BETWEEN_LINES:
            self._shown_at = time.monotonic()
            self.stage(f"{standing}; {standing.leader}"[:_LONGEST_LINE])

    def stage(self, doing: str) -> None:
        print(doing, file=standard_error(), flush=True)


class _Notebook(Progress):
    """One output of the cell, redrawn in place. It needs no widgets, which rich's live display does."""

    def __init__(self) -> None:
        from IPython.display import display

        self._output = display({"text/plain": "Starting"}, raw=True, display_id=True)
        self._shown_at = -float("inf")

    def update(self, standing: Standing) -> None:
        if time.monotonic() - self._shown_at > _SECONDS_BETWEEN_REDRAWS:
            self._shown_at = time.monotonic()
            self.stage(f"{standing.done:.0%}: {standing}\n{standing.leader[:_LONGEST_LINE]}")

    def stage(self, doing: str) -> None:
        self._output.update({"text/plain": doing}, raw=True)


class _Live(Progress):
    def __init__(self) -> None:
        from rich.spinner import Spinner

        self._standing: Standing | None = None
        self._spinner, self._is_searching = Spinner("dots", "Starting"), False

    def update(self, standing: Standing) -> None:
        self._standing, self._is_searching = standing, True

    def stage(self, doing: str) -> None:
        self._spinner.update(text=doing)
        self._is_searching = False

    def __rich__(self) -> Any:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        if not self._standing:
            return self._spinner
        line = Table.grid(padding=(0, 1))
        line.add_row(ProgressBar(1, self._standing.done, width=16), Text(str(self._standing), no_wrap=True))
        return Group(line if self._is_searching else self._spinner, Text(self._standing.leader[:240], style="cyan"))


@contextmanager
def shown(verbose: int) -> Iterator[Progress]:
    """A live display on a terminal or in a notebook, and a line every few seconds elsewhere."""
    if not verbose:
        yield Progress()
        return
    from rich.console import Console
    from rich.live import Live

    console = Console(file=standard_error(), highlight=False)
    compiling.notice.is_wanted = True
    if console.is_jupyter and "IPython" in sys.modules:
        notebook = _Notebook()
        try:
            yield notebook
        finally:
            notebook.stage("")
    elif console.is_terminal and not console.is_jupyter:
        progress = _Live()
        with Live(progress, console=console, transient=True, refresh_per_second=6, redirect_stdout=False):
            yield progress
    else:
        yield _Lines()
