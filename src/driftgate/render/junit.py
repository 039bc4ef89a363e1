"""An outline as JUnit XML: a suite for each section, and a test for each item."""

import re
from collections import Counter
from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from driftgate.render.ansi import literal
from driftgate.render.outline.model import Item, Outline, Section
from driftgate.render.parts import VALUE_WIDTH

# JUnit has no warnings, and some readers fail a build on any failure, so what the gates allow is skipped.
_TAGS = {"fail": "failure", "error": "error", "warn": "skipped", "skip": "skipped"}
_WIDTH = 2000
# What XML 1.0 forbids and `literal` leaves.
_FORBIDDEN = re.compile("[\ud800-\udfff\ufffe\uffff]")


def junit(outline: Outline, verbose: bool = False) -> str:
    root = Element("testsuites", _counts("driftgate", (item for each in outline.sections for item in each.items)))
    # Readers drop a test whose names they have seen before, and it might be the one that failed.
    seen: Counter[tuple[str, str]] = Counter()
    for section in outline.sections:
        suite = SubElement(root, "testsuite", _counts(section.name, section.items))
        for item in section.items:
            seen[names := (literal(section.name), literal(item.title))] += 1
            test = SubElement(
                suite, "testcase", classname=names[0], name=names[1] + (f" ({seen[names]})" if seen[names] > 1 else "")
            )
            _fill(test, item, section, None if verbose else _WIDTH)
        SubElement(suite, "system-out").text = "\n".join(f"- {literal(n)}" for n in (section.headline, *section.notes))
    indent(root)
    text = _FORBIDDEN.sub(lambda match: f"\\u{ord(match[0]):04x}", tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def _counts(name: str, items: Iterable[Item]) -> dict[str, str]:
    tags = Counter(_TAGS.get(item.status) for item in items)
    counts = {"tests": tags.total(), "failures": tags["failure"], "errors": tags["error"], "skipped": tags["skipped"]}
    return {"name": literal(name)} | {key: str(count) for key, count in counts.items()}


def _fill(test: Element, item: Item, section: Section, width: int | None) -> None:
    test.set("time", f"{item.seconds or 0:.3f}")
    if section.file:
        test.set("file", literal(section.file))
    if tag := _TAGS.get(item.status):
        allowed = "did not hold, but does not fail the run: " if item.status == "warn" else ""
        lines = list(item.lines(width))
        if section.remedy and item.is_gate and item.status == "fail":
            lines += ["", section.remedy.lead, *section.remedy.commands]
        SubElement(test, tag, message=allowed + literal("; ".join(item.reasons), VALUE_WIDTH)).text = "\n".join(lines)
