"""The quantities, dates and times in a sentence, and whether two are the same."""

import math
import re
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

from driftgate.evaluators.facts import units as unit_names
from driftgate.evaluators.facts.language import Language
from driftgate.evaluators.facts.numbers import NUMBER, amount
from driftgate.evaluators.facts.units import PERCENT, Units, convert, family

_SCALES = {"k": 1e3, "K": 1e3, "M": 1e6, "bn": 1e9, "B": 1e9, "万": 1e4, "萬": 1e4, "亿": 1e8, "億": 1e8, "千": 1e3}
_SCALES |= {"dozen": 12}
_SCALES |= {"만": 1e4, "억": 1e8, "천": 1e3, "lakh": 1e5, "crore": 1e7, "Mio.": 1e6, "млн": 1e6, "млрд": 1e9}
_QUANTITY = re.compile(
    r"(?P<sign>(?<![\w%°)])(?<!\d )-)?"
    r"(?P<money>%|(?<!\d)(?<!\d )(?:(?:US|CA|AU|[RCA])?\$|[€£¥₹₩₽₺]|\b(?:USD|EUR|GBP|CHF|JPY|INR|CAD|AUD)) ?|[$€£])?"
    r"(?P<minus>(?<=[$€£])-)?(?<![A-Za-z\d_])"
    rf"(?:(?:(?P<whole>\d{{1,3}}) )?(?P<top>\d{{1,3}})/(?P<under>[1-9]\d{{0,2}})(?![\d/])"
    rf"|(?P<digits>{NUMBER}))(?:st|nd|rd|th)?"
    rf"(?: ?(?P<scale>10{{2,12}}(?!\d)|{'|'.join(map(re.escape, _SCALES))})(?![A-Za-z]))?"
)
_TIME = re.compile(
    r"(?<![\d:.,])(?:(?P<half>午前|午後|上午|早上|下午|晚上|오전|오후) ?)?(?P<hour>[012]?\d)"
    r"(?:(?:[:.](?P<short>[0-5]\d))? ?(?:(?P<meridiem>[ap])\.?m\b\.?|Uhr\b|o'clock)"
    r"|[:h](?P<minute>[0-5]\d)(?::00)?(?![\d:])|[時点시](?![間간])(?: ?(?P<eastern>\d\d?)[分분]|(?P<thirty>半))?)",
    re.IGNORECASE,
)
_AFTERNOON = ("p", "午後", "下午", "晚上", "오후")
_MORNING = ("a", "午前", "上午", "早上", "오전")
# A converted figure is usually rounded.
_ROUNDING = 0.01


class Value(NamedTuple):
    """A date's amount is month * 100 + day, and a time's is minutes. The year of a date is a number of its own."""

    kind: Literal["number", "date", "either date", "time"]
    amount: float
    units: Units = frozenset()
    # As in "2 hours and 15 minutes".
    rest: "Value | None" = None


Span = tuple[int, int, Value]


@cache
def calendar(language: Language) -> dict[str, str]:
    """The names of months and weekdays, each with a key that every spelling shares."""
    from babel import Locale

    locale, names = Locale(language.code), {"sept": "month 9"}
    for form in ("format", "stand-alone"):
        for width in ("wide", "abbreviated"):
            names |= {name.lower().strip("."): f"month {n}" for n, name in locale.months[form][width].items()}
        names |= {name.lower(): f"weekday {n}" for n, name in locale.days[form]["wide"].items()}
    return {name: key for name, key in names.items() if not re.search(r"\d", name)}


@cache
def _dates(language: Language) -> list[re.Pattern[str]]:
    names = [name for name, key in calendar(language).items() if key.startswith("month")]
    month = rf"(?P<month>{'|'.join(sorted(map(re.escape, names), key=len, reverse=True))})(?![^\W\d])\.?"
    day = r"(?<![\d:.,])(?P<day>[0-3]?\d)(?:st|nd|rd|th|er|º)?(?![\d:])"
    patterns = (
        r"(?<!\d)(?P<year>\d{4})[-/.](?P<month>[01]?\d)[-/.](?P<day>[0-3]?\d)(?!\d)T?",
        r"(?<![\d.])(?P<day>[0-3]?\d)(?P<mark>[-/.])(?P<month>[0-3]?\d)(?P=mark)(?P<year>\d{4}|(?<=/)\d\d)(?!\d)",
        r"(?:(?P<year>\d{4})[年년] ?)?(?P<month>\d\d?)[月월] ?(?:(?P<day>\d\d?)[日号일])?",
        rf"{day}\.?[ -](?:of |de )?{month}(?:(?:,? |-| de )(?P<year>\d{{4}}))?",
        rf"\b{month} (?:the )?{day}(?:,? (?P<year>\d{{4}}))?",
    )
    return [re.compile(pattern, re.IGNORECASE) for pattern in patterns]


def _date(match: re.Match[str], language: Language) -> Iterator[Span]:
    name = match["month"].lower()
    month, day = int(name if name.isdigit() else calendar(language).get(name, "0").split()[-1]), int(match["day"] or 0)
    mark = match.groupdict().get("mark")
    unsure = mark in ("/", "-") and language.code == "en" and month != day and max(month, day) <= 12
    month, day = (day, month) if month > 12 else (month, day)
    yield *match.span(), Value("either date" if unsure else "date", month * 100 + day)
    if year := match["year"]:
        yield *match.span(), Value("number", int(year) + 2000 * (len(year) == 2))


def _time(match: re.Match[str], language: Language) -> Iterator[Span]:
    half, hour = (match["meridiem"] or match["half"] or "").lower(), int(match["hour"])
    hour = hour % 12 + 12 if half in _AFTERNOON else hour % 12 if half in _MORNING else hour
    minute = int(match["short"] or match["minute"] or match["eastern"] or 30 * bool(match["thirty"]))
    yield *match.span(), Value("time", hour * 60 + minute)


def _quantities(text: str, language: Language) -> list[Span]:
    spans: list[Span] = []
    for match in _QUANTITY.finditer(text):
        if match["top"]:
            number: float | None = int(match["whole"] or 0) + int(match["top"]) / int(match["under"])
        else:
            number = amount(match["digits"], language)
        units, end = unit_names.unit_at(text, match.end(), language)
        if match["money"] and text[match.end() : end] == "m":
            number = number and number * 1e6
        if match["money"] and not any(family(unit) == "money" for unit in units):
            units, end = unit_names.named(match["money"].strip(), language), match.end()
        is_code = not units and (re.match(r"[A-Za-z_]", text[end : end + 1]) or re.fullmatch(r"0\d+|1st|2nd", match[0]))
        if number is None or is_code or (spans and match.start() < spans[-1][1]):
            continue
        if scale := match["scale"]:
            number *= _SCALES.get(scale) or int(scale)
        value = Value("number", -number if match["sign"] or match["minus"] else number, units)
        if spans and text[spans[-1][1] : match.start()] in ("", " ", " and ") and _continues(spans[-1][2], value):
            start, _, larger = spans.pop()
            spans.append((start, end, larger._replace(rest=value)))
        else:
            spans.append((match.start(), end, value))
    return spans


def _continues(first: Value, second: Value) -> bool:
    steps = (("hour", "minute"), ("minute", "second"), ("foot", "inch"), ("pound", "ounce"), ("year", "month"))
    names = [{unit.partition("-")[2] for unit in value.units} for value in (first, second)]
    return not first.rest and any(large in names[0] and small in names[1] for large, small in steps)


def values_in(text: str, language: Language) -> list[Span]:
    spans: list[Span] = []
    for pattern, read in (*((pattern, _date) for pattern in _dates(language)), (_TIME, _time)):
        if found := [span for match in pattern.finditer(text) for span in read(match, language)]:
            spans += found
            text = pattern.sub(lambda match: "\0" * len(match[0]), text)
    return sorted(spans + _quantities(text, language), key=lambda span: span[0])


def _total(value: Value, source: str, target: str) -> float | None:
    first = convert(value.amount, source, target)
    if first is None or not value.rest:
        return first
    return first + max(convert(value.rest.amount, unit, target) or 0 for unit in value.rest.units)


def same(wanted: Value, got: Value, tolerance: float = 0.0) -> bool:
    if wanted.kind != got.kind:
        return False
    if wanted.kind != "number":
        is_month = wanted.kind == "date" and wanted.amount % 100 == 0
        return wanted.amount == (got.amount // 100 * 100 if is_month else got.amount)
    if not (wanted.units and got.units):
        shares = [value.amount / (100 if PERCENT in value.units else 1) for value in (wanted, got)]
        return math.isclose(wanted.amount, got.amount, rel_tol=1e-15, abs_tol=tolerance) or (
            wanted.units != got.units and math.isclose(*shares, rel_tol=1e-15)
        )
    shared = wanted.units & got.units
    for target in shared or wanted.units:
        for source in [target] if shared else got.units:
            left, right = _total(wanted, target, target), _total(got, source, target)
            if left is None or right is None:
                continue
            # Between metric units, and between times, a conversion leaves nothing to round.
            is_exact = family(target) == "duration" or math.log10(abs(convert(1, source, target) or 1)) % 1 < 1e-9
            if math.isclose(left, right, rel_tol=1e-14 if is_exact else _ROUNDING, abs_tol=tolerance):
                return True
    return False


def comparable(wanted: Value, got: Value) -> bool:
    """Whether one could stand in the other's place."""
    if wanted.kind != got.kind:
        return False
    if not (wanted.units or got.units):
        return (1000 <= wanted.amount <= 2200) == (1000 <= got.amount <= 2200)  # A year is not a count.
    return not set(map(family, wanted.units)).isdisjoint(map(family, got.units))
