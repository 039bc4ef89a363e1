"""`list` and `history`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftgate.cli import console, options
from driftgate.errors import DriftgateError

if TYPE_CHECKING:
    from driftgate.project.config import Project
    from driftgate.project.index import Entry

_suite = click.option("--suite", help="Only runs of the contract with this name.")
_limit = click.option("--limit", type=click.IntRange(1), default=10, help="How many runs. Default: 10.")


def readable_runs(project: "Project", suite: str | None = None, *, afresh: bool = False) -> "list[Entry]":
    """Newest first. Each file that holds no run is named on standard error."""
    from driftgate.project.history import index_of

    index = index_of(project, afresh=afresh)
    for path in index.unreadable:
        console.say(f"{path} holds no readable run, and was skipped")
    return index.entries if suite is None else index.of(suite)


@click.command("list")
@_limit
@_suite
@click.option("--status", type=click.Choice(["passed", "failed"]), help="Only runs that ended so.")
@options.config
@options.output_format
def list_runs(limit: int, suite: str | None, status: str | None, config: Path | None, as_json: bool) -> None:
    """List recent runs."""
    from driftgate.project.config import project_for
    from driftgate.render.history import entry_lines

    entries = readable_runs(project_for(config), suite)
    entries = [entry for entry in entries if status in (None, "failed" if entry.status == "fail" else "passed")]
    if as_json:
        console.show_json(entries[:limit])
    else:
        console.show_lines(entry_lines(entries[:limit], len(entries)))


@click.command()
@click.argument("newer", metavar="[RUN]", required=False)
@click.option("--run-id", "-r", help="The same as RUN. Default: the latest.")
@click.option(
    "--diff", "-d", "older", metavar="RUN", help="Compare RUN with this one; alone, this one with the one before."
)
@click.option("--case", "case_id", help="Follow this case through the runs.")
@_suite
@_limit
@options.config
@options.reporting
def history(
    newer: str | None,
    run_id: str | None,
    older: str | None,
    case_id: str | None,
    suite: str | None,
    limit: int,
    config: Path | None,
    **arguments: Any,
) -> None:
    """Show a stored run, compare two, or follow one case. It exits 0 whatever they show."""
    from driftgate.project import history as stored
    from driftgate.project.config import project_for
    from driftgate.project.reports import find_report, load_report, prepared_diff
    from driftgate.render.history import case_lines

    reporting = options.Reporting(arguments)
    project = project_for(config)
    options.refuse_given(
        ["newer", "run_id", "older", "output", "fail_on_warn"] if case_id else ["limit", "fail_on_warn"],
        "does not go with the other options",
    )
    if case_id and reporting.format not in (None, "terminal", "json"):
        raise click.UsageError("with --case, --format is terminal or json.")
    entries = readable_runs(project, suite)
    paths = [find_report(reference, project.root) for reference in (older, newer or run_id) if reference]
    if not paths and not entries:
        raise DriftgateError("no runs are stored; `driftgate run` makes one")
    reporting.check_output(paths)
    if case_id and reporting.format == "json":
        console.show_json(stored.case_history(entries, case_id, limit))
    elif case_id:
        console.show_lines(case_lines(stored.case_history(entries, case_id, limit)))
    elif older:
        earlier = paths[0] if len(paths) == 2 else stored.run_before(project, paths[0])
        reporting.deliver(prepared_diff(earlier, paths[-1], None, ())())
    else:
        reporting.deliver(load_report(paths[0] if paths else Path(entries[0].path)))
