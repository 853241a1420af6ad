"""ARFF, dense and sparse."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

import polars as pl

from kernevo.errors import listed, quoted
from kernevo.tables.columns.frames import check_width
from kernevo.tables.files.source import Chunk, FileLayout, Source, chunk_bytes, chunk_rows, in_batches

_QUOTED = r"""'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*\""""
_OPENING_QUOTE = rf"(?<![^\s,{{])(?:{_QUOTED})"
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+(?=[\s{{]))(.+)", re.IGNORECASE)
_IS_QUOTED = re.compile(_QUOTED)
# Each of these three passes over quoted text, and captures what it looks for.
_COMMENT = re.compile(rf"{_OPENING_QUOTE}|(%)")
_SPACED_COMMENT = re.compile(rf"{_OPENING_QUOTE}|(?<!\S)(%)")
_END_OF_LEVELS = re.compile(rf"{_OPENING_QUOTE}|(\}})")
# A value may hold spaces where commas and tabs part enough values. Otherwise spaces part them too, as in Weka.
_VALUE = re.compile(rf"{_QUOTED}|[^\s,][^,\t]*")
_SPACED_VALUE = re.compile(rf"{_QUOTED}|[^\s,]+")
_ENTRY = re.compile(rf"([0-9]{{1,9}})\s+({_QUOTED}|[^\s,][^,]*)|([^\s,][^,]*)")
_WEIGHT = re.compile(r"[,\s]\{[0-9.]+\}$")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_CELL_BYTES = 8  # of a float; a sparse row takes as much as a full one once it is read

# Dates have the formats of Java's SimpleDateFormat.
_DATE_PART = re.compile(r"'((?:[^']|'')+)'|''|([A-Za-z])\2*|.", re.DOTALL)
_BY_LETTER = {"y": "%Y", "Y": "%Y", "M": "%m", "d": "%d", "D": "%j", "E": "%a", "a": "%p", "H": "%H", "h": "%I"}
_BY_LETTER |= {"m": "%M", "s": "%S", "S": "%f", "Z": "%z", "X": "%z"}
_BY_RUN = {"yy": "%y", "YY": "%y", "MMM": "%b", "MMMM": "%B", "EEEE": "%A"}

_Line = tuple[int, str]


@dataclass
class _Attribute:
    name: str
    kind: Literal["number", "nominal", "date", "text"]
    omitted: str | None = None  # what a sparse row means by leaving it out
    levels: list[str] = field(default_factory=list)  # the declared ones, and then any others that the rows have
    date_format: str = ""  # as declared
    has_bare_percent: bool = False  # a level such as 50% is declared without its quotes


def _content(source: Source) -> Iterator[_Line]:
    stripped = ((number, line.strip()) for number, line in enumerate(source.lines(), start=1))
    return ((number, line) for number, line in stripped if line and not line.startswith("%"))


def is_arff(source: Source) -> bool:
    _, first_line = next(_content(source), (0, ""))
    return first_line.lower().startswith(("@relation", "@attribute"))


def chunks(source: Source, layout: FileLayout) -> Iterator[Chunk]:
    lines = _content(source)
    attributes = _header(lines, source)
    comment = _SPACED_COMMENT if any(attribute.has_bare_percent for attribute in attributes) else _COMMENT
    n_cells = 0
    for batch in in_batches(lines, chunk_rows(len(attributes)), chunk_bytes(len(attributes))):
        n_cells += len(batch) * len(attributes)
        source.check_size(_CELL_BYTES * n_cells)
        numbers = [number for number, _ in batch]
        rows = [_row(_before(comment, line) if "%" in line else line, attributes, source, k) for k, line in batch]
        columns = zip(attributes, list(zip(*rows, strict=True)) or [()] * len(attributes), strict=True)
        yield Chunk(pl.DataFrame([_column(attribute, values, numbers, source) for attribute, values in columns]))


def _before(sought: re.Pattern[str], line: str) -> str:
    """The line up to what the pattern captures outside quotes."""
    return next((line[: match.start()].rstrip() for match in sought.finditer(line) if match[1]), line)


def _header(lines: Iterator[_Line], source: Source) -> list[_Attribute]:
    attributes: dict[str, _Attribute] = {}
    for number, line in lines:
        if line.lower().startswith("@data") and attributes:
            return list(attributes.values())
        if line.lower().startswith("@relation"):
            continue
        if not (match := _ATTRIBUTE.fullmatch(line)):
            raise source.fault(f"expected @attribute with a name and a type, but found {quoted(line)}.", number)
        name = _unquoted(match[1], source, number) or "?"
        if name in attributes:
            raise source.fault(f"the attribute {quoted(name)} is declared twice.", number)
        attributes[name] = _attribute(name, match[2].strip(), source, number)
        check_width(len(attributes))
    raise source.fault("there is no @data section.")


def _attribute(name: str, declaration: str, source: Source, number: int) -> _Attribute:
    if declaration.startswith("{"):
        listing = _before(_END_OF_LEVELS, declaration)
        if listing == declaration:
            raise source.fault(f"the levels of {quoted(name)} must end with '}}'.", number)
        values = _values(listing[1:], fewest=2)
        levels = list(dict.fromkeys(filter(None, (_unquoted(value, source, number) for value in values))))
        has_bare_percent = any("%" in value and value[0] not in "'\"" for value in values)
        return _Attribute(name, "nominal", next(iter(levels), None), levels, has_bare_percent=has_bare_percent)
    kind, *rest = _before(_COMMENT, declaration).split(maxsplit=1) or [""]
    if kind.lower() in ("numeric", "real", "integer"):
        return _Attribute(name, "number", omitted="0")
    if kind.lower() not in ("string", "date"):
        raise source.fault(f"the attribute type {quoted(kind.lower())} is not supported.", number)
    pattern = _unquoted(rest[0], source, number) if rest and kind.lower() == "date" else None
    if pattern and _strptime_format(pattern):
        return _Attribute(name, "date", date_format=pattern)
    if pattern:
        source.notify(f"the date format {quoted(pattern)} is not supported, so {quoted(name)} is read by its content.")
    return _Attribute(name, "text")  # by default dates are ISO 8601, which reads in one way only


def _values(line: str, fewest: int) -> list[str]:
    """Splits a line into its values. Empty ones are dropped as stray commas, since ARFF writes a gap as "?"."""
    is_plain = "'" not in line and '"' not in line and "\t" not in line
    values = list(filter(None, map(str.strip, line.split(",") if is_plain else _VALUE.findall(line))))
    return values if len(values) >= fewest else _SPACED_VALUE.findall(line)


def _unquoted(value: str, source: Source, number: int) -> str | None:
    if value[0] not in "'\"":
        return None if value == "?" else value
    if not _IS_QUOTED.fullmatch(value):
        raise source.fault(f"a quote is misplaced or not closed, at {quoted(value)}.", number)
    if "\\" not in value:
        return value[1:-1]
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), value[1:-1])


def _row(line: str, attributes: list[_Attribute], source: Source, number: int) -> list[str | None]:
    if line.endswith("}") and _WEIGHT.search(line):
        raise source.fault("instance weights are not supported. Put them in a column, and use --weight.", number)
    if not line.startswith("{"):
        values = _values(line, len(attributes))
        if len(values) != len(attributes):
            raise source.fault(f"it has {len(values)} values, where {len(attributes)} attributes are declared.", number)
        return [_unquoted(value, source, number) for value in values]
    if not line.endswith("}"):
        raise source.fault("a sparse row must end with '}'.", number)
    row = [attribute.omitted for attribute in attributes]
    for index, value, other in _ENTRY.findall(line[1:-1]):
        if other or int(index) >= len(row):
            found = quoted(other or f"{index} {value}")
            raise source.fault(f"expected an index below {len(row)} and a value, but found {found}.", number)
        row[int(index)] = _unquoted(value.strip(), source, number)
    return row


def _column(attribute: _Attribute, values: Sequence[str | None], numbers: list[int], source: Source) -> pl.Series:
    text = pl.Series(attribute.name, values, pl.String)
    if attribute.kind == "text":
        return text
    if attribute.kind == "nominal":
        declared = {None, *attribute.levels}
        if others := [str(value) for value in dict.fromkeys(values) if value not in declared]:
            attribute.levels += others
            remark = f"{quoted(attribute.name)} does not declare {listed(others, 3)}, which is read as one more level."
            source.warn(remark, [numbers[values.index(others[0])]])
        return text.cast(pl.Enum(attribute.levels))
    if attribute.kind == "number":
        column = text.cast(pl.Float64, strict=False)
        contents = "is numeric"
    else:
        form = _strptime_format(attribute.date_format)
        dates = {value: _parsed_date(value or "", form) for value in set(values)}
        column = pl.Series(attribute.name, [dates[value] for value in values], pl.Datetime("us"))
        contents = f"holds dates of the form {quoted(attribute.date_format)}"
    if column.null_count() > text.null_count():
        row = (column.is_null() & text.is_not_null()).to_list().index(True)
        raise source.fault(f"{quoted(attribute.name)} {contents}, but has {quoted(text[row])}.", numbers[row])
    return column


def _strptime_format(pattern: str) -> str:
    """Python's format for Java's, or "" if it has a field that Python cannot read."""
    parts = []
    for match in _DATE_PART.finditer(pattern):
        if letter := match[2]:
            directive = _BY_RUN.get(match[0]) or _BY_LETTER.get(letter)
            if directive is None or directive in parts:
                return ""
            parts.append(directive)
        else:
            parts.append((match[1] or match[0]).replace("''", "'").replace("%", "%%"))
    if "%p" not in parts and "%H" not in parts:  # writers put hh where they mean HH, and Java reads 13 as 13
        parts = ["%H" if part == "%I" else part for part in parts]
    return "".join(parts)


def _parsed_date(cell: str, form: str) -> datetime | None:
    """The moment in UTC, or None if the cell does not fit. As in Java, a date without a year is in 1970."""
    if "%y" not in form.lower():
        return _parsed_date(f"1970 {cell}", f"%Y {form}")
    try:
        moment = datetime.strptime(cell, form)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None
