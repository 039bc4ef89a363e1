"""Checks on the answer's text."""

import itertools
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from driftgate.contracts.settings import Count, Faults, Text
from driftgate.evaluators.base import CannotJudge, Evaluator, Grade, Subject
from driftgate.evaluators.json_answers import container_of
from driftgate.evaluators.structure import Matching, differences
from driftgate.files.json_text import BadJson, Spelled, as_text, parse, preview

REGEX_TIMEOUT_S = 2.0
Texts = Text | Annotated[list[Text], Meta(min_length=1)]
# In scripts without spaces, each character counts as a word.
UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")
# Models write typographic quotes and hyphens, and marks that do not show.
_AS_TYPED = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011", "''\"\"--", "\xad\u200b\u2060\ufeff")


def word_count(text: str) -> int:
    return len((text if text.isascii() else UNSPACED.sub(" x ", text)).split())


def _normal(text: str, ignore_case: bool) -> str:
    """Text that looks the same compares the same, however its accents, line ends and spaces are stored."""
    text = unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\xa0", " ")
    return text.casefold() if ignore_case else text


class Equals(Evaluator, frozen=True, kw_only=True):
    shorthand = "value"
    value: Any = None
    ignore_case: bool = False
    trim: bool = True

    @classmethod
    def expand(cls, written: Any) -> Any:
        settings = super().expand(written)
        if isinstance(value := settings.get("value"), Spelled) and not isinstance(value.value, bool):
            return settings | {"value": value.text}
        return settings

    @property
    def needs_expected(self) -> bool:
        return self.value is None

    def grade(self, subject: Subject) -> Grade:
        wanted = subject.case.expected if self.value is None else self.value
        got = subject.output
        if isinstance(wanted, str) and isinstance(got, str):
            return self._compare_text(wanted, got)
        # A table cell or a model holds 42 as "42", so text beside a value is read as JSON.
        if not any(differences(self._as_value(wanted), self._as_value(got), Matching())):
            return Grade(True, "equals the expected value")
        return Grade(False, f"expected {preview(wanted)}, got {preview(got)}")

    @staticmethod
    def _as_value(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        try:
            return parse(value.lower() if value.strip().lower() in ("true", "false") else value, unique_keys=True)
        except BadJson:
            return value

    def _compare_text(self, wanted: str, got: str) -> Grade:
        left, right = (_normal(text.strip() if self.trim else text, self.ignore_case) for text in (wanted, got))
        if left == right:
            return Grade(True, "equals the expected text")
        if left.casefold() == right.casefold():
            return Grade(False, "differs in letter case only; `ignore_case: true` would allow that")
        shared = sum(1 for _ in itertools.takewhile(bool, map(str.__eq__, left, right)))
        start = left.rfind(" ", 0, shared) + 1
        place = f"after {preview('…' * (start > 25) + left[:start][-25:])} " if start else ""
        return Grade(False, f"{place}expected {preview(left[start:])}, got {preview(right[start:])}")


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _searchable(text: str, ignore_case: bool) -> str:
    return _normal(text if text.isascii() else text.translate(_AS_TYPED), ignore_case)


class _Search(Evaluator, frozen=True, kw_only=True):
    shorthand = "value"
    where: Literal["output", "context"] = field(default="output", name="in")

    def searched(self, subject: Subject) -> Any:
        return subject.required_context() if self.where == "context" else subject.output

    def found(self, needles: list[str], subject: Subject, ignore_case: bool) -> list[str]:
        value = self.searched(subject)
        # JSON escapes quotes, accents and line breaks, so the strings inside it are searched as they are too.
        texts = [_searchable(text, ignore_case) for text in (as_text(value), *_strings(container_of(value)))]
        # A phrase may be wrapped over two lines.
        haystacks = [*texts, *(" ".join(text.split()) for text in texts)]
        return [needle for needle in needles if any(_searchable(needle, ignore_case) in text for text in haystacks)]


def _listed(needles: list[str]) -> str:
    return ", ".join(map(preview, needles))


class Contains(_Search, frozen=True, kw_only=True):
    value: Texts | None = None
    ignore_case: bool = False

    @property
    def needs_expected(self) -> bool:
        return self.value is None

    def grade(self, subject: Subject) -> Grade:
        wanted = self.value or subject.case.expected
        needles = [as_text(needle) for needle in (wanted if isinstance(wanted, list) else [wanted])]
        if not needles or not all(needles if self.value else map(str.strip, needles)):
            raise CannotJudge("`expected` is empty, and every answer contains that; use `equals`")
        found = self.found(needles, subject, self.ignore_case)
        if missing := [needle for needle in needles if needle not in found]:
            hint = "; only the letter case differs" if self.found(missing, subject, True) == missing else ""
            return Grade(False, f"the {self.where} lacks {_listed(missing)}{hint}", len(found) / len(needles))
        return Grade(True, f"the {self.where} contains {_listed(needles)}")


class NotContains(_Search, frozen=True, kw_only=True):
    value: Texts
    # A forbidden phrase is no less forbidden at the start of a sentence.
    ignore_case: bool = True

    def grade(self, subject: Subject) -> Grade:
        needles = self.value if isinstance(self.value, list) else [self.value]
        if found := self.found(needles, subject, self.ignore_case):
            return Grade(False, f"the {self.where} contains {_listed(found)}")
        return Grade(True, f"the {self.where} does not contain {_listed(needles)}")


@cache
def _compiled(pattern: str, ignore_case: bool) -> Any:
    import regex

    try:
        return regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
    except regex.error as error:
        raise ValueError(str(error)) from error


class RegexMatch(_Search, frozen=True, kw_only=True):
    shorthand = "pattern"
    pattern: Text
    ignore_case: bool = False

    def faults(self) -> Faults:
        try:
            _compiled(self.pattern, self.ignore_case)
        except ValueError as error:
            yield "pattern", f"not a valid regular expression: {error}"

    def grade(self, subject: Subject) -> Grade:
        value, pattern = self.searched(subject), _compiled(self.pattern, self.ignore_case)
        texts = [as_text(value), *(_strings(value) if self.where == "context" else ())]
        spellings = dict.fromkeys([*texts, *(_normal(text, False) for text in texts)])
        try:
            match = any(pattern.search(text, timeout=REGEX_TIMEOUT_S) for text in spellings)
        except TimeoutError:
            raise CannotJudge(f"/{self.pattern}/ took more than {REGEX_TIMEOUT_S:g} s; simplify it") from None
        return Grade(match, f"the {self.where} {'matches' if match else 'does not match'} /{self.pattern}/")


class LengthCheck(Evaluator, frozen=True, kw_only=True):
    min: Count | None = None
    max: Count | None = None
    unit: Literal["characters", "words"] = "characters"

    def faults(self) -> Faults:
        if self.min is None and self.max is None:
            yield "", "checks nothing; set `min` or `max`"
        elif self.max is not None and (self.min or 0) > self.max:
            yield "min", "is larger than `max`"

    def grade(self, subject: Subject) -> Grade:
        text = _normal(as_text(subject.output), False)
        if self.min and text.isspace():
            return Grade(False, "the answer is blank")
        length = word_count(text) if self.unit == "words" else len(text)
        if length < (self.min or 0):
            return Grade(False, f"{length} {self.unit}, fewer than the minimum of {self.min}")
        if self.max is not None and length > self.max:
            return Grade(False, f"{length} {self.unit}, more than the maximum of {self.max}")
        return Grade(True, f"{length} {self.unit}")
