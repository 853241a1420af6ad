"""The one path from a table's cells to their values, for training rows and new rows, at once or in chunks."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from kernevo.errors import InputError, counted, listed, notify, quoted, warn
from kernevo.tables.columns.cells import Cells, from_numpy
from kernevo.tables.columns.column import CellError, Column, Hints, Parsed, Values, agreed, leader
from kernevo.tables.columns.frames import Frame

#: A spelling that leads by this many cells is settled, so the rest of a file need not be seen.
_DECISIVE_LEAD = 10
_MOST_DOUBTFUL = 10_000  # cells that are kept of a column

#: A column with nothing left to settle is held as bare values, which spares the garbage collector in a wide table.
Reading: TypeAlias = Parsed | Values


@dataclass(eq=False, slots=True)
class _SpellingVotes:
    """What a column's cells have shown of its spelling so far."""

    votes: dict[str, int] = field(default_factory=dict)
    doubtful: Sequence[str] = ()

    @property
    def is_decisive(self) -> bool:
        return 2 * max(self.votes.values(), default=0) - sum(self.votes.values()) >= _DECISIVE_LEAD

    def add(self, parsed: Parsed) -> None:
        if self.is_decisive:
            return
        for spelling, count in (parsed.votes or {}).items():
            self.votes[spelling] = self.votes.get(spelling, 0) + count
        self.doubtful = tuple(dict.fromkeys([*self.doubtful, *parsed.doubtful]))[:_MOST_DOUBTFUL]


class Spellings:
    """Settles each column's decimal mark or order of day and month, once for all of a table's rows.

    In turn these decide: the user, the column's own cells, the table's other columns, the training rows, the
    likelier reading of the doubtful cells, and a convention.
    """

    def __init__(self, columns: Sequence[Column], hints: Hints) -> None:
        self._columns = columns
        self._hints = hints
        self._evidence: dict[int, _SpellingVotes] = defaultdict(_SpellingVotes)
        self._shared: dict[str, str | None] = {}  # by type
        self.guesses: dict[int, str] = {}  # by place

    def count(self, readings: Sequence[Reading]) -> None:
        """Adds the votes of some rows for each column's spelling."""
        for place, parsed in enumerate(readings):
            if isinstance(parsed, Parsed) and parsed.depends_on_spelling:
                self._evidence[place].add(parsed)
        leaders = defaultdict(set)
        for place, evidence in self._evidence.items():
            leaders[self._columns[place].type].add(leader(evidence.votes))
        self._shared = {kind: agreed(own) for kind, own in leaders.items()}

    def is_open(self, readings: Sequence[Reading]) -> bool:
        """Whether rows that have not been counted could change the reading of these."""
        return any(
            parsed.depends_on_spelling
            and not self._evidence[place].is_decisive
            and not self._columns[place].stated_spelling(self._hints)
            for place, parsed in enumerate(readings)
            if isinstance(parsed, Parsed)
        )

    def of(self, place: int) -> str:
        """The column's spelling, or "" if nothing shows it and no cell depends on it."""
        column = self._columns[place]
        evidence = self._evidence.get(place) or _SpellingVotes()
        known = column.stated_spelling(self._hints) or leader(evidence.votes) or self._shared.get(column.type)
        if known or not evidence.doubtful:
            return known or column.spelling
        if likely := column.spelling or column.likelier_spelling(evidence.doubtful):
            return likely
        if place not in self.guesses:
            self.guesses[place] = column.guessed_spelling(evidence.doubtful[0], self._hints)
        return self.guesses[place]


class ColumnReader:
    """Parses frames that have these columns, in this order. Whatever is odd is noted, and said once by `warn`.

    Nothing is said of the `unread` columns, and nothing in them is refused.
    """

    def __init__(
        self, columns: Sequence[Column], hints: Hints, unread: frozenset[str] = frozenset(), is_training: bool = False
    ) -> None:
        self.columns = columns
        self.spellings = Spellings(columns, hints)
        self.strays = Counter[int]()  # by place
        self.infinities = Counter[str]()
        self.spelled: set[int] = set()  # the places of the columns that were read from text under a spelling
        self._unread = unread
        self._is_training = is_training
        self._n_rows = 0
        self._first_strays: dict[int, str] = {}
        self._known = Counter[int]()
        self._remarks: dict[tuple[int, str], str] = {}

    def parse(self, frame: Frame) -> list[Reading]:
        """Parses each column under the spelling that its own cells suggest."""
        each = (self._parsed(frame, place, "") for place in range(len(self.columns)))
        return [own if own.spelling or len(own.strays) or own.remarks else own.values for own in each]

    def count_ahead(self, frame: Frame) -> None:
        """Counts the votes of rows that will be read later. Their faults are reported only then."""
        with suppress(InputError):
            self.spellings.count(self.parse(frame))

    def _parsed(self, frame: Frame, place: int, spelling: str) -> Parsed:
        column = self.columns[place]
        cells = cells_for(frame.column(place), column.type, column.spelling)
        try:
            parsed = column.parse(cells, spelling)
        except CellError as problem:
            if column.name not in self._unread:
                raise refusal(problem, cells, self._n_rows) from None
            parsed = column.parse(from_numpy(column.name, np.full(frame.height, np.nan)))
        return Parsed(parsed.values) if column.name in self._unread else parsed

    def settled(self, frame: Frame, place: int, parsed: Parsed) -> Values:
        """A column's values under the spelling of the whole table."""
        if parsed.spelling:
            self.spelled.add(place)
        if parsed.depends_on_spelling:
            spelling = self.spellings.of(place)
            if spelling and spelling != parsed.spelling:
                parsed = self._parsed(frame, place, spelling)
        if len(parsed.strays) or parsed.remarks or place in self._first_strays:
            self._note(frame.column(place), place, parsed)
        if self._is_training and isinstance(parsed.values, np.ndarray):  # new rows are searched all at once
            return self.finite(self.columns[place].name, parsed.values)
        return parsed.values

    def finite(self, name: str, values: np.ndarray) -> np.ndarray:
        """Counts a column's infinite values, and makes them missing."""
        if count := int(np.count_nonzero(np.isinf(values))):
            self.infinities[name] += count
            return np.where(np.isinf(values), np.nan, values)
        return values

    def values(self, frame: Frame, readings: Sequence[Reading]) -> list[Values]:
        """The settled values of the next rows, which `spellings` must have counted already."""
        values = [self.settled(frame, k, own) if isinstance(own, Parsed) else own for k, own in enumerate(readings)]
        self._n_rows += frame.height
        return values

    def _note(self, cells: Cells, place: int, parsed: Parsed) -> None:
        column = self.columns[place]
        for remark, row in (parsed.remarks or {}).items():
            cell = f"{quoted((cells.written or cells).cell(row))} in row {self._n_rows + row + 1:,}"
            value = np.asarray(parsed.values)[row]
            self._remarks.setdefault((place, remark), f"Column {quoted(column.name)}: {cell} is read as {value:g}.")
        if len(parsed.strays) and place not in self._first_strays:
            row = parsed.strays[0]
            found = f"row {self._n_rows + row + 1:,} has {quoted(cells.cell(row))}"
            self._first_strays[place] = f"Column {quoted(column.name)} should hold {column.contents}, but {found}"
            self._known[place] = self._n_rows
        if place not in self._first_strays:
            return
        self.strays[place] += len(parsed.strays)
        self._known[place] += parsed.n_known
        if self._is_training and not self._known[place]:
            raise InputError(f"{self._first_strays[place]}, and no cell is valid. Check its type and its spelling.")
        is_unlike_training = not self._is_training and column.is_numeric and not column.strays
        if is_unlike_training and self.strays[place] > self._known[place]:
            raise InputError(f"{self._first_strays[place]}.")

    def warn(self) -> None:
        """Says whatever was odd in the rows so far. Remarks on training rows are only notices."""
        for place, count in self.strays.items():
            flag = "; --category keeps the column as text" if self._is_training else ""
            warn(f"{self._first_strays[place]}. {counted(count, 'such cell')} taken as missing{flag}.")
        for (_, remark), example in self._remarks.items():
            if self._is_training:
                notify(f"{example} {remark}; --category keeps the column as text.")
            else:
                warn(f"{example} {remark}.")
        warn_of_infinities(Counter({name: n for name, n in self.infinities.items() if name not in self._unread}))


def cells_for(cells: Cells, kind: str, spelling: str = "") -> Cells:
    """The cells to read as this type.

    They are the file's original text if `read_table` chose another type, or guessed a spelling that the model knows.
    """
    if cells.written and (kind != cells.declared or (cells.is_guess and spelling)):
        return cells.written
    return cells


def refusal(problem: CellError, cells: Cells, rows_before: int = 0) -> InputError:
    cell = quoted((cells.written or cells).cell(problem.row))
    return InputError(f"Column {quoted(cells.name)}: {cell} in row {rows_before + problem.row + 1:,} {problem}.")


def warn_of_infinities(found: Counter[str]) -> None:
    if found:
        notify(f"{counted(found.total(), 'infinite value')} (inf) taken as missing, in {listed(found)}.")
