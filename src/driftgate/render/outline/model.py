"""The parts of an outline. All text in them is plain: each format escapes it in its own way."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import msgspec

from driftgate.render.ansi import literal, unpainted
from driftgate.runs.checks import Check

# `warn` did not hold, and the verdict allows that. `skip` was not judged.
Mark = Literal["error", "fail", "warn", "pass", "skip"]
WORST_FIRST = ("error", "fail", "warn", "pass", "skip")
RED = ("error", "fail")


class Item(msgspec.Struct, gc=False):
    """One thing that held or did not, such as a gate or a case. Its kind and name are unique in its section."""

    kind: str
    name: str
    status: Mark
    reasons: Sequence[str] = ()
    facts: Sequence[tuple[str, Any]] = ()
    seconds: float | None = None

    @property
    def title(self) -> str:
        return f"{self.kind}[{self.name}]" if self.name else self.kind

    @property
    def is_gate(self) -> bool:
        return self.kind in ("gate", "warning", "verdict")

    def lines(self, width: int | None = None) -> Iterator[str]:
        facts = (*(("why", reason) for reason in self.reasons), *self.facts)
        return (f"{title}: {literal(value, width)}" for title, value in facts)


class Table(msgspec.Struct):
    titles: list[str]
    rows: list[list[str]]


class Remedy(msgspec.Struct):
    """Commands for a shell, and a sentence of ours that introduces them."""

    lead: str
    commands: list[str]


class Section(msgspec.Struct):
    """A contract, an agent or a backend."""

    name: str
    status: Mark
    summary: str
    items: list[Item] = []
    file: str | None = None
    figures: Table | None = None
    notes: list[str] = []
    remedy: Remedy | None = None
    # A finer word than its status, such as `high risk`.
    grade: str | None = None

    @property
    def headline(self) -> str:
        return f"{self.grade}. {self.summary}" if self.grade else self.summary

    def troubles(self) -> list[Item]:
        """Gates first, and then the worst; but no gate that only repeats the summary."""
        found = [item for item in self.items if item.status not in ("pass", "skip")]
        found = [item for item in found if not item.is_gate or item.reasons != [self.summary]]
        return sorted(found, key=lambda item: (not item.is_gate, item.status == "warn"))


class Outline(msgspec.Struct):
    status: Mark
    summary: str
    sections: list[Section]
    notes: list[str] = []


def gate_items(checks: Iterable[Check]) -> list[Item]:
    return [Item("gate" if c.level == "requirement" else "warning", c.gate, c.status, [c.message]) for c in checks]


def error_section(name: str, message: str, file: str | None = None) -> Section:
    return Section(name, "error", "could not be evaluated", [Item("verdict", "", "error", message.split("\n"))], file)


def blamed(status: Mark, section_status: str) -> Mark:
    """A failure that the gates allow is a warning."""
    return status if section_status in RED else "warn"


def as_notes(lines: Iterable[str]) -> list[str]:
    """What a terminal report says, without its colour and alignment."""
    titled = (re.sub(r"^  \x1b\[2m(\w+) *\x1b\[0m", r"\1:", line) for line in lines)
    return [text for line in titled if (text := unpainted(line).strip())]
