"""Commands on baselines and stored runs."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftgate.cli import console, options
from driftgate.errors import DriftgateError

if TYPE_CHECKING:
    from driftgate.project.config import Project
    from driftgate.project.index import Index

_one_contract = click.option("--contract", help="Only this contract, by file or name.")
_suite = click.option("--suite", help="Only runs of the contract with this name.")
_limit = click.option("--limit", type=click.IntRange(1), default=10, help="How many runs. Default: 10.")


def _around(config: Path | None) -> "Project":
    from driftgate.project.config import project_for

    return project_for(config)


def _selected(contract: str | None, config: Path | None) -> "Project":
    from driftgate.project.running import select_contracts

    return select_contracts(contract, config or Path())


def _index(project: "Project", *, afresh: bool = False) -> "Index":
    from driftgate.project.history import index_of

    index = index_of(project, afresh=afresh)
    for path in index.unreadable:
        console.say(f"{path} holds no readable run, and was skipped")
    return index


@click.group()
def baseline() -> None:
    """Pin, change and show what runs are compared with."""


@baseline.command()
@click.argument("run_id", required=False)
@_one_contract
@options.config
def pin(run_id: str | None, contract: str | None, config: Path | None) -> None:
    """Write a run, by default each contract's latest, to a baseline file to commit."""
    from driftgate.project import pinning
    from driftgate.render.ansi import literal
    from driftgate.render.history import baseline_summary

    for path, found, left_out in pinning.pin(_selected(contract, config), run_id):
        console.show_lines([f"pinned {literal(str(path))}: {baseline_summary(found)}"])
        if left_out:
            named = literal(", ".join(left_out), 200)
            console.show_lines(
                [f"  {len(left_out):,} errored, and cannot count as broken until you pin again: {named}"]
            )


@baseline.command()
@_one_contract
@options.config
def unpin(contract: str | None, config: Path | None) -> None:
    """Remove the baseline files, and go back to the last passing run."""
    from driftgate.project import pinning
    from driftgate.render.ansi import literal

    removed = pinning.unpin(_selected(contract, config))
    console.show_lines(
        [*(f"removed {literal(str(path))}" for path in removed), "The baseline is the last passing run."]
    )


@baseline.command()
@click.option("--case", "case_ids", multiple=True, required=True, help="A case's id; repeatable.")
@click.option("--reason", required=True, help="Why the change is intended.")
@click.option("--from", "run_id", metavar="RUN", help="The run to take it from. Default: the latest.")
@_one_contract
@options.config
def accept(
    case_ids: tuple[str, ...], reason: str, run_id: str | None, contract: str | None, config: Path | None
) -> None:
    """Accept single cases' new results into the pinned baseline."""
    from driftgate.project import pinning
    from driftgate.render.ansi import literal

    path = pinning.accept(_selected(contract, config), list(case_ids), reason, run_id)
    console.show_lines([literal(f"accepted {', '.join(case_ids)} in {path}; commit that file")])


@baseline.command()
@_one_contract
@options.config
@options.output_format
def show(contract: str | None, config: Path | None, as_json: bool) -> None:
    """Show the baseline that a run would use."""
    from driftgate.project.baselines import find_baseline
    from driftgate.project.pinning import contracts_of
    from driftgate.render.ansi import literal
    from driftgate.render.history import baseline_summary, reason_lines

    project = _selected(contract, config)
    contracts = {each.name: each for each in contracts_of(project)}
    found = {name: find_baseline(each, project) for name, each in contracts.items()}
    if as_json:
        console.show_json(
            {name: f and {"source": f.source, "path": str(f.path), "baseline": f.baseline} for name, f in found.items()}
        )
        return
    for name, each in found.items():
        if each:
            console.show_lines(
                [f"{literal(name)}: {each.source}, {baseline_summary(each.baseline)}", *reason_lines(each.baseline)]
            )
        elif contracts[name].terms.regression.baseline == "none":
            console.show_lines([f"{literal(name)}: none, since the contract switches the comparison off"])
        else:
            console.show_lines([f"{literal(name)}: last_passing, and no run has passed yet"])


@click.command("list")
@_limit
@_suite
@click.option("--status", type=click.Choice(["passed", "failed"]), help="Only runs that ended so.")
@options.config
@options.output_format
def list_runs(limit: int, suite: str | None, status: str | None, config: Path | None, as_json: bool) -> None:
    """List recent runs."""
    from driftgate.render.history import entry_lines

    entries = [entry for entry in _index(_around(config)).entries if suite in (None, entry.contract)]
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
    from driftgate.project.reports import diff_reports, find_report, load_report
    from driftgate.render.history import case_lines

    reporting = options.Reporting(arguments)
    project = _around(config)
    options.refuse_given(
        ["newer", "run_id", "older", "output", "fail_on_warn"] if case_id else ["limit", "fail_on_warn"],
        "does not go with the other options",
    )
    if case_id and reporting.format not in (None, "terminal", "json"):
        raise click.UsageError("with --case, --format is terminal or json.")
    entries = [entry for entry in _index(project).entries if suite in (None, entry.contract)]
    paths = [find_report(reference, project.root) for reference in (older, newer or run_id) if reference]
    if not paths and not entries:
        raise DriftgateError("no runs are stored; `driftgate run` makes one")
    reporting.check_output(paths)
    if case_id and reporting.format == "json":
        console.show_json(stored.case_history(entries, case_id, limit))
    elif case_id:
        console.show_lines(case_lines(stored.case_history(entries, case_id, limit)))
    elif older:
        reporting.deliver(
            diff_reports(paths[0] if len(paths) == 2 else stored.run_before(project, paths[0]), paths[-1], None, ())
        )
    else:
        reporting.deliver(load_report(paths[0] if paths else Path(entries[0].path)))


@click.group()
def db() -> None:
    """Look after what is stored."""


@db.command()
@options.config
def rebuild(config: Path | None) -> None:
    """Make the index of runs afresh from the run records."""
    from driftgate.project.baselines import load_record
    from driftgate.project.regtrace_database import mirror

    entries = _index(project := _around(config), afresh=True).entries
    mirror(project, (load_record(Path(entry.path)) for entry in entries))
    console.show_lines([f"indexed {len(entries)} runs"])


@db.command()
@click.argument("target")
@click.option("--from", "source", metavar="STORE", help="The store to copy; by default, the project's.")
@options.config
def copy(target: str, source: str | None, config: Path | None) -> None:
    """Copy the whole store, keys included, into TARGET: an empty PostgreSQL database's URL, or a new file.

    The source is left as it is, and may be in use; what arrives meanwhile is not copied.
    """
    from driftgate.project.config import load_dotenv
    from driftgate.project.workspaces import workspace_of
    from driftgate.render.parts import plural
    from driftgate.store.copying import copy_store
    from driftgate.store.database import Database

    load_dotenv(Path(), (project := _around(config)).root)
    origin = Database(source) if source else workspace_of(project).database
    destination = Database(target)
    counts = copy_store(origin, destination)
    destination.close()
    copied = ", ".join(plural(counts[f"{noun}s"], noun) for noun in ("trace", "manifest", "dataset", "key"))
    console.show_lines([f"Copied {copied} and all that goes with them to {destination.name}"])


@click.command(context_settings={"ignore_unknown_options": True})
@options.config
@click.argument("run_options", nargs=-1, type=click.UNPROCESSED)
def watch(config: Path | None, run_options: tuple[str, ...]) -> None:
    """Run again whenever contracts, cases, config, prompts or code are saved.

    RUN_OPTIONS are passed on to `run`.
    """
    from driftgate.project.config import load_project
    from driftgate.project.watching import changes

    project = load_project(source := config or Path())
    command = [sys.executable, "-m", "driftgate", "run", "--trigger", "watch", "--config", str(source), *run_options]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for changed in changes(project, source):
            if changed:
                console.say(f"\nchanged: {', '.join(path.name for path in changed[:5])}")
            if changed or not project.regtrace:
                # A new process imports the code afresh; a cached copy could hide an edit made within its second.
                subprocess.run(command, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}, check=False)
            console.say("watching for changes; Ctrl-C stops")
    except KeyboardInterrupt:
        return


COMMANDS = [baseline, list_runs, history, watch, db]
