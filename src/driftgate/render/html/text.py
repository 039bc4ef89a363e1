"""Text for pages: people's values, the differences between two, and the terminal's sentences."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from markupsafe import Markup, escape
from msgspec import UNSET, json
from rapidfuzz.distance import Indel

from driftgate.files.json_text import as_text, encode
from driftgate.render.ansi import unpainted

MAX_CHARACTERS = 20_000
_LINE = 56
# A script without spaces is compared a character at a time.
_TOKEN = re.compile(r"(?:[\u0e00-\u0e7f\u3040-\u9fff]|\d+(?:[.,]\d+)+|[^\W\u0e00-\u0e7f\u3040-\u9fff]+|\S)\s*|\s+")
_ROW = re.compile("  \x1b\\[2m(.*?) *\x1b\\[0m (.*)")
_HEADING = re.compile("\x1b\\[1m(.*)\x1b\\[0m")


def percent(share: float | None) -> str:
    """Only all of them is 100%, and only none is 0%."""
    if share is None:
        return "n/a"
    shown = f"{100 * share:.1f}".removesuffix(".0")
    if shown == "100" and share < 1:
        return ">99.9%"
    if shown == "0" and share > 0:
        return "<0.1%"
    return f"{shown}%"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "n/a"
    if milliseconds < 0.1:
        return "<0.1 ms"
    return f"{milliseconds / 1000:,.2f} s" if milliseconds >= 999.5 else f"{round(milliseconds, 1):.3g} ms"


def line(value: Any, width: int = 200) -> str:
    text = as_text(value) if _is_there(value) else ""
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _is_there(value: Any) -> bool:
    return value is not None and value is not UNSET


def _laid_out(value: Any, margin: str) -> str:
    """As JSON, in which only what is too long for a line is broken up."""
    text = json.format(encode(value), indent=0).decode()
    inner = f"{margin}  "
    if len(text) <= _LINE or len(margin) > _LINE // 2 or not isinstance(value, dict | list):
        return text
    keys = [f"{encode(str(key)).decode()}: " for key in value] if isinstance(value, dict) else [""] * len(value)
    items = value.values() if isinstance(value, dict) else value
    lines = (f"{inner}{key}{_laid_out(item, inner)}" for key, item in zip(keys, items, strict=True))
    return f"{text[0]}{','.join(lines)}{margin}{text[-1]}"


def whole(value: Any) -> str:
    text = as_text(value) if _is_there(value) else ""
    if isinstance(value, dict | list) and len(text) <= MAX_CHARACTERS:
        text = _laid_out(value, "\n")
    rest = len(text) - MAX_CHARACTERS
    return text if rest <= 0 else f"{text[:MAX_CHARACTERS]}\n… and {rest:,} more characters, which the JSON has"


def differences(before: Any, after: Any) -> tuple[Markup, Markup]:
    """Both values, with the words that only one of them has marked."""
    old, new = _TOKEN.findall(whole(before)), _TOKEN.findall(whole(after))
    old_words, new_words = ([token.rstrip() for token in side] for side in (old, new))
    # Where only the spacing differs, that is what to show.
    steps = Indel.opcodes(old, new) if old_words == new_words else Indel.opcodes(old_words, new_words)
    left = _marked(old, [(step.tag != "equal", step.src_start, step.src_end) for step in steps], "del")
    return left, _marked(new, [(step.tag != "equal", step.dest_start, step.dest_end) for step in steps], "ins")


def _marked(tokens: list[str], stretches: list[tuple[bool, int, int]], tag: str) -> Markup:
    pieces = []
    for differs, start, end in stretches:
        text = "".join(tokens[start:end])
        marked = (text.rstrip() or text) if differs else ""
        pieces += [f"<{tag}>{escape(marked)}</{tag}>" if marked else "", escape(text[len(marked) :])]
    return Markup("".join(pieces))


class Section(NamedTuple):
    title: str
    rows: list[tuple[str, Markup]]


def _sentence(painted: str) -> Markup:
    quiet = re.sub("\x1b\\[2m(.*?)\x1b\\[0m", r'<span class="quiet">\1</span>', str(escape(painted.strip())))
    return Markup(re.sub(r"(?<=[\d%]) -&gt; (?=\d)", " → ", unpainted(quiet)).replace("   ", " · "))


def headline(lines: Iterable[str]) -> str:
    """A terminal report's first line, without its verdict."""
    return unpainted(next(iter(lines))).partition("  ")[2]


def facts(lines: Iterable[str], sections: int | None = None) -> list[Section]:
    """The titled rows of a terminal report, under their headings. Those before any heading come first."""
    found = [Section("", [])]
    for text in lines:
        if heading := _HEADING.fullmatch(text):
            if len(found) == sections:
                break
            found.append(Section(unpainted(heading[1]), []))
        elif row := _ROW.fullmatch(text):
            found[-1].rows.append((row[1], _sentence(row[2])))
    return found
