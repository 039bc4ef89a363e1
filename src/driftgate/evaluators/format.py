"""Whether an answer has the form of the expected one. Every sub-check that applies has to pass."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from driftgate.contracts.aspects import SubChecks
from driftgate.contracts.cases import fold
from driftgate.contracts.settings import Probability
from driftgate.evaluators.base import Evaluator, Grade, Subject
from driftgate.evaluators.json_answers import container_of, value_of
from driftgate.evaluators.structure import summarise
from driftgate.evaluators.text import UNSPACED, RegexMatch, word_count
from driftgate.files.json_text import BadJson, as_text, preview, unfence

_FORBIDDEN = (
    "as an ai",
    "as a language model",
    "as a large language model",
    "i am an ai",
    "i'm an ai",
    "my training data",
    "my knowledge cutoff",
    "i cannot",
    "i can't",
    "i am unable",
    "i'm unable",
    "i am not able",
    "i'm not able",
    "i don't know",
    "i do not know",
    "i am not sure",
    "i'm not sure",
    "i apologize",
    "i apologise",
    "i am sorry",
    "i'm sorry",
    "lorem ipsum",
)
_ANY_FORBIDDEN = re.compile(rf"(?:{'|'.join(_FORBIDDEN)})\b")
_MARKDOWN = {
    "heading": re.compile(r"^ {0,3}#{1,6} +\S", re.MULTILINE),
    "bulleted list": re.compile(r"^[ \t]*[-*+] +\S", re.MULTILINE),
    "numbered list": re.compile(r"^[ \t]*\d{1,3}[.)] +\S", re.MULTILINE),
    "code block": re.compile(r"^[ \t]*```", re.MULTILINE),
    "table": re.compile(r"^(?=.*\|)(?=.*---)[ |:-]+\r?$", re.MULTILINE),
}
_WORD = re.compile(r"[^\s,.;:!?()\[\]{}\"*`]{4,}")
_PATTERN_SIGNS = re.compile(r"^\^|\$$|\\[dwsb]|\.[*+]|\[\w-\w|\{\d+,?\d*\}")
_KINDS = {dict: "an object", list: "an array", str: "text", bool: "true or false", int: "a number", float: "a number"}


def _shape_faults(wanted: Any, got: Any, exact: bool, path: str = "$") -> Iterator[str]:
    """Null says nothing of a field's type, and an array may have any length."""
    if wanted is None:
        return
    if (kind := _KINDS.get(type(wanted))) != (found := _KINDS.get(type(got), "null")):
        yield f"{path} is {found}, expected {kind}"
    elif isinstance(wanted, dict):
        for key, item in wanted.items():
            yield from (
                _shape_faults(item, got[key], exact, f"{path}.{key}") if key in got else [f"{path}.{key} is missing"]
            )
        yield from (f"{path}.{key} is not expected" for key in got if exact and key not in wanted)
    elif isinstance(wanted, list) and wanted:
        for index, item in enumerate(got):
            models = [*wanted[index : index + 1], *wanted[:20]]
            if all(any(_shape_faults(model, item, exact)) for model in models):
                yield from _shape_faults(models[0], item, exact, f"{path}[{index}]")


def _forbidden_in(text: str) -> list[str]:
    text = text.lower().replace("’", "'")
    return [m[0] for m in _ANY_FORBIDDEN.finditer(text) if not text[max(m.start() - 1, 0) : m.start()].isalnum()]


class _Answer(NamedTuple):
    """An answer beside the expected one. `wanted_json` is None unless that is a JSON object or array."""

    subject: Subject
    text: str
    wanted: str
    wanted_json: Any
    is_pattern: bool


class Format(Evaluator, frozen=True, kw_only=True):
    """Each sub-check returns its fault, "" if it has none, or None if it does not apply."""

    sub_checks: SubChecks = SubChecks()
    length_tolerance: Probability = 0.2
    strict_json: bool = False
    # The share of the expected answer's words that `required_fields` asks for.
    threshold: Probability = 0.7

    @property
    def reads_expected(self) -> bool:
        return True

    def grade(self, subject: Subject) -> Grade:
        expected = subject.case.expected
        wanted = "" if expected is None else as_text(expected)
        wanted_json = container_of(expected)
        text = as_text(subject.output)
        if wanted and wanted.strip() == text.strip():
            return Grade(True, "is the expected answer")
        is_pattern = wanted_json is None and _is_pattern(wanted) and self.sub_checks.regex_match
        answer = _Answer(subject, text, wanted, wanted_json, is_pattern)
        results = {
            name: getattr(self, f"_{name}")(answer)
            for name in SubChecks.__struct_fields__
            if getattr(self.sub_checks, name)
        }
        faults = [f"{name}: {fault}" for name, fault in results.items() if fault]
        passed = [name for name, fault in results.items() if fault == ""]
        skipped = ", ".join([name for name, fault in results.items() if fault is None])
        note = f"; skipped, as they do not apply: {skipped}" if skipped else ""
        if not faults and not passed:
            return Grade(True, f"no sub-check applies{note}", skipped=True)
        if not text.strip():
            return Grade(False, f"the answer is empty{note}", 0.0)
        reason = "; ".join(faults) or f"passed {', '.join(passed)}"
        return Grade(not faults, reason + note, len(passed) / (len(passed) + len(faults)))

    def _length(self, answer: _Answer) -> str | None:
        if not answer.wanted or answer.wanted_json is not None or answer.is_pattern:
            return None
        wanted, got = word_count(answer.wanted), word_count(answer.text)
        if abs(got - wanted) <= wanted * self.length_tolerance + 1e-9:
            return ""
        return f"{got} words, expected {wanted} give or take {self.length_tolerance:.0%}"

    def _json_validity(self, answer: _Answer) -> str | None:
        if answer.wanted_json is None and (answer.wanted or not unfence(answer.text).lstrip().startswith(("{", "["))):
            return None
        if self.strict_json and unfence(answer.text) != answer.text:
            return "the JSON is inside a code fence"
        try:
            value_of(answer.text)
        except BadJson as error:
            return f"not JSON: {error}"
        return ""

    def _json_schema(self, answer: _Answer) -> str | None:
        if answer.wanted_json is None:
            return None
        if (got := container_of(answer.text)) is None:
            return "not a JSON object or array"
        return summarise(list(_shape_faults(answer.wanted_json, got, self.strict_json)))

    def _markdown_structure(self, answer: _Answer) -> str | None:
        if answer.wanted_json is not None or answer.is_pattern:
            return None
        wanted = [name for name, pattern in _MARKDOWN.items() if pattern.search(answer.wanted)]
        missing = [f"no {name}" for name in wanted if not _MARKDOWN[name].search(answer.text)]
        if "code block" in wanted and len(_MARKDOWN["code block"].findall(answer.text)) % 2:
            missing.append("a code block is not closed")
        return ", ".join(missing) if wanted else None

    def _required_fields(self, answer: _Answer) -> str | None:
        if isinstance(answer.wanted_json, dict) and answer.wanted_json:
            got = container_of(answer.text)
            missing = [key for key in answer.wanted_json if not isinstance(got, dict) or key not in got]
            return summarise([f"{preview(key)} is missing" for key in missing])
        if answer.wanted_json is not None or answer.is_pattern or not (wanted := _words(answer.wanted)):
            return None
        absent = wanted - _words(answer.text)
        if 1 - len(absent) / len(wanted) >= self.threshold - 1e-9:
            return ""
        return f"lacks {len(absent)} of {len(wanted)} expected words: {preview(', '.join(sorted(absent)))}"

    def _forbidden_content(self, answer: _Answer) -> str | None:
        found = _forbidden_in(answer.text)
        allowed = _forbidden_in(answer.wanted) if found else []
        return ", ".join([f"says {preview(phrase)}" for phrase in dict.fromkeys(found) if phrase not in allowed])

    def _regex_match(self, answer: _Answer) -> str | None:
        if not answer.is_pattern:
            return None
        grade = RegexMatch(pattern=answer.wanted.strip()).grade(answer.subject)
        return "" if grade.passed else grade.reason


def _words(text: str) -> set[str]:
    text = fold(text)
    return set(
        _WORD.findall(text)
        if text.isascii()
        else UNSPACED.findall(text) + _WORD.findall(UNSPACED.sub(" ", text).replace("’", "'"))
    )


def _is_pattern(text: str) -> bool:
    """Prose is often a valid regular expression too, so only what is plainly written as one counts."""
    has_sign = any(sign in text for sign in "^$\\*+[{") and _PATTERN_SIGNS.search(text.strip())
    is_prose = "\n" in text.strip() or "**" in text or re.search(r"\d ?\$$", text) if has_sign else True
    return not is_prose and not any(RegexMatch(pattern=text.strip()).faults())
