"""The demo's story, for the terminal. Every finding in it is read from a real report."""

import shlex
from collections.abc import Iterator

from driftgate.project.demo import AGENT, CHANGE, FUZZED, MANIFEST, Demo
from driftgate.render.ansi import literal, paint
from driftgate.render.outline import outline
from driftgate.render.outline.model import Item, Section
from driftgate.render.parts import badge, detail, heading


def demo_lines(demo: Demo) -> Iterator[str]:
    yield paint("A support agent, as it is deployed. Its results are pinned as the baseline.", "bold")
    yield from map(_verdict, outline(demo.before).sections)
    yield from heading("Someone lowers the refund limit, and tidies a line on the way.")
    for file, old, new in CHANGE:
        yield from (f"  {file:<14} {paint(f'- {old}', 'fail')}", f"  {'':<14} {paint(f'+ {new}', 'pass')}")

    yield from _step("1. The cases you wrote. A failure is asked again, to tell a break from noise.", "run")
    for section in outline(demo.cases).sections:
        yield _verdict(section)
        for case in (item for item in section.troubles() if item.kind == "case"):
            yield from _finding(case, "FLAKY" if case.status == "warn" else "BROKEN")

    yield from _step("2. Variants of those cases, which should not change the answer.", f"fuzz {FUZZED}")
    yield from _first(outline(demo.variants).sections[0], {"pair": "SHRUNK"})

    command = f"regression-check --agent {AGENT} --candidate {MANIFEST}"
    yield from _step("3. What it did for customers (made-up ones, traced a moment ago).", command)
    yield from _first(outline(demo.traces).sections[0], {"trace": "SUCH AS"})

    yield from heading("Each of these exits 1 in CI. To try them, or to see all of it in the dashboard:")
    yield from (f"  cd {literal(shlex.quote(str(demo.folder)))}", "  driftgate serve")
    yield from ("", "To start on your own app: driftgate init --python MODULE:FUNCTION")


def _step(title: str, command: str) -> Iterator[str]:
    yield from (*heading(title), paint(f"  $ driftgate {command}", "dim"))


def _verdict(section: Section) -> str:
    return f"  {badge(section.status)}  {paint(literal(section.name), 'bold')}: {literal(section.headline)}"


def _first(section: Section, words: dict[str, str]) -> Iterator[str]:
    yield _verdict(section)
    for item in [item for item in section.troubles() if item.kind in words][:1]:
        yield from _finding(item, words[item.kind])


def _finding(item: Item, word: str) -> Iterator[str]:
    yield f"    {paint(word, item.status)}  {literal(item.name)}"
    yield from (detail(title, value, None) for title, value in item.facts)
    yield detail("why", "; ".join(item.reasons), None)
