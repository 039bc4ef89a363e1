"""A run for the terminal: the verdict first, then the figures, then each failure and why."""

from collections.abc import Iterator
from typing import Any

from driftgate.render import parts
from driftgate.render.agent_checks import regression_lines
from driftgate.render.ansi import literal, paint
from driftgate.render.parts import badge, detail, figure, plural, row, with_interval
from driftgate.runs.project_record import ProjectRun
from driftgate.runs.record import RunRecord
from driftgate.runs.results import CaseResult

_MAX_LABELS_SHOWN = 8


def run_lines(record: RunRecord, verbose: bool = False) -> Iterator[str]:
    yield from _body(record, verbose)
    yield from parts.closing_line(record.status, record.checks)


def project_summary(project: ProjectRun) -> str:
    errors = [error for error in project.errors if not error.is_upload]
    unchecked = sum(error.is_agent for error in errors)
    sizes = {"contract": len(project.runs) + len(errors) - unchecked, "agent": len(project.agents) + unchecked}
    among = " and ".join(plural(size, kind) for kind, size in sizes.items() if size)
    failed = sum(not run.passed for run in project.runs) + sum(agent.fails() for agent in project.agents)
    counts = {"failed": failed, "could not be evaluated": len(errors)}
    troubles = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    unsent = "; the upload failed" if len(errors) < len(project.errors) else ""
    return (f"of {among}, {troubles}" if troubles else f"{among} passed") + unsent


def project_lines(project: ProjectRun, verbose: bool = False) -> Iterator[str]:
    total = len(project.runs) + len(project.agents) + len(project.errors)
    if total == 1 and project.runs and not project.notices:
        yield from run_lines(project.runs[0], verbose)
        return
    summary = project_summary(project)
    yield f"{badge(project.status)}  {summary}"
    yield from (f"  {badge('error')}  {literal(error.contract)}" for error in project.errors)
    for run in project.runs:
        yield ""
        yield from _body(run, verbose)
    for agent in project.agents:
        yield ""
        yield from regression_lines(agent, verbose)
    yield from parts.notices_section(project.notices)
    yield from parts.verdict_lines(project.status, summary)


def _body(record: RunRecord, verbose: bool) -> Iterator[str]:
    yield f"{badge(record.status)}  {paint(literal(record.contract.name), 'bold')}: {tally(record)}"
    yield ""
    yield from figure_lines(record)
    yield from provenance_lines(record)
    if record.regression:
        from driftgate.render.regression import regression_lines

        yield from regression_lines(record.regression, verbose)
    if record.mode != "fuzz":
        yield from _tables(record, verbose)
    yield from parts.checks_section(record.checks, verbose)
    if record.mode != "fuzz":
        yield from _cases(record, verbose)
    if record.properties:
        from driftgate.render.properties import properties_lines

        yield from properties_lines(record.properties, record.results, verbose)
    yield from parts.notices_section(record.notices)


def _tables(record: RunRecord, verbose: bool) -> Iterator[str]:
    metrics, labels = record.metrics, record.contract.labels
    if (
        (found := metrics.classification)
        and found.n
        and (verbose or (metrics.counts.failed and len(labels) <= _MAX_LABELS_SHOWN))
    ):
        yield from parts.heading("Expected (rows) and selected (columns)")
        rows = [
            [
                label,
                *(f"{found.confusion.get(label, {}).get(other, 0):,}" for other in labels),
                *map(figure, (own.recall, own.precision)),
            ]
            for label, own in found.per_label.items()
        ]
        yield from parts.table(["", *labels, "recall", "precision"], rows)
    gated = any(check.metric == "ece" and check.status != "pass" for check in record.checks)
    if metrics.calibration and (verbose or gated or metrics.counts.failed):
        yield from parts.reliability_table(metrics.calibration)
    if metrics.routes:
        yield from parts.heading("Policy")
        rows = [
            [f"{r.route_index}: {r.action}", f"{r.n:,}", figure(r.share), figure(r.accuracy)] for r in metrics.routes
        ]
        yield from parts.table(["route", "answers", "share", "accuracy"], rows)


def _cases(record: RunRecord, verbose: bool) -> Iterator[str]:
    heading, shown = parts.listed("Failures", failures(record), verbose)
    yield from heading
    for case in shown:
        yield from _failure(case, None if verbose else parts.VALUE_WIDTH)
    if verbose:
        heading, shown = parts.listed("Passed", [case for case in record.results if case.verdict == "passed"], verbose)
        yield from heading
        for case in shown:
            yield f"  {badge('pass')}  {literal(case.case_id)}: {literal(case.output, 70)}"
            yield from (detail(found.verdict, f"{found.name}: {found.reason}", None) for found in case.evaluations)


def tally(record: RunRecord) -> str:
    counts, tallies = record.metrics.counts, []
    unlabeled = counts.total - counts.passed - counts.failed - counts.errored
    flaky = sum(case.verdict == "failed" and case.ever_passed for case in record.results) if record.regression else 0
    others = {"failed": counts.failed - flaky, "flaky": flaky, "errored": counts.errored, "unlabeled": unlabeled}
    rest = "".join(f", {count:,} {what}" for what, count in others.items() if count)
    if record.mode != "fuzz":
        tallies.append(f"{counts.passed:,} of {plural(counts.total, 'case')} passed{rest}")
    if run := record.properties:
        held = sum(not pair.violations and not pair.error for pair in run.pairs)
        tallies.append(f"{held:,} of {plural(len(run.pairs), 'changed request')} held")
    if record.regression and (broken := record.regression.broken):
        tallies.append(f"{len(broken):,} broken since the baseline")
    return "; ".join(tallies)


def figure_lines(record: RunRecord) -> Iterator[str]:
    metrics, intervals = record.metrics, record.intervals
    if found := metrics.classification:
        yield row("accuracy", with_interval(intervals.get("accuracy")))
        ordinal = f"   ordinal MAE {figure(found.ordinal_mae)}" if record.contract.type == "score" else ""
        yield row("macro F1", figure(found.macro_f1) + ordinal)
    else:
        yield row("pass rate", with_interval(intervals.get("pass_rate")))
        if len(metrics.evaluators) > 1:
            for name, found_by in metrics.evaluators.items():
                if found_by.pass_rate is not None and found_by.pass_rate < 1:
                    yield row("", f"{with_interval(intervals[f'{name}.pass_rate'])} for {literal(name)}")
        scored = f"{metrics.counts.succeeded:,} scored of {metrics.counts.total:,}"
        yield row("score", f"{with_interval(intervals.get('score'))}{f', {scored}' if metrics.counts.errored else ''}")
    if fit := metrics.calibration:
        yield parts.calibration_row(fit)
    if selective := metrics.selective:
        yield row(
            "coverage", f"{with_interval(intervals.get('coverage'))} at confidence {selective.threshold:g} or more"
        )
        yield row("", f"accuracy there {with_interval(intervals.get('selective_accuracy'))}")
    if kinds := metrics.counts.errors_by_kind:
        which = ", ".join(f"{count:,} {literal(kind)}" for kind, count in kinds.items())
        yield row("error rate", f"{with_interval(intervals['error_rate'])}: {which}")
    if (latency := metrics.latency).n:
        times = {"p50": latency.p50_ms, "p95": latency.p95_ms, "max": latency.max_ms}
        yield row("latency", "   ".join(f"{name} {figure(value, 1)} ms" for name, value in times.items()))
    for title, usage in (("usage", metrics.usage), ("judge usage", metrics.judge_usage)):
        amounts = [f"{literal(name)} {amount:,.10g}" for name, amount in usage.items() if amount and name != "cost_usd"]
        if usage:
            yield row(title, "   ".join([*amounts, f"cost {parts.dollars(usage.get('cost_usd'))}"]))


def provenance_lines(record: RunRecord) -> Iterator[str]:
    backend, calls = record.backend, record.provenance.calls
    yield row(
        "backend", literal(" ".join(dict.fromkeys(filter(None, (f"{backend.name}:", backend.provider, backend.model)))))
    )
    if calls.retries or calls.resumed or calls.cached or record.evaluation.repeats > 1:
        sources = {
            "asked": calls.asked,
            "resumed": calls.resumed,
            "from the cache": calls.cached,
            "retries": calls.retries,
        }
        yield row("calls", ", ".join(f"{count:,} {what}" for what, count in sources.items() if count))
    for name, made in record.provenance.judges.items():
        yield row("judge", f"{literal(name)}: {made.asked:,} asked, {made.cached + made.resumed:,} from the cache")
    tags = f" (only cases tagged {', '.join(record.provenance.tags)})" if record.provenance.tags else ""
    if files := ", ".join(filter(None, (record.contract.path, record.dataset.path))):
        yield row("files", literal(files + tags))
    if record.run_id:
        yield row("run", literal(record.run_id))


def failures(record: RunRecord) -> list[CaseResult]:
    """Broken cases first, and flaky ones last."""
    found = [case for case in record.results if case.verdict in ("failed", "errored")]
    return (
        sorted(found, key=lambda case: (case.ever_passed, not (case.before and case.before.passed)))
        if record.regression
        else found
    )


def case_note(case: CaseResult) -> str:
    passes = sum(trial.verdict == "passed" for trial in case.repeats)
    tries = len(case.trials) + len(case.retests)
    notes = [f"passed {passes} of {len(case.repeats)} repeats"] if case.repeats else []
    if case.retests:
        notes.append(f"passed at try {tries}" if case.ever_passed else f"failed {tries} tries in a row")
    if case.before and case.before.passed is not None and not case.ever_passed:
        notes.append(
            "passed in the baseline" if case.before.passed else case.before.accepted or "failed in the baseline too"
        )
    return f" ({literal('; '.join(notes))})" if notes else ""


def _failure(case: CaseResult, width: int | None) -> Iterator[str]:
    mark = paint("FLAKY", "warn") if case.retests and case.ever_passed else badge("error" if case.error else "fail")
    yield f"  {mark}  {paint(literal(case.case_id, width), 'bold')}{case_note(case)}"
    for number, turn in enumerate(case.turns, 1):
        yield detail(f"user {number}", turn.user, width)
        yield from _answer(turn.expected, turn.output, width)
    if not case.turns:
        yield detail("input", case.input, width)
        yield from _answer(case.expected, case.output, width)
    yield from (detail("why", reason, width and 2 * width) for reason in reasons(case))


def _answer(expected: Any, output: Any, width: int | None) -> Iterator[str]:
    yield from (
        detail(title, value, width)
        for title, value in (("expected", expected), ("actual", output))
        if value is not None
    )


def reasons(case: CaseResult) -> Iterator[str]:
    """Why a case did not pass."""
    for found in case.evaluations:
        if found.verdict in ("failed", "errored"):
            yield (f"turn {found.turn}, " if found.turn else "") + f"{found.name}: {found.reason}"
    if case.error and not any(found.verdict == "errored" for found in case.evaluations):
        yield str(case.error)
    elif case.result and (odds := case.result.probabilities):
        yield f"{case.output} got {odds[case.output]:.3f} and {case.expected} {odds[case.expected]:.3f}"
    elif case.result:
        yield "another label was chosen"
