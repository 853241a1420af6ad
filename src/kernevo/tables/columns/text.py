"""Columns of text, held as their distinct values and a code for each row."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernevo.strings.typography import tidy

#: In a column of numbers or dates these mean "no value". Among other text they are text.
BLANKS = frozenset(
    {
        *("", "?", "-", "--", "---", ".", "..", "–", "—", "na", "n/a", "n.a.", "nan", "nat", "null", "(null)", "none"),
        *("nil", "missing", "<na>", "<null>", "undefined", r"\n", "#n/a", "#na", "#nv", "#div/0!", "#value!"),
        *("#null!", "#num!", "#ref!", "#name?"),
    }
)
# Three zeros may be thousands.
_WHOLE = re.compile(r"(-?[0-9]+)[.,]0(?:0|000+)?")
# With the exponent's sign and two digits, as programs write it: 1E5 may be a code.
_SCIENTIFIC = re.compile(r"-?[0-9](?:\.[0-9]+)?[eE]\+(?:0[0-9]|1[0-4])")
_LETTERED_CODE = re.compile(r"[A-Za-z]{1,3}[0-9]+(?:\.[0-9A-Za-z]+)*")
_PADDED_FRACTION = re.compile(r"([0-9]+\.[0-9]*[1-9])0+")


def is_blank(cell: str) -> bool:
    return cell.strip().lower() in BLANKS


def spelling_key(text: str) -> str:
    """A key that two spellings share if they are surely one value, such as 3 and 3.0, or TRUE and True."""
    text = tidy(text)
    if text[-1:].isdigit():
        if whole := _WHOLE.fullmatch(text):
            return whole[1]
        if _SCIENTIFIC.fullmatch(text):
            return repr(float(text)).removesuffix(".0")
    elif text.lower() in ("true", "false"):
        return text.lower()
    return text


def level_keys(values: Sequence[str]) -> list[str]:
    """The `spelling_key` of each of a column's values. Among codes such as V58.6, though, 250 and 250.0 differ."""
    keys = [spelling_key(value) for value in values]
    if len(set(keys)) == len(keys) or not _do_zeros_count(values):
        return keys
    return [tidy(value) if key[-1:].isdigit() else key for value, key in zip(values, keys, strict=True)]


def _do_zeros_count(values: Sequence[str]) -> bool:
    """Whether there are codes with letters, or a pair such as 250.1 and 250.10."""
    unpadded = {match[1] for match in map(_PADDED_FRACTION.fullmatch, values) if match}
    return any(map(_LETTERED_CODE.fullmatch, values)) or not unpadded.isdisjoint(values)


def trimmed(cell: str | None) -> str:
    """A cell as it is shown and stored. An empty one is ""."""
    if cell is None or cell.isascii():
        return (cell or "").strip()
    return unicodedata.normalize("NFC", cell.strip()) if tidy(cell) else ""


def factorized(cells: Sequence[Any]) -> tuple[np.ndarray, list[Any]]:
    """Each cell's place among the distinct cells, and the distinct cells in order of first appearance."""
    places = {cell: k for k, cell in enumerate(dict.fromkeys(cells))}
    return np.fromiter(map(places.__getitem__, cells), np.int32, len(cells)), list(places)


@dataclass(frozen=True, eq=False)
class Text:
    """`codes` index `values`, which are sorted and distinct. The first is always "", for an empty cell."""

    codes: np.ndarray
    values: list[str]

    @classmethod
    def of(cls, cells: Sequence[str | None]) -> "Text":
        codes, distinct = factorized(cells)
        return cls._sorted(codes, list(map(trimmed, distinct)))

    @classmethod
    def _sorted(cls, codes: np.ndarray, values: Sequence[str]) -> "Text":
        distinct = sorted({"", *values})
        places = {value: k for k, value in enumerate(distinct)}
        return cls(np.array([places[value] for value in values], np.int32)[codes], distinct)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray | slice) -> "Text":
        return Text(self.codes[rows], self.values)

    def lengths(self) -> np.ndarray:
        """Each row's number of characters."""
        return np.asarray(np.array([len(value) for value in self.values])[self.codes])

    def filled_sample(self, most: int, most_characters: int, fewest: int = 0) -> np.ndarray:
        """Draws filled rows in a fixed random order, up to both limits. The `fewest` may be of any length."""
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.codes))[:most]
        n_affordable = int(np.searchsorted(np.cumsum(self.lengths()[rows]), most_characters, "right"))
        return rows[: max(fewest, n_affordable)]

    def counts(self) -> np.ndarray:
        """The number of rows with each value."""
        return np.bincount(self.codes, minlength=len(self.values))

    def objects(self) -> np.ndarray:
        """Each row's text, with None for an empty cell."""
        return np.array([None, *self.values[1:]], dtype=object)[self.codes]

    def replaced(self, changes: dict[str, str]) -> "Text":
        if not changes:
            return self
        return self._sorted(self.codes, [changes.get(value, value) for value in self.values])

    def merged(self) -> "Text":
        """Replaces the spellings of each value with the commonest of them."""
        return self.replaced(rarer_variants(self.values, level_keys(self.values), self.counts()))

    def case_variants(self) -> dict[str, str]:
        """Maps each word to a commoner one that differs only by lower, upper or title case.

        Codes such as AA and Aa, or hid and hId, differ.
        """
        keys = [value.casefold() if _is_typed_word(value) else f"\0{value}" for value in self.values]
        return rarer_variants(self.values, keys, self.counts())


def _is_typed_word(value: str) -> bool:
    is_code = len(value) <= 2 and len(set(value.casefold())) == 1
    return not is_code and value in (value.lower(), value.upper(), value.title(), value.capitalize())


def rarer_variants(values: Sequence[str], keys: Sequence[str], counts: np.ndarray) -> dict[str, str]:
    """Maps each value to the commonest value that has the same key, if that is another one."""
    if len(set(keys)) == len(keys):
        return {}
    usual: dict[str, str] = {}
    variants = {}
    for k in np.argsort(-counts, kind="stable").tolist():
        commonest = usual.setdefault(keys[k], values[k])
        if commonest != values[k]:
            variants[values[k]] = commonest
    return variants
