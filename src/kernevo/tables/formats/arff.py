"""ARFF, dense and sparse."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import polars as pl

from kernevo.errors import quoted
from kernevo.tables.formats.source import CHUNK_CELLS, Cells, Layout, Source
from kernevo.tables.frames import check_width

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(.+)", re.IGNORECASE)
_VALUE = re.compile(rf"""\s*+({_QUOTED}|(?:[^,'"](?:(?!\s%)[^,])*+)|)\s*+(,|$|%.*)""")
_ENTRY = re.compile(rf"""\s*+([0-9]{{1,9}})\s++({_QUOTED}|[^,'"][^,]*+)\s*+(?:,|$)""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


class _Attribute(NamedTuple):
    name: str
    kind: str
    omitted: str | None  # what a sparse row means by leaving it out


def _content(source: Source) -> Iterator[tuple[int, str]]:
    stripped = ((number, line.strip()) for number, line in enumerate(source.lines(), start=1))
    return ((number, line) for number, line in stripped if line and not line.startswith("%"))


def is_arff(source: Source) -> bool:
    return next(_content(source), (0, ""))[1].lower().startswith(("@relation", "@attribute"))


def chunks(source: Source, layout: Layout) -> Iterator[Cells]:
    lines = _content(source)
    attributes = _header(lines, source)
    size, cells, is_first = max(16, CHUNK_CELLS // len(attributes)), 0, True
    while (chunk := list(islice(lines, size))) or is_first:
        source.check_size(8 * (cells := cells + len(chunk) * len(attributes)))
        rows = [_row(line, attributes, source, number) for number, line in chunk]
        columns, is_first = list(zip(*rows, strict=True)) or [()] * len(attributes), False
        series = []
        for attribute, values in zip(attributes, columns, strict=True):
            text = pl.Series(attribute.name, values, pl.String)
            series.append(
                text.cast(
                    {"number": pl.Float64, "nominal": pl.Categorical}.get(attribute.kind, pl.String), strict=False
                )
            )
            if len(wrong := (series[-1].is_null() & text.is_not_null()).arg_true()):
                fault = f"{quoted(attribute.name)} is numeric, but has {quoted(text[wrong[0]])}."
                raise source.fault(fault, chunk[wrong[0]][0])
        yield Cells(pl.DataFrame(series))


def _header(lines: Iterator[tuple[int, str]], source: Source) -> list[_Attribute]:
    attributes: dict[str, _Attribute] = {}
    for number, line in lines:
        if line.lower().startswith("@data") and attributes:
            return list(attributes.values())
        if line.lower().startswith("@relation"):
            continue
        if not (match := _ATTRIBUTE.fullmatch(line)):
            raise source.fault(f"expected @attribute with a name and a type, but found {quoted(line)}.", number)
        name, kind = _unquoted(match[1]) or "?", match[2].split()[0].partition("%")[0].lower()
        if name in attributes:
            raise source.fault(f"the attribute {quoted(name)} is declared twice.", number)
        if kind.startswith("{"):
            levels = _values(match[2][1:].rpartition("}")[0], source, number)
            attributes[name] = _Attribute(name, "nominal", _unquoted(levels[0]))
        elif kind in ("numeric", "real", "integer"):
            attributes[name] = _Attribute(name, "number", "0")
        elif kind in ("string", "date"):
            attributes[name] = _Attribute(name, "text", None)
        else:
            raise source.fault(f"the attribute type {quoted(kind)} is not supported.", number)
        check_width(len(attributes))
    raise source.fault("there is no @data section.")


def _values(line: str, source: Source, number: int) -> list[str]:
    if "'" not in line and '"' not in line:
        return [value.strip() for value in re.split(r"\s%", line, maxsplit=1)[0].split(",")]
    values, place = [], 0
    while match := _VALUE.match(line, place):
        values.append(match[1].strip())
        if match[2] != ",":
            return values
        place = match.end()
    raise source.fault(f"a quote is misplaced or not closed, at {quoted(line[place:])}.", number)


def _unquoted(value: str) -> str | None:
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), value[1:-1])
    return None if value in ("?", "") else value


def _row(line: str, attributes: list[_Attribute], source: Source, number: int) -> list[str | None]:
    if re.search(r",\s*\{[0-9.]+\}$", line[-60:]):
        raise source.fault("instance weights are not supported. Put them in a column, and use --weight.", number)
    if line.startswith("{"):
        return _sparse_row(line, attributes, source, number)
    values = _values(line, source, number)
    if len(values) == 1 < len(attributes):
        values = line.split()
    if len(values) != len(attributes):
        values = [value for value in values if value]  # a missing value is "?", so an empty one is a stray comma
    if len(values) != len(attributes):
        raise source.fault(f"it has {len(values)} values, where {len(attributes)} attributes are declared.", number)
    return [_unquoted(value) for value in values]


def _sparse_row(line: str, attributes: list[_Attribute], source: Source, number: int) -> list[str | None]:
    if not line.endswith("}"):
        raise source.fault("a sparse row must end with '}'.", number)
    row, entries, place = [attribute.omitted for attribute in attributes], line[1:-1].strip(), 0
    while place < len(entries):
        match = _ENTRY.match(entries, place)
        if not match or int(match[1]) >= len(row):
            raise source.fault(
                f"expected an index below {len(row)} and a value, but found {quoted(entries[place:])}.", number
            )
        row[int(match[1])], place = _unquoted(match[2].strip()), match.end()
    return row
