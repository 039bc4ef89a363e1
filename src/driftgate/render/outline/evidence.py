"""Outlines of what weighs stored evidence: diffs, production checks, a judge's agreement, replays."""

from typing import TYPE_CHECKING

import msgspec

from driftgate.render import comparisons, diff, properties
from driftgate.render.outline.model import Item, Mark, Section, Table, as_notes, blamed, gate_items
from driftgate.render.outline.runs import estimates
from driftgate.render.parts import figure, signed
from driftgate.runs.agreement import Agreement
from driftgate.runs.diff_record import Diff
from driftgate.runs.replay_record import Replay

if TYPE_CHECKING:
    from driftgate.production.report import CheckReport


def diff_section(found: Diff) -> Section:
    items = gate_items(found.checks)
    is_text = not found.contract.labels
    for change in sorted(found.changes, key=lambda change: diff.judgement(change, is_text)):
        _, word, style = diff.judgement(change, is_text)
        status: Mark = "pass" if style == "pass" else blamed("error" if change.error else "fail", found.status)
        why = [change.error or word.lower()]
        facts = list(diff.change_facts(change, is_text))
        items.append(Item("case", change.case_id, "warn" if style == "warn" else status, why, facts))
    rows = [
        [name, figure(metric.baseline), figure(metric.candidate), signed(metric.delta)]
        for name, metric in found.metrics.items()
        if metric.delta is not None
    ]
    figures = Table(["Metric", "Baseline", "Candidate", "Change"], rows)
    notes = as_notes(diff.paired_lines(found.paired_test) if found.paired_test else ()) + found.notices
    return Section(
        found.contract.name, found.status, diff.diff_tally(found), items, found.contract.path, figures, notes
    )


def check_section(report: "CheckReport") -> Section:
    from driftgate.render import production

    figures = estimates(production.rates(report))
    others = {"ece": report.metrics.calibration.ece, **msgspec.structs.asdict(report.drift)}
    figures.rows += [[name, figure(value), "", ""] for name, value in others.items() if value is not None]
    contract, items = report.contract, gate_items(report.checks)
    return Section(
        contract.name, report.status, production.tally(report), items, contract.path, figures, report.notices
    )


def agreement_section(found: Agreement) -> Section:
    items = gate_items(found.checks)
    for each in found.disagreements:
        why = [f"you {'passed' if each.label else 'failed'} it, and the judge did not", each.reason]
        facts = [("input", each.input), ("actual", each.output)]
        items.append(Item("case", each.case_id, blamed("fail", found.status), why, facts))
    name = found.evaluator or found.contract.name
    summary = comparisons.agreement_summary(found)
    return Section(name, found.status, summary, items, found.contract.path, estimates(found.intervals), found.notices)


def replay_section(replay: Replay) -> Section:
    items = []
    for outcome in replay.outcomes:
        status, facts = properties.replayed(outcome, None)
        why = [facts.pop("why")] if "why" in facts else []
        items.append(Item("pair", outcome.id, status, why, list(facts.items())))
    summary = properties.replay_summary(replay)
    return Section(replay.source, replay.status, summary, items, replay.contract_path, notes=replay.notices)
