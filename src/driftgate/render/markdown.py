"""An outline as Markdown, short enough for a pull-request comment."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from driftgate.render.ansi import literal
from driftgate.render.outline.model import Item, Outline, Section

# GitHub refuses a comment of more than 65,536 characters.
MAX_BYTES = 60_000
_MARKS = {"pass": "✅ PASS", "warn": "⚠️ WARN", "fail": "❌ FAIL", "error": "⛔ ERROR", "skip": "➖ SKIP"}
# All but words and the signs that mean nothing where they stand.
_SPECIAL = re.compile(r"""[^\w \-.,;:?'"/=+%()] | (?<![^\W_])_ | _(?![^\W_]) | :(?!\ ) | (?<=www)\.""", re.X | re.I)
_ENDS_IN_LINK = re.compile(r"(.*) (https?://[\w.:/~%\[\]-]+)", re.ASCII)
_CUT = "\n\nThe rest is cut off; the JSON report has all of it.\n"


class _Extent(NamedTuple):
    """How many rows of each table, and how many characters of each text."""

    rows: int | None
    width: int | None


_ALL = _Extent(None, None)
_SHORTER_AND_SHORTER = (_Extent(15, 300), _Extent(5, 120), _Extent(1, 80), _Extent(0, 80))


def markdown(outline: Outline, verbose: bool = False) -> str:
    """`verbose` lifts the limit on its size. Otherwise details give way first, and the verdicts last."""
    if verbose:
        return "\n".join(_Writer(_ALL).document(outline))
    for extent in _SHORTER_AND_SHORTER:
        lines, size = [], len(_CUT)
        for line in _Writer(extent).document(outline):
            if (size := size + len(line.encode(errors="backslashreplace")) + 1) > MAX_BYTES:
                break
            lines.append(line)
        else:
            return "\n".join(lines)
    return "\n".join(lines) + _CUT


def _code(value: Any, width: int | None) -> str:
    """Someone's text, in which no markup, link or mention takes effect."""
    text = _SPECIAL.sub(lambda match: f"&#{ord(match[0])};", literal(value, width))
    # Addresses are linked after entities are read, unless something stands in between.
    return f"<code>{text.replace('&#64;', '&#64;<!-- -->')}</code>" if text else ""


class _Writer:
    def __init__(self, extent: _Extent) -> None:
        self._rows, self._width = extent

    def document(self, outline: Outline) -> Iterator[str]:
        # A verdict always comes first: that is what a reader sees, and how an earlier report is recognised.
        is_lone = len(outline.sections) == 1
        yield from (
            self._section(outline.sections[0]) if is_lone else (f"# {_MARKS[outline.status]}: {outline.summary}", "")
        )
        yield from self._notes(outline.notes, links=True)
        if not is_lone:
            for section in outline.sections:
                yield from self._section(section)
        # A blank line, for whatever is added after it.
        yield ""

    def _text(self, value: Any) -> str:
        return _code(value, self._width)

    def _section(self, section: Section) -> Iterator[str]:
        # A summary is a sentence of ours, but may quote a name.
        summary = _code(section.headline, 400).removeprefix("<code>").removesuffix("</code>")
        yield from (f"## {_MARKS[section.status]} {_code(section.name, 100)}: {summary}", "")
        if self._rows == 0:
            return
        troubles = section.troubles()
        for verdict in (item for item in troubles if item.kind == "verdict"):
            yield from self._notes(verdict.reasons)
        yield from self._items([item for item in troubles if item.is_gate and item.kind != "verdict"])
        for _, items in groupby(_by_kind([item for item in troubles if not item.is_gate]), lambda item: item.kind):
            yield from self._items(list(items))
        if remedy := section.remedy:
            yield from (remedy.lead, "", "```sh", *remedy.commands, "```", "")
        yield from self._notes(section.notes)
        held = [item for item in section.items if item.kind in ("gate", "warning") and item.status == "pass"]
        figures = section.figures
        rows = [list(map(self._text, row)) for row in figures.rows[: self._rows]] if figures else []
        if rows or held:
            yield "<details>"
            yield from ("<summary>Figures, and the gates that hold</summary>", "")
            yield from _table(figures.titles, rows, len(figures.rows)) if figures else ()
            yield from self._items(held)
            yield from ("</details>", "")

    def _items(self, items: Sequence[Item]) -> Iterator[str]:
        if not items:
            return
        shown = items[: self._rows]
        titles = list(dict.fromkeys(title for item in shown for title, _ in item.facts))
        rows = []
        for item in shown:
            facts = {title: self._text(value) or "(empty)" for title, value in item.facts}
            why = "<br>".join(map(self._text, item.reasons[: self._rows]))
            mark = _MARKS[item.status].replace(" ", "\N{NO-BREAK SPACE}")
            rows.append([mark, self._text(item.name), *(facts.get(t, "") for t in titles), why])
        kind = "gate" if shown[0].is_gate else shown[0].kind
        yield from _table(["", *map(str.capitalize, (kind, *titles)), "Why"], rows, len(items))

    def _notes(self, notes: Sequence[str], *, links: bool = False) -> Iterator[str]:
        """`links` is for notes that quote no case or answer, such as where a run was uploaded."""
        shown = notes[: self._rows and 3 * self._rows]
        for note in shown:
            text, link = found.groups() if links and (found := _ENDS_IN_LINK.fullmatch(note)) else (note, None)
            yield f"- {_code(text, self._width and 4 * self._width)}" + (f" <{link}>" if link else "")
        if len(shown) < len(notes):
            yield f"- And {len(notes) - len(shown):,} more."
        if notes:
            yield ""


def _by_kind(items: list[Item]) -> list[Item]:
    kinds = list(dict.fromkeys(item.kind for item in items))
    return sorted(items, key=lambda item: kinds.index(item.kind))


def _table(titles: list[str], rows: list[list[str]], total: int) -> Iterator[str]:
    if rows:
        yield from (f"| {' | '.join(cells)} |" for cells in (titles, ["---"] * len(titles), *rows))
        yield from ("", f"And {total - len(rows):,} more.", "") if len(rows) < total else ("",)
