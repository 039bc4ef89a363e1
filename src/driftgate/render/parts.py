"""Pieces that every terminal report is made of."""

from collections.abc import Iterator, Sequence
from typing import Any

from driftgate.errors import first_few
from driftgate.render.ansi import literal, paint
from driftgate.runs.checks import Check
from driftgate.runs.decision_metrics import Calibration
from driftgate.stats.intervals import Estimate

MAX_LISTED = 10
_MAX_CHECKS = 30
VALUE_WIDTH = 300


def badge(status: str) -> str:
    return paint(status.upper(), status)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def row(title: str, text: str) -> str:
    return f"  {paint(literal(title).ljust(12), 'dim')} {text}"


def heading(title: str) -> list[str]:
    return ["", paint(title, "bold")]


def detail(title: str, value: Any, width: int | None) -> str:
    return f"      {paint(title.ljust(9), 'dim')} {literal(value, width) if value != '' else paint('(empty)', 'dim')}"


def figure(value: float | None, digits: int = 3) -> str:
    return "n/a" if value is None else f"{round(value, digits) + 0.0:.{digits}f}"


def with_interval(estimate: Estimate | None) -> str:
    if estimate is None:
        return "n/a"
    spread = f"(n = {estimate.n:,}, 95% interval {estimate.low:.3f} to {estimate.high:.3f})"
    return f"{estimate.value:.3f} {paint(spread, 'dim')}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:.2f}" if amount >= 1 or not amount else f"${amount:.6f}".rstrip("0")


def signed(value: float | None) -> str:
    return figure(value) if value is None or round(value, 3) <= 0 else f"+{value:.3f}"


def table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The first column to the left, and the others to the right."""
    cells = [[literal(cell, 40) for cell in line] for line in (titles, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for index, line in enumerate(cells if rows else ()):
        text = "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])
        yield "  " + (text.replace("::", ":\\:") if index else paint(text, "dim"))


def calibration_row(fit: Calibration) -> str:
    floor = paint(f" (chance alone gives {fit.noise_floor:.3f})", "dim") if fit.noise_floor else ""
    return row("calibration", f"ECE {figure(fit.ece)}{floor}   Brier {figure(fit.brier)}   NLL {figure(fit.nll)}")


def reliability_table(fit: Calibration) -> Iterator[str]:
    rows = [
        [f"{b.lower:.3g} to {b.upper:.3g}", f"{b.count:,}", figure(b.mean_confidence), figure(b.accuracy)]
        for b in fit.reliability
        if b.count
    ]
    if rows:
        yield from heading("Reliability")
        yield from table(["confidence", "answers", "claimed", "right"], rows)


def checks_section(checks: Sequence[Check], verbose: bool = False) -> Iterator[str]:
    if checks:
        shown = checks
        if len(checks) > _MAX_CHECKS and not verbose:
            shown = sorted(checks, key=lambda check: ("fail", "warn", "pass").index(check.status))[:_MAX_CHECKS]
        yield from heading(
            "Gates" + (f" ({len(shown)} of {len(checks):,}; --verbose shows all)" if shown is not checks else "")
        )
        width = max(len(check.gate) for check in shown)
        for check in shown:
            default = paint(" (by default)", "dim") if check.implicit else ""
            yield f"  {badge(check.status)}  {literal(check.gate.ljust(width))}  {literal(check.message)}{default}"


def notices_section(notices: Sequence[str]) -> Iterator[str]:
    if notices:
        yield from heading("Notes")
        yield from (f"  - {literal(notice)}" for notice in notices)


def listed(title: str, items: Sequence[Any], verbose: bool) -> tuple[list[str], Sequence[Any]]:
    """A section's heading, and the items that it shows."""
    shown = items if verbose else items[:MAX_LISTED]
    extent = f"{len(items):,}" if len(shown) == len(items) else f"{len(shown)} of {len(items):,}; --verbose shows all"
    return heading(f"{title} ({extent})") if items else [], shown


def verdict_lines(status: str, summary: str) -> list[str]:
    """How every report ends."""
    return ["", f"{paint(status.upper() + ':', status)} {summary}"]


def closing_line(status: str, checks: Sequence[Check]) -> list[str]:
    if status == "pass":
        return verdict_lines(status, "all gates hold")
    if not (broken := [check.gate for check in checks if check.status == status]):
        return verdict_lines(status, "as it was recorded")
    return verdict_lines(status, literal(f"{first_few(broken)} {'does' if len(broken) == 1 else 'do'} not hold"))
