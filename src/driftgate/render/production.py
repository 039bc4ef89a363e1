"""A check of production records for the terminal."""

from collections.abc import Iterator

import msgspec

from driftgate.production.report import CheckReport
from driftgate.render import parts
from driftgate.render.ansi import literal, paint
from driftgate.render.parts import badge, figure, plural, row, with_interval
from driftgate.stats.intervals import Estimate, wilson


def tally(report: CheckReport) -> str:
    counts = report.metrics.counts
    return f"{plural(counts.total, 'record')}, {counts.with_correctness:,} with an outcome"


def rates(report: CheckReport) -> dict[str, Estimate]:
    metrics, routing = report.metrics, report.metrics.routing
    found = {
        "accuracy": (metrics.outcomes.accuracy, metrics.outcomes.n),
        "coverage": (metrics.threshold.coverage, metrics.threshold.n) if metrics.threshold else (None, 0),
        "abstentions": (routing.abstention_rate, routing.n_actions),
        "human review": (routing.human_review_rate, routing.n_actions),
        "fallbacks": (routing.fallback_rate, routing.n_fallback),
    }
    return {title: wilson(rate, n) for title, (rate, n) in found.items() if rate is not None}


def check_lines(report: CheckReport, verbose: bool) -> Iterator[str]:
    metrics = report.metrics
    counts, fit = metrics.counts, metrics.calibration
    yield from (f"{badge(report.status)}  {paint(literal(report.contract.name), 'bold')}: {tally(report)}", "")
    yield from (row(title, with_interval(estimate)) for title, estimate in rates(report).items())
    if fit.n:
        yield parts.calibration_row(fit)
    yield row(
        "labels", literal(", ".join(f"{label} {n / counts.total:.0%}" for label, n in metrics.label_mix.items()), 200)
    )
    if metrics.latency_ms.n:
        yield row(
            "latency", f"mean {figure(metrics.latency_ms.mean, 1)} ms   p95 {figure(metrics.latency_ms.p95, 1)} ms"
        )
    if metrics.cost.n:
        yield row("cost", f"{metrics.cost.total:,.6g} for {plural(metrics.cost.n, 'record')}")
    yield row("files", literal(", ".join(filter(None, (report.contract.path, report.dataset.path)))))
    if report.baseline:
        yield from parts.heading(f"Drift since {literal(report.baseline.path)}")
        yield from (f"  {name:<24}{figure(value):>7}" for name, value in msgspec.structs.asdict(report.drift).items())
    if verbose:
        yield from parts.reliability_table(fit)
    heading, segments = parts.listed("Segments", sorted(report.segments, key=lambda s: s.status == "pass"), verbose)
    yield from heading
    rows = [
        [
            f"{s.key}={s.value}",
            f"{s.metrics.counts.total:,}",
            figure(s.metrics.outcomes.accuracy),
            figure(s.metrics.calibration.ece),
        ]
        for s in segments
    ]
    yield from parts.table(["", "records", "accuracy", "ECE"], rows)
    yield from parts.checks_section(report.checks, verbose)
    yield from parts.notices_section(report.notices)
    yield from parts.closing_line(report.status, report.checks)
