"""ARFF, dense and sparse."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from kernevo.errors import listed, quoted, warn
from kernevo.tables.formats.arff_dates import parsed_date, strptime_format
from kernevo.tables.formats.grid import chunk_bytes, chunk_rows
from kernevo.tables.formats.source import Cells, FileLayout, Source
from kernevo.tables.frames import check_width

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(.+)", re.IGNORECASE)
_LEVELS = re.compile(rf"\{{((?:(?<![^\s,{{])(?:{_QUOTED})|[^}}])*+)\}}")
_BEFORE_COMMENT = re.compile(rf"(?:(?<![^\s,{{])(?:{_QUOTED})|[^%])*+")
_BEFORE_SPACED_COMMENT = re.compile(rf"(?:(?<![^\s,{{])(?:{_QUOTED})|[^%]|(?<=\S)%)*+")
_BETWEEN_COMMAS = re.compile(rf"""\s*+({_QUOTED}|[^,'"][^,]*+|)\s*+(,|$)""")
_BETWEEN_SPACES = re.compile(rf"""[\s,]*+({_QUOTED}|[^\s,'"][^\s,]*+)[\s,]*+""")
_ENTRY = re.compile(rf"""\s*+([0-9]{{1,9}})\s++({_QUOTED}|[^,'"][^,]*+)\s*+(?:,|$)""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_CELL_BYTES = 8  # of a float; a sparse row takes as much as a full one once it is read
_WEIGHT_CHARACTERS = 60  # an instance weight is looked for only so near the end of a long row
_MOST_QUOTED = 3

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


def chunks(source: Source, layout: FileLayout) -> Iterator[Cells]:
    lines = _content(source)
    attributes = _header(lines, source)
    is_lenient = any(attribute.has_bare_percent for attribute in attributes)
    before_comment = _BEFORE_SPACED_COMMENT if is_lenient else _BEFORE_COMMENT
    cells = 0
    for batch in _batches(lines, len(attributes)):
        cells += len(batch) * len(attributes)
        source.check_size(_CELL_BYTES * cells)
        numbers = [number for number, _ in batch]
        rows = [_row(_uncommented(line, before_comment), attributes, source, number) for number, line in batch]
        columns = list(zip(*rows, strict=True)) or [()] * len(attributes)
        pairs = zip(attributes, columns, strict=True)
        yield Cells(pl.DataFrame([_column(attribute, values, numbers, source) for attribute, values in pairs]))


def _batches(lines: Iterator[_Line], width: int) -> Iterator[list[_Line]]:
    """The lines in batches of a chunk's size. There is at least one, which may be empty."""
    most_rows = chunk_rows(width)
    most_bytes = chunk_bytes(width)
    batch: list[_Line] = []
    size = 0
    for line in lines:
        if len(batch) == most_rows or size > most_bytes:
            yield batch
            batch = []
            size = 0
        batch.append(line)
        size += len(line[1])
    yield batch


def _column(attribute: _Attribute, values: Sequence[str | None], numbers: list[int], source: Source) -> pl.Series:
    text = pl.Series(attribute.name, values, pl.String)
    if attribute.kind == "text":
        return text
    if attribute.kind == "nominal":
        _admit_undeclared(attribute, values, numbers, source)
        return text.cast(pl.Enum(attribute.levels))
    if attribute.kind == "number":
        column = text.cast(pl.Float64, strict=False)
        declared = "is numeric"
    else:
        form = strptime_format(attribute.date_format) or ""
        dates = {value: parsed_date(value or "", form) for value in set(values)}
        column = pl.Series(attribute.name, [dates.get(value) for value in values], pl.Datetime("us"))
        declared = f"holds dates of the form {quoted(attribute.date_format)}"
    if column.null_count() > text.null_count():
        row = (column.is_null() & text.is_not_null()).to_list().index(True)
        raise source.fault(f"{quoted(attribute.name)} {declared}, but has {quoted(text[row])}.", numbers[row])
    return column


def _admit_undeclared(attribute: _Attribute, values: Sequence[str | None], numbers: list[int], source: Source) -> None:
    declared = set(attribute.levels)
    others = [value for value in dict.fromkeys(values) if value is not None and value not in declared]
    if others:
        attribute.levels += others
        undeclared = listed(others, _MOST_QUOTED)
        remark = f"{quoted(attribute.name)} does not declare {undeclared}, which is read as one more level."
        source.warn([numbers[values.index(others[0])]], remark)


def _header(lines: Iterator[_Line], source: Source) -> list[_Attribute]:
    attributes: dict[str, _Attribute] = {}
    for number, line in lines:
        if line.lower().startswith("@data") and attributes:
            return list(attributes.values())
        if line.lower().startswith("@relation"):
            continue
        if not (match := _ATTRIBUTE.fullmatch(line)):
            raise source.fault(f"expected @attribute with a name and a type, but found {quoted(line)}.", number)
        name = _unquoted(match[1]) or "?"
        if name in attributes:
            raise source.fault(f"the attribute {quoted(name)} is declared twice.", number)
        attributes[name] = _attribute(name, match[2], source, number)
        check_width(len(attributes))
    raise source.fault("there is no @data section.")


def _attribute(name: str, declaration: str, source: Source, number: int) -> _Attribute:
    if declaration.startswith("{"):
        return _nominal(name, declaration, source, number)
    kind, *rest = _uncommented(declaration, _BEFORE_COMMENT).split(maxsplit=1) or [""]
    if kind.lower() in ("numeric", "real", "integer"):
        return _Attribute(name, "number", omitted="0")
    if kind.lower() not in ("string", "date"):
        raise source.fault(f"the attribute type {quoted(kind.lower())} is not supported.", number)
    pattern = _unquoted(rest[0]) if rest and kind.lower() == "date" else None
    if not pattern:  # by default dates are ISO 8601, which reads in one way only
        return _Attribute(name, "text")
    if strptime_format(pattern) is None:
        warn(f"{source.name}: the date format {quoted(pattern)} is not supported, so {quoted(name)} is read as text.")
        return _Attribute(name, "text")
    return _Attribute(name, "date", date_format=pattern)


def _nominal(name: str, declaration: str, source: Source, number: int) -> _Attribute:
    match = _LEVELS.match(declaration)
    if not match:
        raise source.fault(f"the levels of {quoted(name)} must end with '}}'.", number)
    values = _comma_values(match[1])
    if values is None or len(values) == 1 or any("\t" in value for value in values):
        values = _spaced_values(match[1], source, number)
    levels = [level for level in dict.fromkeys(map(_unquoted, values)) if level is not None]
    has_bare_percent = any("%" in value and _unquoted(value) == value for value in values)
    return _Attribute(name, "nominal", next(iter(levels), None), levels, has_bare_percent=has_bare_percent)


def _uncommented(line: str, before_comment: re.Pattern[str]) -> str:
    match = before_comment.match(line) if "%" in line else None
    return match[0].rstrip() if match else line


def _comma_values(line: str) -> list[str] | None:
    """The values if only commas part them, so that they may hold spaces. None if the quotes rule that out."""
    if "'" not in line and '"' not in line:
        return [value.strip() for value in line.split(",")]
    values = []
    place = 0
    while match := _BETWEEN_COMMAS.match(line, place):
        values.append(match[1].strip())
        if match[2] != ",":
            return values
        place = match.end()
    return None


def _spaced_values(line: str, source: Source, number: int) -> list[str]:
    """The values as Weka reads them: any run of commas, tabs and spaces parts them."""
    line = line.strip(" \t,")
    values = []
    place = 0
    while place < len(line):
        match = _BETWEEN_SPACES.match(line, place)
        if not match:
            raise source.fault(f"a quote is misplaced or not closed, at {quoted(line[place:])}.", number)
        values.append(match[1])
        place = match.end()
    return values


def _unquoted(value: str) -> str | None:
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), value[1:-1])
    return None if value in ("?", "") else value


def _row(line: str, attributes: list[_Attribute], source: Source, number: int) -> list[str | None]:
    if line.endswith("}") and re.search(r"[,\s]\{[0-9.]+\}$", line[-_WEIGHT_CHARACTERS:]):
        raise source.fault("instance weights are not supported. Put them in a column, and use --weight.", number)
    if line.startswith("{"):
        return _sparse_row(line, attributes, source, number)
    values = _comma_values(line) or []
    if len(values) != len(attributes):
        values = [value for value in values if value]  # a missing value is "?", so an empty one is a stray comma
    if len(values) < len(attributes) and "\t" in line and "'" not in line and '"' not in line:
        values = [value for part in re.split("[\t,]", line) if (value := part.strip())]
    if len(values) < len(attributes):
        values = _spaced_values(line, source, number)
    if len(values) != len(attributes):
        raise source.fault(f"it has {len(values)} values, where {len(attributes)} attributes are declared.", number)
    return [_unquoted(value) for value in values]


def _sparse_row(line: str, attributes: list[_Attribute], source: Source, number: int) -> list[str | None]:
    if not line.endswith("}"):
        raise source.fault("a sparse row must end with '}'.", number)
    row = [attribute.omitted for attribute in attributes]
    entries = line[1:-1].strip()
    place = 0
    while place < len(entries):
        match = _ENTRY.match(entries, place)
        if not match or int(match[1]) >= len(row):
            raise source.fault(
                f"expected an index below {len(row)} and a value, but found {quoted(entries[place:])}.", number
            )
        row[int(match[1])] = _unquoted(match[2].strip())
        place = match.end()
    return row
