"""`merge`."""

from typing import Any

import click

from driftgate.cli import options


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


COMMANDS: tuple[click.Command, ...] = (merge,)
