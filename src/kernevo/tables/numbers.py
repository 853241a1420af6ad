"""Numbers as people spell them: decimal commas, thousands marks, currency signs, percentages and blanks."""

import polars as pl

#: In a column of numbers or dates these mean "no value". Among other text they are text.
BLANKS = (
    *("", "?", "-", "--", ".", "–", "—", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "missing", "<na>"),
    *("#n/a", "#na", "#nv", "#div/0!", "#value!", "#null!", "#num!", "#ref!", r"\n"),
)

_GROUPED = r"[1-9][0-9]{0,2}(?:<T>[0-9]{3})+|[1-9][0-9]?(?:<T>[0-9]{2})+<T>[0-9]{3}"
_NUMBER = rf"^[+-]?(?:(?:[0-9]+|{_GROUPED})(?:<D>[0-9]*)?|<D>[0-9]+)(?:[eE][+-]?[0-9]+)?$|^(?i:[+-]?inf(?:inity)?)$"
_PATTERNS = {
    ".": _NUMBER.replace("<T>", "[,' ]").replace("<D>", r"\."),
    ",": _NUMBER.replace("<T>", "[.' ]").replace("<D>", ","),
}


def without_blanks(cells: pl.Series) -> pl.Series:
    return cells.set(cells.str.to_lowercase().is_in(BLANKS).fill_null(False), None)


def are_codes(cells: pl.Series) -> bool:
    """Whether digits would be lost as numbers: a leading zero, as in 01234, or more than a float holds."""
    distinct = cells.drop_nulls().unique()
    return bool(distinct.str.contains(r"^(?:0[0-9]+|[0-9]{17,})$").any()) and not distinct.str.contains("[.,]").any()


class SpelledNumbers:
    """A text column, read with each decimal mark. A cell that is no number is null."""

    def __init__(self, cells: pl.Series) -> None:
        self.cells = cells
        plain = cells.cast(pl.Float64, strict=False).fill_nan(None)
        if plain.null_count() > cells.null_count():
            self.cells = without_blanks(cells)
        is_plain = plain.null_count() == self.cells.null_count()
        if is_plain and not (self.cells.str.contains(r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$").any()):
            whole = plain.set(self.cells.str.contains(".", literal=True).fill_null(False), None)
            self.readings = {".": plain, ",": whole}
        else:
            self.readings = {mark: _read(self.cells, mark) for mark in _PATTERNS}

    @property
    def evidence(self) -> str | None:
        """The mark that reads more of the cells, if one does."""
        point, comma = (self.readings[mark].null_count() for mark in ".,")
        return None if point == comma else "." if point < comma else ","

    @property
    def share(self) -> float:
        """How many of the filled cells are numbers."""
        return self.readings[self.evidence or "."].count() / max(1, self.cells.count())

    @property
    def doubtful(self) -> str | None:
        """A cell such as 1,234 that the two marks read differently."""
        differs = (self.readings["."] != self.readings[","]).fill_null(False)
        return self.cells.filter(differs)[0] if differs.any() else None

    def values(self, mark: str) -> pl.Series:
        return self.readings[mark]


def _read(cells: pl.Series, mark: str) -> pl.Series:
    cell = pl.first().str.normalize("NFKC").str.replace_many(["−", "’"], ["-", "'"])
    cell = cell.str.replace(r"^\((.*[0-9].*)\)$|^(.*[0-9])-$", "-${1}${2}").str.replace(r"\s*[$€£¥₹]\s*", "")
    frame = cells.to_frame().select(bare=cell.str.strip_suffix("%").str.strip_chars(), percent=cell.str.ends_with("%"))
    bare = pl.col("bare")
    digits = bare.str.replace_all("[,' ]" if mark == "." else "[.' ]", "").str.replace(",", ".", literal=True)
    # As an exponent, so that 12.3% is the same float as 0.123.
    digits = pl.when("percent").then(digits + "e-2").otherwise(digits)
    return frame.select(pl.when(bare.str.contains(_PATTERNS[mark])).then(digits.cast(pl.Float64, strict=False)))[:, 0]
