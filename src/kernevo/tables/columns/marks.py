"""How one cell writes a number: where its digits are, and what the signs, units and other marks around them say."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from kernevo.data.times import SECONDS_A_DAY
from kernevo.strings.typography import tidy
from kernevo.tables.columns.text import is_blank
from kernevo.tables.columns.units import CURRENCY_SIGNS, MONEY, known_unit

DECIMAL_MARKS = (".", ",")
_LONGEST_CELL = 400
_MULTIPLIERS = {"k": 3, "K": 3, "thousand": 3, "M": 6, "mn": 6, "million": 6, "B": 9, "bn": 9, "billion": 9}

_GROUPED = r"[1-9][0-9]{0,2}(?:<T>[0-9]{3})+|[1-9][0-9]?(?:<T>[0-9]{2})+<T>[0-9]{3}"  # the second is Indian
_NUMBER = rf"(?:(?:[0-9]+|{_GROUPED})(?:<D>[0-9]*)?|<D>[0-9]+)(?:[eE][+-]?[0-9]+)?"
_NUMBER_WITH = {
    ".": re.compile(_NUMBER.replace("<T>", "[,' ]").replace("<D>", r"\.")),
    ",": re.compile(_NUMBER.replace("<T>", "[.' ]").replace("<D>", ",")),
}
_DIGITS = r"(?:(?<![A-Za-z])[.,])?\d(?:[\d.,．，'’ \u00a0\u2009\u202f]*\d)?[.,]?(?:[eE][+-]?\d+)?"
_CELL = re.compile(rf"(\D{{0,16}}?)({_DIGITS})(.{{0,60}})", re.DOTALL)
_RANGE_END = re.compile(rf"\s?(?:[-–]|to)\s?[{CURRENCY_SIGNS}]?(?!0\d)({_DIGITS})")
_TOLERANCE = re.compile(rf"\s?(?:±|\+/-)\s?{_DIGITS}")
_RAISED_NOTE = re.compile(r"(?:^|(?<=%))[⁰¹²³⁴-⁹ᵃᵇᶜᵈᵉ]+\)?$")
_NO_CENTS = re.compile(r"^[-–—]{1,2}")  # as in the price 34,-
_DURATION = re.compile(r"\s*(?:(-?\d{1,9}) days?,? \+?)?(\d{1,9}):([0-5]\d):([0-5]\d(?:\.\d+)?)\s*")
_INFINITY = re.compile(r"[+-]?inf(?:inity)?", re.IGNORECASE | re.ASCII)
_TRUTHS = dict.fromkeys(("true", "wahr", "vrai"), 1.0) | dict.fromkeys(("false", "falsch", "faux"), 0.0)
_ACCOUNTANTS_ZERO = re.compile(rf"([{CURRENCY_SIGNS}]) ?-|- ?([{CURRENCY_SIGNS}])")
_FORMATTED_GAP = re.compile(r"(\W*|[A-Z]{3} )(?:nan|NaN|null|None|NA|N/A)(\W.*)?")  # as in "nan kg"

_BEFORE = re.compile(
    r"(?P<bound>[<>]=?|[≤≥~≈]|[cC]a\.|ca(?= )|(?i:approx\.?|about|over|under|up to|less than|more than))? ?"
    r"(?P<sign>[+-]?) ?(?P<currency>[^-+ ]*) ?(?P<late_sign>[+-]?)"
)
_AFTER = re.compile(
    r"(?P<bound>\+?)(?P<unit>[^-+*†‡(\[]*?) ?(?P<note>[*†‡]+|\+|\[\w{1,3}\]|\([a-z.]{1,9}\))?(?P<minus>-?)"
)
_WORD = re.compile(r"[^\W\d_]+[23]?\.?|[^\d/]*[23]?(?:/[0-9]*[^\W\d_]+[23]?)+")  # or a rate, such as µg/m3
_NO_UNIT = re.compile(r"(?i:st|nd|rd|th|[ap]\.?m\.?|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?)")


@dataclass(frozen=True)
class Marks:
    """The number is its digits times `sign` times 10 ** `exponent`, in `unit`."""

    sign: int = 1
    exponent: int = 0
    unit: str = ""
    is_doubtful: bool = False  # it may be part of a code, as in 3B, or of a grade, as in 2-
    is_rough: bool = False  # it is a bound or a range, or has a footnote mark

    @property
    def has_letters(self) -> bool:
        """Whether there is more than a sign, a currency sign or a percent sign."""
        return self.is_rough or self.exponent > 0 or self.unit not in ("", *CURRENCY_SIGNS)


@dataclass(frozen=True)
class NumberForm:
    """How a cell writes its number, and so how all cells do that differ from it only in their digits.

    The number is a weighted sum of `parts` of the cell: one for most, two for a range, and several for a duration.
    `decimal_marks` are those under which it is a number, and `separators` the points and commas among its digits.
    """

    parts: tuple[tuple[slice, float], ...]
    marks: Marks = Marks()
    decimal_marks: tuple[str, ...] = DECIMAL_MARKS
    separators: str = ""

    @property
    def is_range(self) -> bool:
        return len(self.parts) == 2

    @property
    def is_duration(self) -> bool:
        return len(self.parts) > 2

    def values(self, cells: Sequence[str], decimal_mark: str) -> np.ndarray:
        if self is TRUTH:
            return np.full(len(cells), _TRUTHS[cells[0].strip().lower()])
        terms = [
            weight * _floats([cell[part] for cell in cells], decimal_mark, self.marks.exponent)
            for part, weight in self.parts
        ]
        if self.is_range:
            terms[0][terms[0] >= terms[1]] = np.nan  # a score such as 3-1 is no range
        return np.asarray(self.marks.sign * sum(terms, np.zeros(len(cells))))


#: The form of a cell that says "no value", and that of the words true and false.
BLANK = NumberForm(())
TRUTH = NumberForm((), Marks(is_doubtful=True))


def form_of(cell: str, special_letter: str = "") -> NumberForm | None:
    """The cell's form, or None if it is no number. A `special_letter` K is kelvins, and m is a million."""
    if len(cell) > _LONGEST_CELL:
        return None
    if ":" in cell:
        return _duration_form(cell)
    match = _CELL.fullmatch(cell)
    if not match:
        return _form_without_digits(cell)
    before, _, after = match.groups()
    spans = [match.span(2)]
    if match[2][-1] in DECIMAL_MARKS:
        after = _NO_CENTS.sub("", after)
    if end := _RANGE_END.match(cell, match.end(2)):
        spans.append(end.span(1))
        after = cell[end.end() :] + "*"
    elif tolerance := _TOLERANCE.match(after):
        after = after[tolerance.end() :] + "*"
    marks = _marks_of(before, after, special_letter)
    digits = [tidy(cell[start:stop]) for start, stop in spans]
    decimal_marks = tuple(mark for mark in DECIMAL_MARKS if all(map(_NUMBER_WITH[mark].fullmatch, digits)))
    if not marks or not decimal_marks or (marks.exponent and "e" in "".join(digits).lower()):
        return None
    parts = tuple((slice(*span), 1 / len(spans)) for span in spans)
    return NumberForm(parts, marks, decimal_marks, "".join(mark for mark in DECIMAL_MARKS if mark in "".join(digits)))


def _floats(digits: list[str], decimal_mark: str, exponent: int) -> np.ndarray:
    """Parses texts that differ only in their digits. The exponent is written out, so that 12.3% is exactly 0.123."""
    lines = "\0".join(digits) + "\0"
    separators = {sign for sign in digits[0] if not sign.isalnum() and sign not in "+-"}
    for separator in sorted(separators, key=lambda sign: tidy(sign) == decimal_mark):
        lines = lines.replace(separator, "." if tidy(separator) == decimal_mark else "")
    if exponent:
        lines = lines.replace("\0", f"e{exponent}\0")
    return np.fromiter(map(float, lines.split("\0")), float, len(digits))


def _duration_form(cell: str) -> NumberForm | None:
    """The form of a duration as pandas and spreadsheets write it: 1 days 06:00:00, or 30:00:00."""
    match = _DURATION.fullmatch(cell)
    if not match:
        return None
    units = enumerate((SECONDS_A_DAY, 3600, 60, 1), start=1)
    parts = tuple((slice(*match.span(group)), seconds) for group, seconds in units if match[group])
    return NumberForm(parts, Marks(is_doubtful=not match[1]), (".",) if "." in cell else DECIMAL_MARKS)


def _form_without_digits(cell: str) -> NumberForm | None:
    word = tidy(cell)
    if is_blank(word):
        return BLANK
    if cell.strip().lower() in _TRUTHS:
        return TRUTH
    if _INFINITY.fullmatch(cell.strip()):
        return NumberForm(((slice(None), 1),))
    if zero := _ACCOUNTANTS_ZERO.fullmatch(word):
        return NumberForm((), Marks(unit=zero[1] or zero[2]))
    gap = _FORMATTED_GAP.fullmatch(word)
    marks = gap and _marks_of(gap[1], gap[2] or "", "")
    return BLANK if marks and not marks.is_doubtful and (marks.unit or marks.exponent) else None


@lru_cache(maxsize=4096)
def _marks_of(before: str, after: str, special_letter: str) -> Marks | None:
    """What the text around some digits says, or None if it makes them something other than a number."""
    before = tidy(before + "0")[:-1].removeprefix("'")
    after = tidy("0" + _RAISED_NOTE.sub("*", after))[1:]
    if before.startswith('="') and after.endswith('"'):  # like the apostrophe, it keeps a spreadsheet's cell as text
        before, after = before[2:], after[:-1]
    if "(" in before and ")" in after:  # as accountants write a minus
        before = "-" + before.replace("(", "", 1).strip()
        after = after.replace(")", "", 1).rstrip()
    head = _BEFORE.fullmatch(before)
    tail = _AFTER.fullmatch(after)
    if not head or not tail:
        return None
    signs = head["sign"] + head["late_sign"] + tail["minus"]
    currency = known_unit(head["currency"]) if head["currency"] else ""
    is_joined = head["currency"].isalpha() and not before.endswith(" ")  # CAD12 may be a code, and rs12 is one
    if len(signs) > 1 or currency not in ("", *MONEY) or (is_joined and not head["currency"].isupper()):
        return None
    suffix = _suffix(tail["unit"], bool(currency), special_letter)
    if suffix is None:
        return None
    return replace(
        suffix,
        sign=-1 if signs == "-" else 1,
        unit=suffix.unit if suffix.unit == currency else f"{currency}{suffix.unit}",
        is_doubtful=suffix.is_doubtful or is_joined or bool(tail["minus"]),
        is_rough=bool(head["bound"] or tail["bound"] or tail["note"]),
    )


def _suffix(spaced: str, is_money: bool, special_letter: str) -> Marks | None:
    """What follows the digits: a percent sign, a multiplier, a unit, or a multiplier and a unit."""
    text = spaced.strip()
    if text in ("", "%"):
        return Marks(exponent=-2 if text else 0)
    if text == "K" == special_letter:
        return Marks(unit="K")
    if text == "m" and (is_money or special_letter == "m"):
        text = "million"
    multiplier, rest = re.split(r" |(?=[$€£])|$", text, maxsplit=1)
    if multiplier in _MULTIPLIERS and (not rest or known_unit(rest)):
        is_doubtful = text.isupper() and len(text) == 1 and not is_money
        return Marks(exponent=_MULTIPLIERS[multiplier], unit=known_unit(rest) or "", is_doubtful=is_doubtful)
    unit = known_unit(text)
    if unit is None and (_NO_UNIT.fullmatch(text) or not _WORD.fullmatch(text)):
        return None
    is_letter = len(text) == 1 and text.isalpha() and not (text.islower() and spaced != text)
    word = text.casefold().rstrip(".")
    return Marks(unit=unit or word.removesuffix("s") or word, is_doubtful=is_letter or not (unit or "/" in text))
