"""The words with which people label a row of totals or of statistics."""

import re

import polars as pl

_SUMS = (
    r"(?:sub|grand)?-?tota(?:ls?|le[sn]?|al|ux|is|lt|li)|(?:zwischen|gesamt|end)?summe|sum(?:s|a|ma)?|som(?:me|ma|a)"
    r"|(?:ins)?gesamt(?:ergebnis)?|ergebnis|overall|all|razem|celkem|yhteensä|toplam|итого?|всего|[合总總小][計计]|합계"
)
_MEANS = r"means?|averages?|avg|mittelwert|durchschnitt|moyenne|promedio|m[eé]dia|gemiddelde|среднее|平均"
_UNCHECKED = r"median|st(?:andar)?d?\.? ?dev(?:iation)?|std|sd|variance|count|anzahl"
_WORD = rf"{_SUMS}|{_MEANS}|{_UNCHECKED}|min(?:imum)?|max(?:imum)?"
# "Total", "Total for 2024" and "North total", but no sentence.
_LABEL = rf"(?i)^\W{{0,4}}(?:{_WORD})\b.{{0,40}}$|^.{{0,40}}\b(?:{_SUMS}|{_MEANS})\W{{0,4}}$"
_ONLY_WORDS = re.compile(rf"\W*(?:(?:grand|sub|column)\W+)?(?:{_WORD})(?:\W+(?:{_WORD}|g[eé]n[eé]ral|geral))?\W*")
_ANY_WORD = re.compile(rf"\b(?:{_WORD})\b")
_LONGEST_LABEL = 160  # bytes
#: The further labels of `describe()`, in pandas and in polars.
DESCRIBING = re.compile(r"null_count|unique|top|freq|[0-9.]{1,5}%")
#: Data has these too: as a rating, a person or a state, or as "all" or "max" in place of a number.
ALSO_VALUES = frozenset({"all", "average", "media", "count", "sd", "std", "min", "max", "minimum", "maximum"})


def labels_in(cells: pl.Series) -> dict[int, str]:
    """The cells that may label a row of totals, by their places."""
    is_short_text = (cells.str.len_bytes() <= _LONGEST_LABEL) & cells.cast(pl.Float64, strict=False).is_null()
    distinct = cells.filter(is_short_text).unique()
    labels = distinct.filter(distinct.str.strip_chars().str.contains(_LABEL)).to_list()
    if not labels:
        return {}
    places = cells.is_in(labels).arg_true()
    return dict(zip(places.to_list(), cells.gather(places).str.strip_chars().to_list(), strict=True))


def word_in(label: str) -> str:
    """The word for a total or a statistic in the label, in lower case, or ""."""
    match = _ANY_WORD.search(label.lower())
    return match[0] if match else ""


def is_only_words(label: str) -> bool:
    """Whether the label has only such words, as "Grand total:" has. "Total Wine" may be a name."""
    return bool(_ONLY_WORDS.fullmatch(label.lower()))


def is_sum(word: str) -> bool:
    return bool(re.fullmatch(_SUMS, word))


def is_unchecked(word: str) -> bool:
    """Whether the word names a statistic, such as the median, that running sums and extremes cannot check."""
    return bool(re.fullmatch(_UNCHECKED, word))
