"""A column of text as numbers: at once where all are bare, and else in groups of cells that are written alike."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from kernevo.data.times import SECONDS_A_DAY
from kernevo.errors import quoted
from kernevo.tables.columns.cells import Cells
from kernevo.tables.columns.column import NO_ROWS, CellError, Parsed, leader
from kernevo.tables.columns.marks import BLANK, DECIMAL_MARKS, TRUTH, Marks, NumberForm, form_of
from kernevo.tables.columns.text import BLANKS, factorized
from kernevo.tables.columns.units import conversion

#: From this size, two whole numbers may be one float.
EXACT_INTEGERS = 2**53
#: More distinct numbers than a set of codes such as 3G, 4G and 5G would have.
_FEW_CODES = 10
#: A second decimal mark is real, not a typo, if so many cells need it, and this share of those that need either mark.
_FEWEST_OF_SECOND_MARK = 3
_SHARE_OF_SECOND_MARK = 0.1
#: Halfway, as a factor, between a fraction and the same number of percent.
_NEARER_TO_PERCENT = 10
_PROBED_CELLS = 2_000  # so many cells show whether it pays to read each distinct cell only once

_AS_NAN: dict[str | None, str] = {None: "nan"} | {
    spelling: "nan" for blank in BLANKS for spelling in (blank, blank.upper(), blank.title())
}
_NOT_PLAIN = re.compile(r"[^-+.,\d\s]")
# These look at a whole column at once, with a line for each cell.
_CODE = re.compile(r"""\n(?: *|="|')(?:0[0-9]+|[0-9]{17,})[" ]*\n""")
_MARK_AMONG_DIGITS = re.compile(r"[.,]\d|\d[.,]")
# A thousands mark has three digits after it, and one to three before it that do not start with 0.
_NOT_THOUSANDS = re.compile(r"[.,](?:(?!\d{3} *\n)|(?<!\d.)|(?<=\d{4}.)|(?<=\D0.)|(?<=\D0\d.)|(?<=\D0\d\d.))")
# The digits that are part of a cell's form: a leading zero, and those of a unit such as m2 or mg/100ml.
_LEADING_ZERO = re.compile(r"0(?<![0-9.,]0)")
_IN_UNIT = re.compile(r"[2/](?:(?<=[A-Za-z]2)|(?<=/)[0-9]+(?=[A-Za-z]))")
_KEPT = {ord(str(digit)): chr(0x10 + digit) for digit in range(10)}  # as control characters
_ANY_DIGIT = bytes.maketrans(b"0123456789", b"9" * 10)


def plain_numbers(cells: Cells) -> Parsed | None:
    """The cells' values if all are blank or bare numbers with one decimal mark, and else None."""
    texts = cells.texts
    values = cells.cast() if cells.cast else None
    gaps = NO_ROWS if values is None else np.isnan(values).nonzero()[0]
    if values is not None and all(texts[row] in _AS_NAN for row in gaps):
        lines = _lines(compress(texts, (values == values).tolist()) if len(gaps) else texts)
    elif texts and _NOT_PLAIN.match(texts[0] or "") and texts[0] not in _AS_NAN:  # this spares a pass over most text
        return None
    else:
        lines = _lines(map(_AS_NAN.get, texts, texts))
        if "_" in lines or not lines.isascii() or ("," in lines and "." in lines) or lines.count("\n") > len(texts) + 1:
            return None
        try:
            values = np.fromiter(map(float, lines[1:].replace(",", ".").split("\n")), float, len(texts))
        except ValueError:
            return None
    mark = "," if "," in lines else "."
    place = lines.find(mark)
    if place < 0:
        return Parsed(values, NO_ROWS, mark)
    votes = {mark: lines.count(mark)} if _NOT_THOUSANDS.search(lines) else None
    doubtful = lines[lines.rfind("\n", 0, place) : lines.find("\n", place)].strip()
    return Parsed(values, NO_ROWS, mark, votes, (doubtful,))


def are_codes(texts: Iterable[str | None]) -> bool:
    """Whether digits would be lost as numbers: a leading zero, as in 01234, or more than a float holds."""
    lines = _lines(filter(None, texts))
    return bool(_CODE.search(lines)) and not _MARK_AMONG_DIGITS.search(lines)


def numbers_in(cell: str, with_units: bool = False) -> set[float]:
    """The numbers that one cell may be, under either decimal mark."""
    form = form_of(cell)
    if not form or form is BLANK or ((form.marks.has_letters or form.marks.unit) and not with_units):
        return set()
    values = (float(form.values([cell], mark)[0]) for mark in form.decimal_marks)
    return {value for value in values if abs(value) < EXACT_INTEGERS}


@dataclass(frozen=True, eq=False)
class FormGroup:
    """The distinct cells that have one form, with their places among all distinct cells, and their values."""

    form: NumberForm
    places: np.ndarray
    n_rows: int
    example: str
    values: np.ndarray

    @property
    def marks(self) -> Marks:
        return self.form.marks

    @property
    def has_fractions(self) -> bool:
        """Whether any value is written with a fraction, which a code never is."""
        digits = self.values[np.isfinite(self.values)] / 10.0**self.marks.exponent
        return bool(self.form.separators) and bool((digits % 1).any())


@dataclass(frozen=True, eq=False)
class Figures:
    """The cells of a column that are numbers in some form, each in its own unit. `Parsed` explains the spelling."""

    groups: list[FormGroup]
    codes: np.ndarray  # each row's place among the distinct cells
    is_filled: np.ndarray  # for each distinct cell
    spelling: str
    votes: dict[str, int]
    has_both_marks: bool

    @classmethod
    def of(cls, texts: Sequence[str | None], spelling: str = "", unit: str | None = None) -> "Figures":
        """Reads cells under this decimal mark, or the likelier one. `unit` is the column's, if that is known."""
        do_repeat = 2 * len(set(texts[:_PROBED_CELLS])) < len(texts[:_PROBED_CELLS])
        codes, distinct = factorized(texts) if do_repeat else (np.arange(len(texts)), texts)
        counts = np.bincount(codes)
        cells = np.array([text or "" for text in distinct], object)
        alike = _by_shape(cells.tolist())
        examples = [cells[places[0]] for places in alike]
        letter = _special_letter(examples, unit)
        is_filled = np.ones(len(cells), bool)
        formed = []
        for places, example in zip(alike, examples, strict=True):
            form = form_of(example, letter)
            if form is BLANK:
                is_filled[places] = False
            elif form:
                formed.append((form, places, int(counts[places].sum())))
        votes = {mark: sum(count for form, _, count in formed if form.decimal_marks == (mark,)) for mark in ".,"}
        fewest = max(_FEWEST_OF_SECOND_MARK, _SHARE_OF_SECOND_MARK * sum(votes.values()))
        is_second_common = min(votes.values()) >= fewest
        has_both_marks = is_second_common and all(len(form.separators) < 2 for form, _, _ in formed)
        spelling = spelling or leader(votes) or "."
        groups = []
        for form, places, count in formed:
            mark = (form.separators or spelling) if has_both_marks else spelling
            if mark in form.decimal_marks:
                own = cells[places].tolist()
                groups.append(FormGroup(form, places, count, own[0], form.values(own, mark)))
        if not set(_distinct(groups)) <= {0, 1}:
            groups = [group for group in groups if group.form is not TRUTH]
        return cls(groups, codes, is_filled, spelling, votes, has_both_marks)

    @property
    def share(self) -> float:
        """How many of the filled cells are numbers, in whatever unit."""
        return _n_rows(self.groups) / max(1, int(self.is_filled[self.codes].sum()))

    @property
    def commonest_unit(self) -> str:
        rows = Counter[str]()
        for group in self.groups:
            rows[group.marks.unit] += group.n_rows
        del rows[""]
        return max(rows, key=rows.__getitem__, default="")

    def first_row(self, group: FormGroup) -> int:
        return int((self.codes == group.places[0]).argmax())

    def believable(self) -> "Figures":
        """Drops the groups that are more likely codes, such as 3B, or bands, such as 18-24."""
        groups = self.groups
        if not _are_units(groups):
            groups = [group for group in groups if not group.marks.is_doubtful]
        if not _are_estimates(groups):
            groups = [group for group in groups if not group.marks.is_rough]
        return replace(self, groups=groups)

    def check_percentages(self) -> None:
        """Refuses bare numbers among percentages if they are too large to be fractions, and so have lost their sign."""
        percents = [group for group in self.groups if group.marks.exponent < 0 and group.values.any()]
        bare = [group for group in self.groups if group.marks == Marks() and group.values.any()]
        if percents and bare and _size(bare) > _NEARER_TO_PERCENT * _size(percents):
            cause = "shows that only some cells have %. Write it in all or in none; --number takes each as it stands"
            raise CellError(self.first_row(min(percents, bare, key=_n_rows)[0]), cause)

    def parsed(self, unit: str) -> Parsed:
        """The values in this unit. A cell whose unit does not convert to it has none."""
        values = np.full(len(self.is_filled), np.nan)
        remarked: dict[str, FormGroup] = {}
        doubtful = []
        for group in self.groups:
            factor = conversion(group.marks.unit, unit)
            if factor is None:
                continue
            values[group.places] = group.values * factor
            if unit and group.marks.unit not in ("", unit):
                remarked.setdefault(f"Other units are converted to {quoted(unit)}", group)
            if group.marks.is_rough:
                remarked.setdefault("Bounds, ranges and numbers with a note are taken as plain numbers", group)
            if self.has_both_marks and self.spelling not in group.form.decimal_marks:
                remarked.setdefault("Both the point and the comma are taken as decimal marks", group)
            if group.form.separators and group.form.decimal_marks == DECIMAL_MARKS and not self.has_both_marks:
                doubtful.append(group.example.strip())
        remarks = {remark: self.first_row(group) for remark, group in remarked.items()}
        strays = np.flatnonzero((np.isnan(values) & self.is_filled)[self.codes])
        is_marked = any(group.marks.has_letters or group.form is TRUTH for group in self.groups)
        return Parsed(values[self.codes], strays, self.spelling, self.votes, doubtful[:1], remarks, is_marked)


def _lines(texts: Iterable[Any]) -> str:
    return "\n" + "\n".join(texts) + "\n"


def _by_shape(cells: list[str]) -> list[np.ndarray]:
    """Gathers the places of the cells that differ only in their digits."""
    lines = "\0".join(cells)
    if lines.count("\0") >= len(cells) or any(character in lines for character in _KEPT.values()):
        lines = "\0".join(cell if cell.isprintable() else ascii(cell) for cell in cells)
    marked = _IN_UNIT.sub(lambda digits: digits[0].translate(_KEPT), _LEADING_ZERO.sub(_KEPT[ord("0")], lines))
    codes, _ = factorized(marked.encode(errors="surrogatepass").translate(_ANY_DIGIT).split(b"\0"))
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1]) if cells else []


def _special_letter(examples: list[str], unit: str | None) -> str:
    """The letter that has an unusual meaning in this column, or "".

    K means kelvins if every number has it, and m means a million if some number has a k. Otherwise they mean a thousand
    and metres.
    """
    endings = [example.split()[-1] for example in examples if any(map(str.isdigit, example))]
    if unit == "K" or (unit is None and set(endings) == {"K"}):
        return "K"
    return "m" if not unit and any(ending.endswith("k") for ending in endings) else ""


def _n_rows(groups: Iterable[FormGroup]) -> int:
    return sum(group.n_rows for group in groups)


def _distinct(groups: Iterable[FormGroup]) -> np.ndarray:
    return np.unique(np.concatenate([NO_ROWS, *(group.values for group in groups)]))


def _size(groups: Iterable[FormGroup]) -> float:
    return float(np.median(np.abs(_distinct(groups))))


def _are_measured(groups: Sequence[FormGroup]) -> bool:
    return any(group.has_fractions for group in groups) or len(_distinct(groups)) > _FEW_CODES


def _are_units(groups: Sequence[FormGroup]) -> bool:
    """Whether the doubtful marks are part of the numbers. Codes have few values, or several letters."""
    doubtful = [group for group in groups if group.marks.is_doubtful]
    kinds = {(group.marks.unit, group.marks.exponent) for group in doubtful}
    units = {unit for unit, _ in kinds if unit}
    if not doubtful or doubtful[0].form is TRUTH:
        return True
    if doubtful[0].form.is_duration:  # within a day, it is a time
        return bool(_distinct(groups).max() > SECONDS_A_DAY)
    if any(group.marks.has_letters and not group.marks.is_doubtful and not group.marks.is_rough for group in groups):
        return True
    if not units:  # a multiplier, or a minus at the end
        return any(group.has_fractions for group in groups) or (len(kinds) == 1 and _are_measured(groups))
    is_word = len(min(units)) > 1 and " " in doubtful[0].example.strip()
    return len(kinds) == 1 and 2 * _n_rows(doubtful) > _n_rows(groups) and (is_word or _are_measured(doubtful))


def _are_estimates(groups: Sequence[FormGroup]) -> bool:
    """Whether the bounds and ranges stand for numbers, as they do among enough exact ones, and are not bands."""
    exact = [group for group in groups if not group.marks.is_rough]
    rough = [group for group in groups if group.marks.is_rough]
    if ranges := [group for group in rough if group.form.is_range]:
        return _are_measured(exact) and _n_rows(exact) > _n_rows(ranges)
    return not rough or _are_measured(groups) or len(_distinct(exact)) > len(_distinct(rough)) + 1
