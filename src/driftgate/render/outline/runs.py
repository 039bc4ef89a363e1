"""Outlines of runs: of one contract, of a project, and of backends side by side."""

import shlex
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import msgspec

from driftgate.contracts.regtrace.golden_sets import GENERATOR
from driftgate.render.ansi import literal
from driftgate.render.comparisons import against_first, side_by_side_summary
from driftgate.render.outline.agents import regression_section
from driftgate.render.outline.model import (
    Item,
    Outline,
    Remedy,
    Section,
    Table,
    as_notes,
    blamed,
    error_section,
    gate_items,
)
from driftgate.render.parts import dollars, figure
from driftgate.render.properties import failure_facts
from driftgate.render.regression import regression_lines
from driftgate.render.run import case_note, failures, project_summary, reasons, tally
from driftgate.runs.pairs import is_failure
from driftgate.runs.project_record import ProjectRun
from driftgate.runs.record import RunRecord
from driftgate.runs.regression import Verdict
from driftgate.runs.results import CaseResult
from driftgate.runs.side_by_side import SideBySide
from driftgate.stats.intervals import Estimate

_MAX_ACCEPTED = 20
_GATES_ON_SINGLE_CASES = {"max_broken_cases", "max_failing_cases", "min_plausible_pass_rate"}


def project_outline(project: ProjectRun) -> Outline:
    sections = [
        error_section(error.contract, error.error, error.contract if PurePath(error.contract).suffix else None)
        for error in project.errors
    ]
    sections += [*map(run_section, project.runs), *map(regression_section, project.agents)]
    return Outline(project.status, project_summary(project), sections, project.notices)


def side_by_side_outline(found: SideBySide) -> Outline:
    sections = [error_section(error.contract, error.error) for error in found.errors]
    for entry, run in zip(found.backends, found.runs, strict=True):
        sections.append(section := run_section(run))
        section.name = entry.backend
        if entry.against_first:
            section.summary += f"; against the first {against_first(entry)}"
        section.notes = [f"p95 {figure(entry.latency_p95_ms, 1)} ms, cost {dollars(entry.cost_usd)}", *section.notes]
    return Outline(found.status, side_by_side_summary(found), sections, found.notices)


def estimates(intervals: dict[str, Estimate]) -> Table:
    rows = [
        [name, figure(e.value), f"{figure(e.low)} to {figure(e.high)}", f"{e.n:,}"] for name, e in intervals.items()
    ]
    return Table(["Metric", "Value", "95% interval", "Cases"], rows)


def run_section(record: RunRecord) -> Section:
    items = gate_items(record.checks)
    if record.mode != "fuzz":
        rest = (case for case in record.results if case.verdict not in ("failed", "errored"))
        items += (_case(case, record) for case in (*failures(record), *rest))
    notes = as_notes(regression_lines(record.regression, verbose=False)) if record.regression else []
    return Section(
        record.contract.name,
        record.status,
        tally(record),
        [*items, *_pairs(record)],
        record.contract.path,
        estimates(record.intervals),
        notes + record.notices,
        _remedy(record),
    )


def _case(case: CaseResult, record: RunRecord) -> Item:
    latency_ms = case.result.latency_ms if case.result else case.latency_ms
    item = Item("case", case.case_id, "pass", seconds=latency_ms and latency_ms / 1000)
    if case.verdict is None:
        item.status, item.reasons = "skip", ["it has no expected label"]
    elif case.verdict != "passed":
        item.status = "warn" if _is_excused(case, record) else blamed("error" if case.error else "fail", record.status)
        item.reasons = [*reasons(case), *filter(None, [case_note(case).removeprefix(" (").removesuffix(")")])]
        given = [turn.user for turn in case.turns] or case.input
        facts: dict[str, Any] = {"input": given, "expected": case.expected, "actual": case.output}
        item.facts = [(title, value) for title, value in facts.items() if value not in (None, msgspec.UNSET)]
    return item


def _is_excused(case: CaseResult, record: RunRecord) -> bool:
    """It is flaky, or the pinned baseline accepts that it fails."""
    if not record.regression or case.critical or case.error:
        return False
    is_pinned = record.regression.baseline_source == "pinned"
    return case.ever_passed or bool(is_pinned and case.before and case.before.passed is False)


def _pairs(record: RunRecord) -> Iterator[Item]:
    if record.properties:
        originals = {case.case_id: case for case in record.results}
        failed = {check.gate.partition(".")[0] for check in record.checks if check.status == "fail"}
        for pair in sorted(filter(is_failure, record.properties.pairs), key=lambda pair: pair.sample):
            *facts, (_, why) = failure_facts(pair, originals, None)
            status = blamed("error" if pair.error else "fail", "fail" if pair.property in failed else "pass")
            yield Item("pair", pair.id, status, [why], facts)


def _remedy(record: RunRecord) -> Remedy | None:
    """Offered only if a new baseline would mend a gate."""
    outcome = record.regression
    if record.passed or not outcome or not outcome.baseline_source:
        return None
    if not (gates := {check.gate for check in Verdict(record, outcome).checks if check.status == "fail"}):
        return None
    failing = set(outcome.failing)
    cases = [case for case in record.results if case.case_id in failing and not _is_excused(case, record)]
    where = record.contract.path or record.contract.name
    if any(case.error for case in cases) or not _can_be_typed(where) or where.startswith("-"):
        return None
    change = ["pin", "--contract", where]
    if (
        outcome.baseline_source == "pinned"
        and gates <= _GATES_ON_SINGLE_CASES
        and 0 < len(cases) <= _MAX_ACCEPTED
        and all(_can_be_typed(case.case_id) for case in cases)
    ):
        named = [word for case in cases for word in ("--case", case.case_id)]
        change = ["accept", "--contract", where, *named, "--reason", "WHY IT IS INTENDED"]
    lead = "If this change is intended, run this and commit the baseline file."
    if any(check.status == "fail" and check.gate not in gates for check in record.checks):
        lead += " The gates that do not look at the baseline must still hold."
    run = ["run", where, *(["--generate"] if record.backend.name == GENERATOR else [])]
    return Remedy(lead, [shlex.join(["driftgate", *words]) for words in (run, ["baseline", *change])])


def _can_be_typed(word: str) -> bool:
    return literal(word, 200) == word
