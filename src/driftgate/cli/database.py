"""`db`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from driftgate.cli import console, options
from driftgate.cli.history import readable_runs

if TYPE_CHECKING:
    pass


@click.group()
def db() -> None:
    """Look after what is stored."""


@db.command()
@options.config
def rebuild(config: Path | None) -> None:
    """Make the index of runs afresh from the run records."""
    from driftgate.project.baselines import load_record
    from driftgate.project.config import project_for
    from driftgate.project.regtrace_database import mirror

    project = project_for(config)
    entries = readable_runs(project, afresh=True)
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
    from driftgate.project.config import load_dotenv, project_for
    from driftgate.project.workspaces import workspace_of
    from driftgate.render.parts import plural
    from driftgate.store.copying import copy_store
    from driftgate.store.database import Database

    project = project_for(config)
    load_dotenv(Path(), project.root)
    origin = Database(source) if source else workspace_of(project).database
    destination = Database(target)
    counts = copy_store(origin, destination)
    destination.close()
    copied = ", ".join(plural(counts[f"{noun}s"], noun) for noun in ("trace", "manifest", "dataset", "key"))
    console.show_lines([f"Copied {copied} and all that goes with them to {destination.name}"])
