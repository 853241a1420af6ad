"""Telling a person how the search is going, on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kernevo.analysis.captions import plain_score
from kernevo.output.terminal import standard_error
from kernevo.runtime import compiling
from kernevo.search.candidates import Candidate

if TYPE_CHECKING:
    from rich.console import RenderableType

_SECONDS_BETWEEN_LINES = 5.0  # so that a long search leaves a short log
_SECONDS_BETWEEN_REDRAWS = 0.5  # each is a message to the browser
_LIVE_REDRAWS_A_SECOND = 6  # enough for the spinner to look alive
_SHORTEST_SECONDS = 1e-9  # in place of a duration of 0 in a denominator

_BAR_WIDTH = 16


@dataclass(frozen=True)
class Standing:
    """The state of a search at one moment. Times are on `time.monotonic`'s clock."""

    generation: int
    evaluated: int  # candidates so far
    planned: int | None  # the most that will be, if there is such a limit
    deadline: float | None
    started: float
    metric: str
    best: Candidate | None

    @property
    def done(self) -> float:
        """The share of the budget that is spent: of the time or of the candidates, whichever is larger."""
        by_time = 0.0
        if self.deadline:
            by_time = (time.monotonic() - self.started) / max(self.deadline - self.started, _SHORTEST_SECONDS)
        by_count = self.evaluated / self.planned if self.planned else 0.0
        return min(1.0, max(by_time, by_count))

    def __str__(self) -> str:
        elapsed = max(time.monotonic() - self.started, _SHORTEST_SECONDS)
        count = f"{self.evaluated:,}"
        if self.planned:
            count += f"/{self.planned:,}"
        text = f"generation {self.generation}, {count} candidates, {self.evaluated / elapsed:,.0f} a second"
        done = self.done
        if done:
            text += f", {elapsed * (1 - done) / done:.0f} s left"
        return text

    @property
    def leader(self) -> str:
        """The best score so far."""
        if not self.best:
            return "no valid kernel yet"
        name, score = plain_score(self.metric, self.best.score)
        return f"best {name} in the search: {score}"


class Progress:
    """Receives news of a fit. This class shows nothing, and its subclasses each suit one kind of output."""

    def update(self, standing: Standing) -> None:
        """Called as the search's candidates are evaluated."""

    def stage(self, doing: str) -> None:
        """Called when the fit moves on to a step outside the search, with a phrase that names it."""

    def detail(self, doing: str) -> None:
        """Called many times within such a step, with a phrase that says how far it is."""


class _Throttled(Progress):
    """Shows every stage, but other news no more often than once in so many `seconds`."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._shown_at = -float("inf")

    def detail(self, doing: str) -> None:
        if time.monotonic() - self._shown_at > self._seconds:
            self._shown_at = time.monotonic()
            self.stage(doing)


class _Lines(_Throttled):
    """A plain line every few seconds, for a log or a pipe."""

    def update(self, standing: Standing) -> None:
        if standing.best:
            self.detail(f"{standing}; {standing.leader}")

    def stage(self, doing: str) -> None:
        print(doing, file=standard_error(), flush=True)


class _Notebook(_Throttled):
    """One output of the cell, redrawn in place. It needs no widgets, which rich's live display does."""

    def __init__(self) -> None:
        from IPython.display import display

        super().__init__(_SECONDS_BETWEEN_REDRAWS)
        self._output = display({"text/plain": "Starting"}, raw=True, display_id=True)

    def update(self, standing: Standing) -> None:
        self.detail(f"{standing.done:.0%}: {standing}\n{standing.leader}")

    def stage(self, doing: str) -> None:
        self._output.update({"text/plain": doing}, raw=True)


class _Live(Progress):
    """A bar or a spinner above the best score, which rich redraws on a terminal."""

    def __init__(self) -> None:
        from rich.spinner import Spinner

        self._standing: Standing | None = None
        self._spinner = Spinner("dots", "Starting")
        self._is_searching = False

    def update(self, standing: Standing) -> None:
        self._standing = standing
        self._is_searching = True

    def detail(self, doing: str) -> None:
        self.stage(doing)

    def stage(self, doing: str) -> None:
        self._spinner.update(text=doing)
        self._is_searching = False

    def __rich__(self) -> "RenderableType":
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        if not self._standing:
            return self._spinner
        leader = Text(self._standing.leader, style="cyan")
        if not self._is_searching:
            return Group(self._spinner, leader)
        bar = ProgressBar(total=1, completed=self._standing.done, width=_BAR_WIDTH)
        line = Table.grid(padding=(0, 1))
        line.add_row(bar, Text(str(self._standing), no_wrap=True))
        return Group(line, leader)


@contextmanager
def shown(verbose: int) -> Iterator[Progress]:
    """Shows progress if `verbose`: live on a terminal or in a notebook, and as a line every few seconds elsewhere."""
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
        with Live(
            progress, console=console, transient=True, refresh_per_second=_LIVE_REDRAWS_A_SECOND, redirect_stdout=False
        ):
            yield progress
    else:
        yield _Lines(_SECONDS_BETWEEN_LINES)
