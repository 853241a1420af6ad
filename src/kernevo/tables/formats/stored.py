"""A sheet's cells with the types that the workbook stores for them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from kernevo.data.times import SECONDS_A_DAY
from kernevo.tables.spelled import BLANKS

_YEAR = 366 * SECONDS_A_DAY
_LONGEST_DURATION = 10 * _YEAR  # a longer one is a date, ten years after the workbook's day zero
_AMBIGUOUS = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"


@dataclass(frozen=True, eq=False)
class StoredCells:
    """Cells in any order, each as `text`, and as what is stored where that is no text. Elsewhere arrays hold NaN."""

    text: pl.Series
    numbers: np.ndarray
    truths: np.ndarray
    seconds: np.ndarray  # of dates near the workbook's day zero, which is how times and durations are stored
    is_word: np.ndarray  # stored as text, or as a later date; and no spelling of a missing value

    def __getitem__(self, places: np.ndarray) -> "StoredCells":
        parts = (self.numbers, self.truths, self.seconds, self.is_word)
        return StoredCells(self.text.gather(places), *(part[places] for part in parts))

    def column(self, has_commas: bool) -> pl.Series:
        """The cells as one column: of their stored type if they agree, else as text that cannot be misread.

        `has_commas` says whether any text in the sheet may have a decimal comma.
        """
        is_number = ~np.isnan(self.numbers)
        is_truth = ~np.isnan(self.truths)
        is_time = ~np.isnan(self.seconds)
        has_words = self.is_word.any()
        if is_time.any() and not is_number.any() and not is_truth.any():
            return self._times(is_time)
        if is_truth.any() and not (has_words or is_number.any()):
            return pl.Series(self.truths, nan_to_null=True).cast(pl.Boolean)
        if not is_number.any():
            return self.text
        is_fraction = is_number & (self.numbers % 1 != 0)
        if (is_number | (self.text == "").to_numpy()).all():
            return pl.Series(self.numbers, nan_to_null=True)
        # Beside whole numbers, "none" may be a level, and as text they lose nothing.
        if is_fraction.any() and not (has_words or is_truth.any() or is_time.any()):
            return pl.Series(self.numbers, nan_to_null=True)
        return self._mixed(is_fraction, has_commas)

    def _times(self, is_time: np.ndarray) -> pl.Series:
        seconds = self.seconds[is_time]
        are_whole_days = not (seconds % SECONDS_A_DAY).any()
        longest = _YEAR if are_whole_days else _LONGEST_DURATION
        if seconds.max() > longest:
            return self.text
        microseconds = pl.Series(self.seconds * 1e6, nan_to_null=True).round().cast(pl.Int64)
        is_clock = seconds.min() >= 0 and seconds.max() < SECONDS_A_DAY
        if not self.is_word.any():
            if is_clock:
                nanoseconds = microseconds * 1000
                return nanoseconds.cast(pl.Time)
            return microseconds.cast(pl.Duration("us"))
        if is_clock:
            return _clock_text(self.seconds).fill_null(self.text)
        if self.text.filter(self.is_word).str.contains(r"^\d{4}-\d\d-\d\d").any():  # early dates among later ones
            return self.text
        return _in_full(microseconds / 1e6).fill_null(self.text)

    def _mixed(self, is_fraction: np.ndarray, has_commas: bool) -> pl.Series:
        """Numbers and text as text. 1.234 is spelled 1234e-3, which is the same number under either decimal mark."""
        is_numeric = self.text.str.contains(r"^\W{0,3}[0-9]")
        if 2 * is_numeric.sum() < (self.text != "").sum():  # a column of levels
            return self.text
        at_risk = pl.Series(is_fraction) & ~self.text.str.contains("e", literal=True)
        if not has_commas:
            at_risk &= self.text.str.contains(_AMBIGUOUS)
        decimals = self.text.str.extract(r"\.([0-9]+)$").str.len_bytes().cast(pl.String)
        digits = self.text.str.replace(".", "", literal=True).str.replace(r"^(-?)0+", "${1}")
        return (digits + "e-" + decimals).zip_with(at_risk, self.text)


def _clock_text(seconds: np.ndarray) -> pl.Series:
    in_a_day = np.where((seconds >= 0) & (seconds < SECONDS_A_DAY), seconds, np.nan)
    nanoseconds = pl.Series(np.round(in_a_day * 1e3) * 1e6, nan_to_null=True).cast(pl.Int64)
    return nanoseconds.cast(pl.Time).dt.to_string("%H:%M:%S%.f")


def _in_full(numbers: pl.Series) -> pl.Series:
    return numbers.cast(pl.String).str.strip_suffix(".0")


def stored_cells(text: pl.Series, floats: pl.Series, flags: pl.Series, spans: pl.Series | None) -> StoredCells:
    """Joins fastexcel's readings of the same cells: as strings, floats, booleans and durations.

    As a string a number keeps only nine decimals. Text that spells a number has a float too, but only a stored
    number or truth value has a boolean.
    """
    is_truth = flags.is_not_null() & text.is_in(["true", "false"])
    is_number = flags.is_not_null() & ~is_truth
    seconds = np.full(len(text), np.nan)
    if spans is not None:
        milliseconds = spans.cast(pl.Int64).to_numpy()
        stored = milliseconds / 1000
        seconds = np.where(stored <= _LONGEST_DURATION, stored, np.nan)
        # An OpenDocument time has no string.
        text = text.fill_null(_clock_text(seconds))
    text = text.fill_null("")
    is_word = flags.is_null() & ~text.str.strip_chars().str.to_lowercase().is_in(BLANKS)
    return StoredCells(
        text=_in_full(floats).zip_with(is_number, text),
        numbers=np.where(is_number.to_numpy(), floats.to_numpy(), np.nan),
        truths=np.where(is_truth.to_numpy(), floats.to_numpy(), np.nan),
        seconds=seconds,
        is_word=is_word.to_numpy() & np.isnan(seconds),
    )
