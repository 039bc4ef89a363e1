"""Backends side by side, and a judge beside the user's labels, for the terminal."""

from collections.abc import Iterator

from driftgate.render import parts
from driftgate.render.ansi import literal, paint
from driftgate.render.parts import badge, detail, figure, plural, row, with_interval
from driftgate.runs.agreement import Agreement
from driftgate.runs.side_by_side import Entry, SideBySide

_CELLS = {"passed": "pass", "failed": "FAIL", "errored": "ERROR", None: "-"}


def against_first(entry: Entry) -> str:
    if (test := entry.against_first) is None:
        return ""
    is_real = min(test.p_drop, test.p_gain) <= test.alpha
    return f"{parts.signed(test.change)} ({'real' if is_real else 'could be chance'})"


def side_by_side_summary(found: SideBySide) -> str:
    holding = sum(entry.status != "fail" for entry in found.backends)
    return f"{holding} of {plural(len(found.backends) + len(found.errors), 'backend')} hold the gates"


def side_by_side_lines(found: SideBySide, verbose: bool) -> Iterator[str]:
    summary = side_by_side_summary(found)
    yield from (f"{badge(found.status)}  {summary}", "")
    rows = []
    for entry in found.backends:
        rate = entry.pass_rate
        passing = [figure(rate.value), f"{rate.low:.3f} to {rate.high:.3f}"] if rate else ["n/a", ""]
        spent = [figure(entry.error_rate), figure(entry.latency_p95_ms, 1), parts.dollars(entry.cost_usd)]
        rows.append([entry.backend, entry.status.upper(), *passing, against_first(entry), *spent])
    yield from parts.table(
        ["backend", "gates", "passing", "95% interval", "against the first", "errors", "p95 ms", "cost"], rows
    )
    yield from (f"  {badge('error')}  {literal(error.contract)}: {literal(error.error)}" for error in found.errors)
    troubled = [line for line in found.grid if verbose or {"failed", "errored"}.intersection(line.verdicts)]
    heading, shown = parts.listed(
        "Cases" if verbose else "Cases that some backend fails",
        sorted(troubled, key=lambda line: len(set(line.verdicts)) == 1),
        verbose,
    )
    yield from heading
    yield from parts.table(
        ["", *(entry.backend for entry in found.backends)],
        [[line.case_id, *(_CELLS[v] for v in line.verdicts)] for line in shown],
    )
    yield from parts.verdict_lines(found.status, summary)


def agreement_summary(found: Agreement) -> str:
    return f"agrees with {found.true_positives + found.true_negatives:,} of {plural(found.n, 'label')}"


def agreement_lines(found: Agreement, verbose: bool) -> Iterator[str]:
    name = paint(literal(found.evaluator or found.contract.name), "bold")
    yield from (f"{badge(found.status)}  {name} {agreement_summary(found)}", "")
    yield row("kappa", with_interval(found.intervals.get("kappa")))
    yield row("passes good", with_interval(found.intervals.get("true_positive_rate")) + " true-positive rate")
    yield row("fails bad", with_interval(found.intervals.get("true_negative_rate")) + " true-negative rate")
    yield from parts.checks_section(found.checks, verbose)
    heading, shown = parts.listed("Disagreements", found.disagreements, verbose)
    yield from heading
    for each in shown:
        label = "you passed it" if each.label else "you failed it"
        yield f"  {paint(label, 'warn')}  {paint(literal(each.case_id), 'bold')}"
        for title, value in (("input", each.input), ("actual", each.output), ("judge", each.reason)):
            yield detail(title, value, None if verbose else parts.VALUE_WIDTH)
    yield from parts.notices_section(found.notices)
    yield from parts.closing_line(found.status, found.checks)
