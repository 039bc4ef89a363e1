"""Units: their names in each language come from CLDR, and their sizes from Pint."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import Any

from driftgate.evaluators.facts.language import CURRENCIES, Language, language

Units = frozenset[str]
PERCENT = "concentr-percent"
_CENT = "money-cent"
_KNOWN = {
    "duration": "millisecond microsecond nanosecond second minute hour day week month year century",
    "length": "kilometer meter centimeter millimeter micrometer nanometer mile yard foot inch light-year nautical-mile",
    "mass": "tonne kilogram gram milligram microgram pound ounce",
    "volume": "liter milliliter centiliter gallon quart pint cup fluid-ounce tablespoon teaspoon cubic-meter",
    "area": "square-kilometer square-meter square-mile square-foot hectare acre",
    "speed": "kilometer-per-hour meter-per-second mile-per-hour knot",
    "temperature": "celsius fahrenheit kelvin",
    "digital": "terabyte gigabyte megabyte kilobyte byte gigabit megabit kilobit bit",
    "power": "gigawatt megawatt kilowatt watt milliwatt horsepower",
    "energy": "kilocalorie kilojoule joule kilowatt-hour",
    "electric": "ampere milliampere volt ohm",
    "frequency": "gigahertz megahertz kilohertz hertz",
    "pressure": "bar kilopascal hectopascal pound-force-per-square-inch",
    "concentr": "percent",
}
# Everyday spellings that CLDR does not list.
_INFORMAL = {
    "duration-second": "s,secs",
    "duration-minute": "mins,分",
    "duration-hour": "h,hrs",
    "duration-month": "ヶ月,か月,カ月",
    "duration-day": "日間",
    "duration-year": "年間",
    "mass-kilogram": "kilo,kilos,公斤",
    "mass-microgram": "mcg",
    "mass-pound": "lbs",
    "temperature-celsius": "celsius,C,degrees c,° c,centigrade",
    "temperature-fahrenheit": "fahrenheit,F,degrees f,° f",
    "speed-kilometer-per-hour": "kph",
    PERCENT: "per cent",
    _CENT: "cent,cents,¢,pence",
}
_PINT_NAMES = {"pound-force-per-square-inch": "psi", "celsius": "degC", "fahrenheit": "degF"}
_LONGEST = 28


def _bare(pattern: str) -> str:
    return unicodedata.normalize("NFKC", re.sub(r"[\d.,]*\d|\{0\}", "", pattern)).strip(" .")


@cache
def _names(code: str) -> dict[str, Units]:
    from babel.units import format_unit

    pairs = [(name, unit) for unit, names in _INFORMAL.items() for name in names.split(",")]
    pairs += [(name, f"money-{currency}") for currency, names in CURRENCIES.items() for name in names.split()]
    for unit in (f"{family}-{name}" for family, names in _KNOWN.items() for name in names.split()):
        for locale in {code, "en", "en_GB"}:
            for count in (1, 2, 5) if locale == code != "en" else (1, 2):
                pairs += [(_bare(format_unit(count, unit, size, locale=locale)), unit) for size in ("long", "short")]
    table: dict[str, Units] = {}
    for name, unit in pairs:
        # Letter case tells short symbols apart, as in Mb and MB.
        for spelling in {name, _loose(name, language(code))} - {"", "in"}:
            table[spelling] = table.get(spelling, frozenset()) | {unit}
    return table


def _loose(name: str, spoken: Language) -> str:
    if len(name) == 1 and name.isascii() and name not in "Ll":
        return name
    return "~" + (spoken.word(name).key if len(name) > 3 or spoken.code == "ko" else name.lower())


def named(name: str, spoken: Language) -> Units:
    """The units that a name can mean: a pound is a mass or money."""
    table = _names(spoken.code)
    if name.lower() == "in" or (name[1:] and spoken.word(name).role == "function"):
        return frozenset()
    return table.get(name) or table.get(_loose(name, spoken), frozenset())


def unit_at(text: str, start: int, spoken: Language) -> tuple[Units, int]:
    """The longest unit name that starts there, and where it ends."""
    units, length = _leading(text[start : start + _LONGEST], spoken)
    return units, start + length


@lru_cache(maxsize=10_000)
def _leading(text: str, spoken: Language) -> tuple[Units, int]:
    pieces = re.finditer(r"[^\s\d.,;:!?()/%°-]+(?:(?<=m)[23]\b)?|[%°]" if spoken.spaced else r"[A-Za-z]+|\S", text)
    for end in reversed([piece.end() for piece in pieces][: 3 if spoken.spaced else 7]):
        if units := named(text[:end].removeprefix("-").strip(), spoken):
            return units, end
    return frozenset(), 0


def family(unit: str) -> str:
    return unit.partition("-")[0]


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


@lru_cache(maxsize=10_000)
def convert(amount: float, source: str, target: str) -> float | None:
    """None if the two do not measure the same thing."""
    if source == target:
        return amount
    if _CENT in (source, target) and {source, target} & {"money-USD", "money-EUR", "money-GBP"}:
        return amount / 100 if source == _CENT else amount * 100
    if family(source) != family(target) or family(source) == "money":
        return None
    names = [unit.partition("-")[2] for unit in (source, target)]
    names = [_PINT_NAMES.get(name) or re.sub(r"-per-|(?<=square)-|(?<=cubic)-", _spaced, name) for name in names]
    start, end = (name.replace("-", "_") for name in names)
    try:
        return float(_registry().Quantity(amount, start).to(end).magnitude)
    except TypeError:  # Volts and amperes are of one family and still do not convert.
        return None


def _spaced(match: re.Match[str]) -> str:
    return match[0].replace("-", " ")
