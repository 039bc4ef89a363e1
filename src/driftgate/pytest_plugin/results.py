"""One run for a whole pytest session, however many processes it has, and what it means for each test."""

from collections.abc import Callable
from pathlib import Path

import msgspec
from filelock import FileLock

from driftgate.backends.exit_guard import exit_guarded
from driftgate.errors import DriftgateError, describe
from driftgate.project.config import Project
from driftgate.project.options import Options
from driftgate.project.running import run_project
from driftgate.redaction import Redactor
from driftgate.render.ansi import literal, literal_lines
from driftgate.render.outline.agents import regression_section
from driftgate.render.outline.model import RED, Mark, Section
from driftgate.render.outline.runs import run_section
from driftgate.render.parts import MAX_LISTED, VALUE_WIDTH
from driftgate.sdk.api import Logged, wait_for

VERDICT = "verdict"
Outcome = tuple[Mark, str]


class Results(msgspec.Struct):
    """By a contract's path or an agent's key, and then by a test's title. `error` stands for all that is missing."""

    outcomes: dict[str, dict[str, Outcome]] = {}
    error: str = "an earlier attempt at this run ended its process"

    def of(self, unit: str, title: str) -> Outcome:
        if (own := self.outcomes.get(unit)) is None:
            return "error", literal_lines(self.error)
        if title in own or own[VERDICT][0] == "error":
            return own.get(title, own[VERDICT])
        if title.startswith("case["):
            return "error", "the case was removed after the tests were collected"
        return "skip", "this gate did not apply"


def agent_key(name: str) -> str:
    return f"agent {name}"


def run(project: Project, options: Options) -> Results:
    try:
        with exit_guarded(Logged().say):
            found = wait_for(run_project(project, options, Logged()))
    # User code that calls `sys.exit(0)` must not end the session as a pass.
    except (Exception, SystemExit, BaseExceptionGroup) as error:
        return Results(error=Redactor().text(str(error) if isinstance(error, DriftgateError) else describe(error)))
    outcomes = {str(record.contract.path): _outcomes(run_section(record)) for record in found.runs}
    outcomes |= {agent_key(report.agent_name): _outcomes(regression_section(report)) for report in found.agents}
    for each in found.errors:
        unit = agent_key(each.contract) if each.is_agent else each.contract
        outcomes[unit] = {VERDICT: ("error", literal_lines(each.error))}
    return Results(outcomes, "it was not run")


def _outcomes(section: Section) -> dict[str, Outcome]:
    lines = [literal(section.headline)]
    for item in [item for item in section.troubles() if item.status in RED][:MAX_LISTED]:
        lines.append(literal(f"- {item.title}: {'; '.join(item.reasons)}", VALUE_WIDTH))
    lines += ["", section.remedy.lead, *section.remedy.commands] if section.remedy else []
    items = {item.title: (item.status, "\n".join(item.lines(VALUE_WIDTH))) for item in section.items}
    return items | {VERDICT: ("fail" if section.status in RED else "pass", "\n".join(lines))}


def once(file: Path, work: Callable[[], Results]) -> Results:
    """The first process to come does the work, and the others wait for what it finds."""
    file.parent.mkdir(exist_ok=True)
    with FileLock(file.with_suffix(".lock")):
        if not file.exists():
            # If this process dies, the next must not pay for the answers again.
            file.write_bytes(msgspec.json.encode(Results()))
            file.write_bytes(msgspec.json.encode(work()))
        return msgspec.json.decode(file.read_bytes(), type=Results)
