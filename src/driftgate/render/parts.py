"""Pieces that every terminal report is made of."""

from collections.abc import Iterator, Sequence
from typing import Any

from driftgate.render.ansi import literal, paint
from driftgate.runs.checks import Check
from driftgate.stats.intervals import Estimate

MAX_LISTED = 10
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


def checks_section(checks: Sequence[Check]) -> Iterator[str]:
    if checks:
        yield from heading("Gates")
        width = max(len(check.gate) for check in checks)
        for check in checks:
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


def closing_line(status: str, checks: Sequence[Check]) -> Iterator[str]:
    broken = [check.gate for check in checks if check.status == status and status != "pass"]
    names = ", ".join(broken[:5]) + (f" and {len(broken) - 5} more" if len(broken) > 5 else "")
    summary = f"{names} {'does' if len(broken) == 1 else 'do'} not hold" if broken else "all gates hold"
    yield from ("", f"{paint(status.upper() + ':', status)} {literal(summary)}")
