"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import polars as pl

from kernevo import limits
from kernevo.errors import InputError, listed, quoted, warn
from kernevo.tables.formats.grid import frames_of
from kernevo.tables.formats.source import Cells, Layout, Source
from kernevo.tables.numbers import are_codes

_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})([0-9]{1,7})"[^>/]{0,200}>')


def chunks(source: Source, layout: Layout) -> Iterator[Cells]:
    import fastexcel

    content = source.read()
    try:
        _check_extent(content, source)
        book = fastexcel.read_excel(content)
        text, numbers = _chosen_sheet(book, source, layout.sheet)
    except InputError:
        raise
    except (Exception, pl.exceptions.PanicException) as problem:
        cause = str(problem).splitlines()[0] if str(problem) else type(problem).__name__
        raise source.fault(f"the workbook is damaged, or has a password ({cause[:200]}).") from None
    # As text a number keeps only nine decimals, so numbers are taken from a second reading.
    exact = []
    for cells, floats in zip(text, numbers, strict=True):
        is_rounded = cells.str.contains(r"^-?[0-9]+(?:\.[0-9]+)?$") & (cells.cast(pl.Float64, strict=False) != floats)
        exact.append(floats.cast(pl.String).zip_with(is_rounded.fill_null(False), cells).fill_null(""))
    lines = enumerate(pl.DataFrame(exact).iter_rows(), start=1)
    frame = pl.concat(frames_of(lines, source, layout))
    yield Cells(pl.DataFrame([_as_numbers(cells) for cells in frame]))


def _chosen_sheet(book: Any, source: Source, wanted: str | int | None) -> tuple[pl.DataFrame, pl.DataFrame]:
    names = book.sheet_names

    def load(name: str, kind: str) -> pl.DataFrame:
        return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind).to_polars()

    if wanted is None:
        sheets = {name: book.load_sheet(name, header_row=None, dtypes="string") for name in names}
        tables = [name for name, sheet in sheets.items() if sheet.height > 1 and sheet.visible == "visible"]
        tables = [name for name in tables if sheets[name].width > 1] or tables or names[:1]
        largest = max(sheets[name].height for name in tables)
        name = next(name for name in tables if 5 * sheets[name].height >= largest)  # a cover sheet is passed over
        if len(tables) > 1:
            warn(f"{source.name} has the sheets {listed(tables)}; reading {quoted(name)}. --sheet picks another.")
    else:
        by_name = {str(k + 1): name for k, name in enumerate(names)} | {name.strip().casefold(): name for name in names}
        if (name := by_name.get(str(wanted).strip().casefold(), "")) == "":
            raise source.fault(f"there is no sheet {quoted(wanted)}. The sheets are {listed(names)}.")
    return load(name, "string"), load(name, "float")


def _as_numbers(cells: pl.Series) -> pl.Series:
    """A column of true numbers has no spelling to guess."""
    text = cells.set(cells == "", None)
    numbers = text.cast(pl.Float64, strict=False)
    is_numeric = numbers.null_count() == text.null_count() and not are_codes(text)
    return numbers if is_numeric and not text.str.contains(r"\.[0-9]{2}0$").any() else cells


def _check_extent(content: bytes, source: Source) -> None:
    """One stray cell far from the table would make the reader lay out every cell in between."""
    if not content.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        source.check_size(sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if name.startswith("xl/worksheets/") and name.endswith(".xml"):
                rows, letters = 0, set()
                with archive.open(name) as sheet:
                    while block := sheet.read(2**22):
                        places = _FILLED_CELL.findall(block)
                        letters |= {letter for letter, _ in places}
                        rows = max(rows, int(places[-1][1]) if places else 0)
                last = max(letters, key=lambda letter: (len(letter), letter), default=b"A")
                if rows * sum(26**k * (code - 64) for k, code in enumerate(reversed(last))) > limits.SHEET_CELLS:
                    raise source.fault(
                        f"a sheet reaches column {last.decode()} and row {rows:,}, past the limit of "
                        f"{limits.SHEET_CELLS:,} cells. Clear any stray cells, or save it as CSV."
                    )
