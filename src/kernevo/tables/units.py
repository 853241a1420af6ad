"""What stands before and after a number's digits: signs, units, multipliers, bounds and footnote marks."""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

CURRENCY_SIGNS = "$€£¥₹₩₽₺₪₫฿₱"

#: Units that convert into one another. Each has its size, and its spellings with the usual one first.
_MEASURES = {
    "mass": {
        "µg μg ug mcg": 1e-6,
        "mg": 1e-3,
        "g gr gram": 1,
        "kg kilo kilogram": 1e3,
        "t tonne": 1e6,
        "oz ounce": 28.349523125,
        "lb": 453.59237,
    },
    "length": {
        "nm": 1e-9,
        "µm μm um": 1e-6,
        "mm": 1e-3,
        "cm": 1e-2,
        "m metre meter": 1,
        "km kilometre kilometer": 1e3,
        'in inch inches "': 0.0254,
        "ft foot feet": 0.3048,
        "yd yard": 0.9144,
        "mi mile": 1609.344,
    },
    "area": {"m2 sqm": 1, "sqft ft2": 0.09290304, "ha hectare": 1e4, "km2": 1e6, "acre": 4046.8564224},
    "volume": {"ml mL cc cm3 ccm": 1e-3, "cl": 1e-2, "dl": 0.1, "l L litre liter": 1, "m3": 1e3},
    "time": {
        "ms": 1e-3,
        "s sec second": 1,
        "min minute": 60,
        "h hr hour": 3600,
        "d day": 86_400,
        "wk week": 604_800,
        "mo month": 2_629_746,
        "yr y year": 31_556_952,
    },
    "speed": {"km/h kmh kph": 1, "mph": 1.609344, "m/s": 3.6},
    "power": {"mW": 1e-3, "W watt": 1, "kW": 1e3, "MW": 1e6},
    "energy": {"Wh": 1, "kWh": 1e3, "MWh": 1e6},
    "frequency": {"Hz": 1, "kHz": 1e3, "MHz": 1e6, "GHz": 1e9},
    "pressure": {"Pa": 1, "hPa mbar": 100, "kPa": 1e3, "MPa": 1e6, "bar": 1e5, "psi": 6894.757, "mmHg": 133.322},
    "data": {"kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12},
}
_CURRENCIES = (
    *("$ USD US$ dollar", "€ EUR euro", "£ GBP", "¥ JPY yen", "₹ INR Rs", "R$ BRL", "A$ AUD", "C$ CAD", "zł PLN"),
    *("Kč CZK", "CHF", "CNY RMB", "SEK", "NOK", "DKK", "kr", "NZD", "HKD", "SGD", "MXN", "ZAR", "HUF", "AED"),
    *("₩ KRW", "₽ RUB", "₺ TRY", "₪ ILS", "₫ VND", "฿ THB", "₱"),
)
_OTHER_UNITS = (
    *(
        "°C degC",
        "°F degF",
        "K kelvin",
        "° deg degree",
        "C",
        "F",
        "V volt",
        "A amp",
        "N",
        "J",
        "x ×",
        "‰",
        "Ω ohm",
        "Nm",
        "mV",
    ),
    *("mA", "mAh", "hp", "bhp", "PS", "rpm", "bpm", "mpg", "kmpl"),
    *("kcal", "cal", "kJ", "dB", "ppm", "ppb", "px", "pcs"),
)
_MULTIPLIERS = {"k": 3, "K": 3, "thousand": 3, "M": 6, "mn": 6, "million": 6, "B": 9, "bn": 9, "billion": 9}

_LONGEST_DOUBTFUL_RATE = 3  # characters: a/b may be part of a code

_USUAL = {
    spelling: spellings.split()[0]
    for spellings in (*(key for sizes in _MEASURES.values() for key in sizes), *_CURRENCIES, *_OTHER_UNITS)
    for spelling in spellings.split()
}
_USUAL_IN_ANY_CASE = {spelling.casefold(): unit for spelling, unit in _USUAL.items() if len(spelling) > 1}
_SIZES = {key.split()[0]: (measure, size) for measure, sizes in _MEASURES.items() for key, size in sizes.items()}
_MONEY = {spellings.split()[0] for spellings in _CURRENCIES}

_BEFORE = re.compile(
    r"(?P<bound>[<>]=?|[≤≥~≈]|[cC]a\.|ca(?= )|(?i:approx\.?|about|over|under|up to|less than|more than))? ?"
    r"(?P<sign>[+-]?) ?(?P<unit>[^-+ ]*) ?(?P<late_sign>[+-]?)"
)
_AFTER = re.compile(
    r"(?P<bound>\+?)(?P<space> ?)(?P<unit>[^-+*†‡(\[]*?) ?"
    r"(?P<note>[*†‡]+|\+|\[\w{1,3}\]|\([a-z.]{1,9}\))?(?P<minus>-?)"
)
_WORD = re.compile(r"[^\W\d_]+[23]?\.?")
_RATE = re.compile(r"[^\d/]*[23]?(?:/[0-9]*[^\W\d_]+[23]?)+")
_NO_UNIT = re.compile(r"(?i:st|nd|rd|th|[ap]\.?m\.?|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?)")


class Belief(IntEnum):
    """How surely the letters beside a number are a unit, and no part of a code such as 3B."""

    LETTER = 0  # 3B, or 12xy
    KNOWN_LETTER = 1  # 12V
    WORD = 2  # 3 rooms
    SURE = 3


@dataclass(frozen=True, eq=False)  # hashed by identity, which is fast: `marks_of` gives equal texts one object
class Marks:
    """The number is its digits times `sign` times 10 ** `exponent`. A bound or a footnote mark makes it `rough`."""

    sign: int = 1
    exponent: int = 0
    unit: str = ""
    belief: Belief = Belief.SURE
    rough: bool = False
    is_range: bool = False


@lru_cache(maxsize=4096)
def marks_of(before: str, after: str) -> Marks | None:
    """What the text around some digits says, or None if it makes them something other than a number."""
    in_brackets = "(" in before and ")" in after
    if in_brackets:
        before = before.replace("(", "", 1).strip()
        after = after.replace(")", "", 1).rstrip()
    head = _BEFORE.fullmatch(before)
    tail = _AFTER.fullmatch(after)
    if not head or not tail:
        return None
    signs = [sign for sign in (head["sign"], head["late_sign"], tail["minus"]) if sign]
    currency = _known_unit(head["unit"]) if head["unit"] else ""
    if in_brackets:  # as accountants write a minus
        signs.append("-")
    if len(signs) > 1 or currency is None or (currency and currency not in _MONEY):
        return None
    suffix = _suffix(tail["unit"], is_spaced=bool(tail["space"]), is_money=bool(currency))
    if suffix is None:
        return None
    unit = suffix.unit if suffix.unit == currency else currency + suffix.unit
    belief = suffix.belief
    if head["unit"].isalpha() and not before.endswith(" "):  # CAD12 may be a code, and KR12 or rs12 is one
        prefix_belief = Belief.KNOWN_LETTER if head["unit"] in _USUAL else Belief.LETTER
        belief = min(belief, prefix_belief)
    sign = -1 if signs == ["-"] else 1
    return Marks(sign, suffix.exponent, unit, belief, rough=bool(head["bound"] or tail["bound"] or tail["note"]))


def conversion(unit: str, wanted: str) -> float | None:
    """The factor from one unit to another, if there is one. A bare number is in any unit."""
    if unit == wanted or not unit or not wanted:
        return 1.0
    if unit not in _SIZES or wanted not in _SIZES:
        return None
    measure, size = _SIZES[unit]
    wanted_measure, wanted_size = _SIZES[wanted]
    return size / wanted_size if measure == wanted_measure else None


def _known_unit(text: str) -> str | None:
    """The usual spelling of a unit, from any case, the plural, or an abbreviation's full stop."""
    text = text.replace(" ", "").replace(".", "")
    folded = text.casefold()
    return _USUAL.get(text) or _USUAL_IN_ANY_CASE.get(folded) or _USUAL_IN_ANY_CASE.get(folded.removesuffix("s"))


def _suffix(text: str, is_spaced: bool, is_money: bool) -> Marks | None:
    if not text:
        return Marks()
    if text == "%":
        return Marks(exponent=-2)
    if is_money and text == "m":
        text = "M"
    if text in _MULTIPLIERS:
        is_sure = is_money or text.islower()
        return Marks(exponent=_MULTIPLIERS[text], belief=Belief.SURE if is_sure else Belief.KNOWN_LETTER)
    multiplier, rest = re.split(r" |(?=[$€£])|$", text, maxsplit=1)
    if multiplier in _MULTIPLIERS and (unit := _known_unit(rest)):
        return Marks(exponent=_MULTIPLIERS[multiplier], unit=unit)
    if unit := _known_unit(text):
        is_letter = len(text) == 1 and text.isalpha() and not (is_spaced and text.islower())
        is_capitals = text.isupper() and text not in _USUAL and not is_spaced  # 12MM, as in a code
        return Marks(unit=unit, belief=Belief.KNOWN_LETTER if is_letter or is_capitals else Belief.SURE)
    if _RATE.fullmatch(text):
        is_sure = len(text) > _LONGEST_DOUBTFUL_RATE
        return Marks(unit=text.casefold(), belief=Belief.SURE if is_sure else Belief.WORD)
    if _NO_UNIT.fullmatch(text) or not _WORD.fullmatch(text):
        return None
    is_word = (is_spaced and len(text) > 1) or not text.isascii()
    word = text.casefold().rstrip(".")
    return Marks(unit=word.removesuffix("s") or word, belief=Belief.WORD if is_word else Belief.LETTER)
