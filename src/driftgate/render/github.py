"""An outline as GitHub's workflow commands, which become annotations on a pull request."""

from collections.abc import Callable, Iterable, Iterator

from driftgate.render.ansi import literal
from driftgate.render.outline.model import Outline
from driftgate.render.parts import VALUE_WIDTH

_LEVELS = {"error": "error", "fail": "error", "warn": "warning", "pass": "notice", "skip": "notice"}
# GitHub shows this many of each level for a step, and drops the rest.
_MAX_OF_A_LEVEL = 10
_MAX_LINES = 12


def annotations(outline: Outline, locate: Callable[[str], str | None]) -> Iterator[str]:
    """Each section's verdict, then what did not hold. `locate` gives a file's path within the repository."""
    left = dict.fromkeys(_LEVELS.values(), _MAX_OF_A_LEVEL)

    def command(status: str, title: str, lines: Iterable[str], file: str | None) -> Iterator[str]:
        if left[level := _LEVELS[status]]:
            left[level] -= 1
            properties = {"title": literal(title, 200), "file": file and locate(file)}
            named = ",".join(f"{key}={_property(value)}" for key, value in properties.items() if value)
            yield f"::{level} {named}::{'%0A'.join(map(_data, list(lines)[:_MAX_LINES]))}"

    for section in outline.sections:
        remedy = [section.remedy.lead, *section.remedy.commands] if section.remedy else []
        title = f"{section.name}: {section.grade or section.status}"
        yield from command(section.status, title, [section.summary, *remedy], section.file)
    for section in outline.sections:
        for item in section.troubles():
            yield from command(item.status, f"{section.name}: {item.title}", item.lines(VALUE_WIDTH), section.file)


def _data(text: str) -> str:
    return literal(text).replace("%", "%25")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
