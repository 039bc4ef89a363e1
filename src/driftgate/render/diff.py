"""A diff for the terminal."""

from collections.abc import Iterator
from typing import Any

from driftgate.render import parts
from driftgate.render.ansi import literal, paint
from driftgate.render.parts import badge, detail, figure, plural, row
from driftgate.runs.diff_record import Change, Diff
from driftgate.runs.paired import PairedTest


def _points(share: float) -> str:
    return f"{round(100 * share, 1) + 0.0:+.1f}"


def paired_lines(test: PairedTest) -> Iterator[str]:
    """The paired test in words that need no statistics."""
    spread = paint(f"(the true change is likely between {_points(test.low)} and {_points(test.high)})", "dim")
    change = f"{test.before:.1%} -> {test.after:.1%} of {plural(test.n, 'case')}"
    yield row("passing", f"{change}: {_points(test.change)} points {spread}")
    moved = f"{test.worse:,} got worse and {test.better:,} better"
    if test.p_drop <= test.alpha or test.p_gain <= test.alpha:
        chance, direction = min((test.p_drop, "drop"), (test.p_gain, "gain"))
        yield row(
            "",
            f"{moved}: a real {direction}, too one-sided for chance (p = {chance:.2g}).",
        )
        return
    if test.worse or test.better:
        yield row("", f"{moved}, which chance alone could explain (p = {min(test.p_drop, test.p_gain):.2g}).")
    if test.detectable_drop is None:
        yield row("", "These are too few cases to show a drop in the overall rate.")
    else:
        yield row(
            "",
            f"An overall drop of less than {100 * test.detectable_drop:.1f} points could go unseen with these cases.",
        )


def diff_tally(diff: Diff) -> str:
    counts = diff.counts
    found = {
        "newly wrong": counts.newly_wrong,
        "newly right": counts.newly_correct,
        "newly errored": counts.newly_errored,
    }
    rest = "".join(f", {count:,} {what}" for what, count in found.items() if count)
    return f"{counts.answer_flips:,} of {plural(counts.compared, 'answer')} changed{rest}"


def diff_lines(diff: Diff, verbose: bool) -> Iterator[str]:
    yield from (f"{badge(diff.status)}  {paint(literal(diff.contract.name), 'bold')}: {diff_tally(diff)}", "")
    for title, side in (("baseline", diff.baseline), ("candidate", diff.candidate)):
        yield row(
            title,
            literal(f"{side.path or side.run_id} ({side.backend.name}: {side.backend.model or side.backend.provider})"),
        )
    if diff.paired_test:
        yield from paired_lines(diff.paired_test)
    yield ""
    rows = [
        [name, figure(m.baseline), figure(m.candidate), parts.signed(m.delta)]
        for name, m in diff.metrics.items()
        if m.delta is not None
    ]
    yield from parts.table(["", "baseline", "candidate", "change"], rows)
    heading, segments = parts.listed("Segments", sorted(diff.segments, key=lambda s: -(s.accuracy_drop or 0)), verbose)
    yield from heading
    rows = [
        [
            f"{s.key}={s.value}{'' if s.gated else ' (too small)'}",
            f"{s.matched:,}",
            figure(s.baseline_accuracy),
            figure(s.candidate_accuracy),
        ]
        for s in segments
    ]
    yield from parts.table(["", "cases", "baseline", "candidate"], rows)
    yield from parts.checks_section(diff.checks, verbose)
    is_text = not diff.contract.labels
    heading, changes = parts.listed("Changes", sorted(diff.changes, key=lambda c: judgement(c, is_text)), verbose)
    yield from heading
    for change in changes:
        yield from _change(change, is_text, None if verbose else parts.VALUE_WIDTH)
    yield from parts.notices_section(diff.notices)
    yield from parts.closing_line(diff.status, diff.checks)


def judgement(change: Change, is_text: bool) -> tuple[int, str, str]:
    """Its place in the list, its word and its colour."""
    right = "passed" if is_text else change.expected
    if change.kind != "flip":
        return (1, "ERROR", "error") if change.error else (3, "RECOVERED", "pass")
    if right in (change.baseline_selected, change.candidate_selected):
        return (0, "WORSE", "fail") if change.baseline_selected == right else (4, "BETTER", "pass")
    return 2, "CHANGED", "warn"


def _change(change: Change, is_text: bool, width: int | None) -> Iterator[str]:
    _, word, style = judgement(change, is_text)
    yield f"  {paint(word, style)}  {paint(literal(change.case_id), 'bold')}"
    yield from (detail(title, value, width) for title, value in change_facts(change, is_text))
    if change.error:
        yield detail("why", change.error, width)


def change_facts(change: Change, is_text: bool) -> Iterator[tuple[str, Any]]:
    yield "input", change.input
    if change.expected is not None:
        yield "expected", change.expected
    sides = {
        "before": (change.baseline_selected, change.baseline_output, change.baseline_confidence),
        "after": (change.candidate_selected, change.candidate_output, change.candidate_confidence),
    }
    for title, (selected, output, confidence) in sides.items():
        if selected:
            yield title, output if is_text else selected + (f" {confidence:.3f}" if confidence else "")
