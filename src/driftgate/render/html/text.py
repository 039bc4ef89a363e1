"""Text for pages: people's values, the differences between two, and the terminal's sentences."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from markupsafe import Markup, escape
from msgspec import UNSET
from rapidfuzz.distance import Indel

from driftgate.files.json_text import as_text, encode, indent
from driftgate.render.ansi import unpainted

MAX_CHARACTERS = 20_000
# A script without spaces is compared a character at a time.
_TOKEN = re.compile(r"(?:[\u0e00-\u0e7f\u3040-\u9fff]|\d+(?:[.,]\d+)+|[^\W\u0e00-\u0e7f\u3040-\u9fff]+|\S)\s*|\s+")
_ROW = re.compile("  \x1b\\[2m(.*?) *\x1b\\[0m (.*)")
_HEADING = re.compile("\x1b\\[1m(.*)\x1b\\[0m")


def percent(share: float | None) -> str:
    """Only all of them is 100%, and only none is 0%."""
    if share is None:
        return "n/a"
    shown = f"{100 * share:.1f}".removesuffix(".0")
    return {"100": "100%" if share >= 1 else ">99.9%", "0": "<0.1%" if share > 0 else "0%"}.get(shown, f"{shown}%")


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "n/a"
    return f"{milliseconds / 1000:,.2f} s" if milliseconds >= 1000 else f"{round(milliseconds, 1):.3g} ms"


def line(value: Any, width: int = 200) -> str:
    text = as_text(value) if _is_there(value) else ""
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _is_there(value: Any) -> bool:
    return value is not None and value is not UNSET


def whole(value: Any) -> str:
    """Data is indented, once it is too long for a line."""
    text = as_text(value) if _is_there(value) else ""
    if isinstance(value, dict | list) and 60 < len(text) <= MAX_CHARACTERS:
        text = indent(encode(value)).decode()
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
