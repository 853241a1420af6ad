"""Units and currencies: their spellings, and the factors between them."""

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
    *("°C degC", "°F degF", "K kelvin", "° deg degree", "C", "F", "V volt", "A amp", "N", "J", "x ×", "‰", "Ω ohm"),
    *("Nm", "mV", "mA", "mAh", "hp", "bhp", "PS", "rpm", "bpm", "mpg", "kmpl"),
    *("kcal", "cal", "kJ", "dB", "ppm", "ppb", "px", "pcs"),
)
_USUAL = {
    spelling: spellings.split()[0]
    for spellings in (*(key for sizes in _MEASURES.values() for key in sizes), *_CURRENCIES, *_OTHER_UNITS)
    for spelling in spellings.split()
}
_USUAL_IN_ANY_CASE = {spelling.casefold(): unit for spelling, unit in _USUAL.items() if len(spelling) > 1}
_SIZES = {key.split()[0]: (measure, size) for measure, sizes in _MEASURES.items() for key, size in sizes.items()}
MONEY = {spellings.split()[0] for spellings in _CURRENCIES}


def conversion(unit: str, wanted: str) -> float | None:
    """The factor from one unit to another, if there is one. A bare number is in any unit."""
    if unit == wanted or not unit or not wanted:
        return 1.0
    if unit not in _SIZES or wanted not in _SIZES:
        return None
    measure, size = _SIZES[unit]
    wanted_measure, wanted_size = _SIZES[wanted]
    return size / wanted_size if measure == wanted_measure else None


def known_unit(text: str) -> str | None:
    """The usual spelling of a unit, from any case, the plural, or an abbreviation's full stop."""
    text = text.replace(" ", "").replace(".", "")
    folded = text.casefold()
    return _USUAL.get(text) or _USUAL_IN_ANY_CASE.get(folded) or _USUAL_IN_ANY_CASE.get(folded.removesuffix("s"))
