"""`driftgate traces`."""

import gc
import sys
from pathlib import Path
from typing import Any

import click

from driftgate.cli import console, options
from driftgate.cli.workspace import common

_MAX_ERRORS_SHOWN = 50


@click.group()
def traces() -> None:
    """Import, look at and export what your agents did."""


@traces.command("list")
@common.trace_filter
@common.paging
@common.shown
def list_(as_json: bool, **fields: Any) -> None:
    """List traces, newest arrival first."""
    from driftgate.render.workspace import trace_list
    from driftgate.workspace.traces import list_traces

    common.show(common.call(list_traces, **fields), as_json, trace_list)


@traces.command()
@click.argument("trace_id")
@click.option("--repaired", is_flag=True, help="Its latest repaired form, in place of the original.")
@common.shown
def show(as_json: bool, **fields: Any) -> None:
    """Print one whole trace as JSON."""
    from driftgate.workspace.traces import show_trace

    _show_document(common.call(show_trace, **fields), as_json)


@traces.command()
@common.trace_filter
@common.shown
def stats(as_json: bool, **fields: Any) -> None:
    """Print counts, tokens, cost and latency as JSON."""
    from driftgate.workspace.traces import trace_stats

    _show_document(common.call(trace_stats, **fields), as_json)


def _show_document(document: Any, as_json: bool) -> None:
    from driftgate.files.json_text import encode, indent
    from driftgate.render.tables import inert_json

    common.show(document, as_json, lambda _: [inert_json(indent(encode(document)).decode())])


@traces.command("import")
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--format",
    "layout",
    type=click.Choice(["auto", "json", "jsonl"], case_sensitive=False),
    default="auto",
    help="The files' format; by default, from their names. Any may be gzipped.",
)
@click.option("--agent-name", "--agent", help="The agent of rows that name none.")
@click.option(
    "--from",
    "origin",
    type=click.Choice(["auto", "langfuse"], case_sensitive=False),
    default="auto",
    help="Whose export it is. Traces, OTLP JSON and `messages` logs are told apart by themselves.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the counts and the bad rows as JSON.")
@common.server
def import_(files: tuple[Path, ...], as_json: bool, **settings: Any) -> int:
    """Import traces from FILES. Safe to repeat or interrupt.

    Bad rows are listed and the rest are kept; the exit code is then 1, or 2 if no row was good.
    """
    import sqlite3

    from driftgate.errors import Problem
    from driftgate.render.workspace import import_summary
    from driftgate.workspace.importing import import_files

    console.expect_json(as_json)
    # A batch is half a million objects that go together, so the collector would search them for nothing.
    gc.set_threshold(2_000_000)
    # The writing thread needs the interpreter only for moments, between statements, and must not queue for it.
    sys.setswitchinterval(0.0002)
    # Without these, SQLite's driver searches for an adapter for each such value, and finds none.
    sqlite3.register_adapter(type(None), dict[None, None]().get)
    sqlite3.register_adapter(bool, int)
    report = import_files(common.client(), files, **settings)
    for error in report.errors[:_MAX_ERRORS_SHOWN]:
        console.say(f"error: {Problem(error.file, error.line, '', error.error)}")
    if report.error_count > _MAX_ERRORS_SHOWN:
        console.say(f"and {report.error_count - _MAX_ERRORS_SHOWN:,} more")
    common.show(report, as_json, import_summary)
    if not report.error_count:
        return 0
    return 1 if report.imported_count or report.skipped_count else 2


@traces.command()
@click.option("--output", "-o", type=options.FILE, help="A file, in place of standard output; .gz compresses it.")
@click.option("--repaired-to", metavar="MANIFEST_ID", help="Give traces in the form repaired for this manifest.")
@common.trace_filter
@common.server
def export(output: Path | None, **fields: Any) -> None:
    """Write traces as JSONL, which `traces import` reads."""
    from driftgate.workspace.dataset_files import gzipped, jsonl_chunks
    from driftgate.workspace.traces import export_traces

    chunks = jsonl_chunks(common.call(export_traces, **fields))
    common.deliver(gzipped(chunks) if output and output.suffix == ".gz" else chunks, output)


@traces.command()
@click.option("--older-than-days", type=common.DAYS, required=True, help="Delete traces that started before this.")
@click.option("--dry-run", is_flag=True, help="Only count them.")
@common.trace_filter
@common.shown
def prune(as_json: bool, **fields: Any) -> None:
    """Delete old traces, with their scores and repairs. Datasets stay."""
    from driftgate.render.parts import plural
    from driftgate.workspace.traces import prune_traces

    verb = "Would delete" if fields["dry_run"] else "Deleted"
    common.show(
        common.call(prune_traces, **fields), as_json, lambda done: [f"{verb} {plural(done.deleted_count, 'trace')}."]
    )
