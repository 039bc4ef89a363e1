"""Commands that weigh stored evidence: two reports, shards, stored failures, production records."""

import gc
from pathlib import Path
from typing import Any

import click

from driftgate.cli import console, options
from driftgate.cli.groups import replay


@click.command()
@click.argument("baseline")
@click.argument("candidate")
@click.option("--contract", "-c", type=options.FILE, help="Apply this contract's `regression` gates.")
@click.option("--segment-by", "-s", multiple=True, help="A metadata key to compare by; repeatable.")
@options.reporting
def diff(baseline: str, candidate: str, contract: Path | None, segment_by: tuple[str, ...], **arguments: Any) -> int:
    """Compare two runs case by case.

    BASELINE and CANDIDATE are report files or run ids.
    """
    from driftgate.project.reports import find_report, prepared_diff

    reporting = options.Reporting(arguments)
    old, new = find_report(baseline), find_report(candidate)
    reporting.check_output([old, new, contract])
    # Two reports are millions of objects with no cycle among them, and no user code will run.
    gc.disable()
    compare = prepared_diff(old, new, contract, segment_by)
    _leave_to_the_system(compare)
    return reporting.deliver(compare())


def _leave_to_the_system(data: object) -> None:
    """A frozen cycle is never freed. Freeing this one, just before the process ends, takes a tenth of the time."""
    cycle: list[object] = [data]
    cycle.append(cycle)
    gc.freeze()


@click.command()
@click.argument("contract", type=options.FILE)
@click.option("--dataset", "-d", type=options.FILE, required=True, help="The production records.")
@click.option("--baseline", type=options.FILE, help="Earlier records, or a report of them, to measure drift from.")
@options.reporting
def check(contract: Path, dataset: Path, baseline: Path | None, **arguments: Any) -> int:
    """Hold production records to a CONTRACT's `production` gates."""
    from driftgate.project.checking import check_records

    reporting = options.Reporting(arguments)
    reporting.check_output([contract, dataset, baseline])
    return reporting.deliver(check_records(contract, dataset, baseline, keep_records=reporting.needs_everything))


@replay.command("report")
@click.argument("report")
@click.option("--id", "ids", multiple=True, help="Only this pair, as PROPERTY/CASE/SAMPLE; repeatable.")
@click.option("--contract", "-c", type=options.FILE, help="A contract to use in place of the report's.")
@options.backend
@options.reporting
def replay_report(
    report: str, ids: tuple[str, ...], contract: Path | None, backend: str | None, **arguments: Any
) -> int:
    """Send a fuzz REPORT's failures again. Exits 1 if any still fails."""
    import asyncio

    from driftgate.cli.progress import watcher
    from driftgate.project.replaying import replay
    from driftgate.project.reports import find_report

    reporting = options.Reporting(arguments)
    reporting.check_output([path := find_report(report), contract])
    console.reserve_stdout()
    return reporting.deliver(asyncio.run(replay(path, list(ids), contract, backend, watcher(), reporting.output)))


@click.command()
@click.argument("reports", nargs=-1, required=True)
@options.reporting
def merge(reports: tuple[str, ...], **arguments: Any) -> int:
    """Join the REPORTS of `test --shard` or `fuzz --shard`, and apply the gates to all cases.

    Each is a file or the start of a run's id. Exits 2 unless they are exactly the shards of one run.
    """
    from driftgate.project import merging
    from driftgate.project.reports import find_report

    reporting = options.Reporting(arguments)
    paths = [find_report(report) for report in reports]
    reporting.check_output(paths)
    return reporting.deliver(merging.merge(paths))
