"""Commands that run contracts and show their reports."""

from pathlib import Path
from typing import Any

import click

from driftgate.cli import console, options


@click.command()
@click.argument("contract", required=False)
@click.option("--config", "-c", type=click.Path(exists=True, path_type=Path), help="The project's driftgate.yaml.")
@options.asking
@options.reporting
def run(contract: str | None, config: Path | None, **arguments: Any) -> int:
    """Run the whole project, or one CONTRACT of it, to one verdict.

    CONTRACT is a file or a contract's name.
    """
    import asyncio

    from driftgate.cli.progress import watcher
    from driftgate.project.running import run_project, select_contracts
    from driftgate.project.session import Options
    from driftgate.render.run import project_lines

    reporting = options.Reporting(arguments)
    project = select_contracts(contract, config or Path())
    reporting.check_output([project.root / "driftgate.yaml", config])
    console.reserve_stdout()
    outcome = asyncio.run(run_project(project, Options(**arguments), watcher(), reporting.output))
    for error in outcome.errors:
        named = error.contract in error.error or len(project.contracts) == 1
        console.say(f"error: {error.error}" if named else f"error: {error.contract}: {error.error}")
    return reporting.deliver(outcome, project_lines)


@click.command()
@click.argument("contract", type=options.FILE)
@options.dataset
@options.backend
@options.asking
@options.reporting
def test(contract: Path, dataset: Path | None, backend: str | None, **arguments: Any) -> int:
    """Run one CONTRACT's cases and apply its gates."""
    import asyncio

    from driftgate.cli.progress import watcher
    from driftgate.project.job import load_job
    from driftgate.project.session import Options, Session
    from driftgate.project.testing import run_test
    from driftgate.render.run import run_lines

    reporting = options.Reporting(arguments)
    job = load_job(contract, dataset=dataset, backend=backend)
    reporting.check_output(job.files)
    console.reserve_stdout()
    session = Session(job, Options(**arguments), watcher())
    record = asyncio.run(run_test(session))
    session.journal.discard()
    return reporting.deliver(record, run_lines)


@click.command()
@click.argument("report")
@click.option("--contract", "-c", type=options.FILE, help="Apply this contract's gates to the stored answers.")
@options.reporting
def report(report: str, contract: Path | None, **arguments: Any) -> int:
    """Verify and show a stored REPORT, and exit with its status.

    REPORT is a file, or the start of a run's id.
    """
    from driftgate.project.reports import find_report, load_report
    from driftgate.render.run import run_lines

    reporting = options.Reporting(arguments)
    reporting.check_output([contract])
    return reporting.deliver(load_report(find_report(report), contract), run_lines)
