"""Numbers, in digits or in words."""

import re
import unicodedata
from contextlib import suppress
from functools import cache, lru_cache

from text_to_num import alpha2digit  # type: ignore[import-untyped]

from driftgate.evaluators.facts.language import Language

NUMBER = r"\d{1,3}(?:[ ']\d{3}(?!\d))+(?:[.,]\d+)?|\d+(?:[.,]\d+)*(?:e[-+]?\d{1,2}\b)?|(?<![\w.])\.\d+"
_COMPOUNDING = ("en", "de", "fr", "es", "it", "pt", "nl")
_HAN = re.compile(
    r"[〇零一二两兩三四五六七八九十百千][〇零一二两兩三四五六七八九十百千万萬亿億]*"
    r"(?=[天日年月周週个個岁歲歳元円块人次回时時点分秒小米公克本件条种层階名位度倍つかヶ])"
)
_PARTS = {"half": 2, "halves": 2, "third": 3, "thirds": 3, "quarter": 4, "quarters": 4, "fifth": 5, "fifths": 5}
_IDIOMS = [
    (re.compile(pattern, re.IGNORECASE), digits)
    for pattern, digits in {
        r"(?<!the )(?<!this )(?<!that )(?<!no )(?<!which )\bone\b(?! of| another)": "1",
        r"\btwice\b": "2 times",
        r"\bonce(?= (a|an|per|daily|weekly|monthly)\b)": "1 time",
        r"\bhalf an? \b": "0.5 ",
        r"(?<=\d/\d) of an? (?=\w)": " ",
        r"\bhalf a dozen\b": "6",
        r"\ba dozen\b": "12",
        r"\b(\d+) and a half\b": r"\1.5",
        r"\bhalf(?= of\b|\W*$)": "0.5",
        r"\b(?:minus|negative) (?=\d)": "-",
        r"\b(?:12 )?(?:noon|midday)\b": "12:00",
        r"\bmidnight\b": "0:00",
    }.items()
]
_IDIOM_WORDS = {"one", "twice", "once", "half", "dozen", "minus", "negative", "noon", "midday", "midnight", *_PARTS}
_FRACTION = re.compile(rf"\b(a|one|two|three|four)[ -]({'|'.join(_PARTS)})(?= of\b| cup| inch|\W*$)", re.IGNORECASE)


@cache
def _decimal_point(code: str) -> str:
    from babel.numbers import get_decimal_symbol

    return get_decimal_symbol(code)


def amount(digits: str, language: Language) -> float | None:
    """None for what only looks like a number, such as a version or an address."""
    digits = re.sub("[ ']", "", digits)
    marks = re.findall("[.,]", digits)
    point = _decimal_point(language.code)
    if marks and (len(set(marks)) == 2 or not re.fullmatch(r"[1-9]\d{0,2}([.,]\d{2,3})*[.,]\d{3}", digits)):
        point = marks[-1]
    elif len(marks) > 1:
        point = "," if marks[0] == "." else "."
    # A float cannot tell longer runs of digits apart.
    if digits.count(point) > 1 or len(digits.replace("0", "")) > 15 or len(digits) > 20:
        return None
    return float(digits.replace("." if point == "," else ",", "").replace(",", "."))


def _han(match: re.Match[str]) -> str:
    total = section = digit = 0
    for value in (2 if char in "两兩" else int(unicodedata.numeric(char)) for char in match[0]):
        if value < 10:
            digit = digit * 10 + value
        elif value < 10_000:
            section, digit = section + (digit or 1) * value, 0
        else:
            total, section, digit = total + (section + digit) * value, 0, 0
    return str(total + section + digit)


@cache
def _spelled(code: str) -> dict[str, str]:
    """The numbers that are one word, for the languages whose compounds no library reads."""
    from unicode_rbnf import RbnfEngine

    with suppress(ValueError):
        engine = RbnfEngine.for_language(code)
        numbers = [*range(2, 21), *range(30, 101, 10)]
        return {word: str(n) for n in numbers for word in engine.format_number(n).text_by_ruleset.values()}
    return {}


@lru_cache(maxsize=100_000)
def is_number_word(word: str, language: Language) -> bool:
    word = word.lower()
    if language.code not in _COMPOUNDING:
        return language.spaced and language.code != "ko" and word in _spelled(language.code)
    if word in _IDIOM_WORDS:
        return language.code == "en"
    # Alone, these are more often an article, an adverb or a unit.
    if language.word(word).role == "one" or word in ("first", "second"):
        return False
    return bool(alpha2digit(word, language.code, 0) != word)


def in_digits(text: str, language: Language) -> str:
    if not language.spaced:
        return _HAN.sub(_han, text)
    if language.code not in _COMPOUNDING:
        return re.sub(r"\w+", lambda word: _spelled(language.code).get(word[0].lower(), word[0]), text)
    text = _FRACTION.sub(lambda m: f"{alpha2digit(m[1], 'en', 0) if m[1][1:] else 1}/{_PARTS[m[2].lower()]}", text)
    # A scale after digits is read with them; the bar keeps the library from joining it to what follows.
    text = re.sub(r"(?<=\d )(\w+)", r"\1|", text)
    text = alpha2digit(text, language.code, 2.5).replace("|", "")
    text = re.sub(r"[^\W\d]+", lambda word: _single(word[0], language), text)
    for pattern, digits in _IDIOMS:
        text = pattern.sub(digits, text)
    return text


def _single(word: str, language: Language) -> str:
    is_single = is_number_word(word, language) and word.lower() != "one"
    return str(alpha2digit(word, language.code, 0)) if is_single else word
