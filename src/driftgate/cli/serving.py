"""`serve` and `keys`."""

import gc
import math
import signal
import sys
from pathlib import Path
from typing import Any

import click

from driftgate.cli import console, options
from driftgate.cli.workspace import common


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=4318, show_default=True, help="0 takes a free one.")
@click.option(
    "--sample-rate",
    type=click.FloatRange(0, 1),
    default=1.0,
    show_default=True,
    help="The share of new traces that stored evaluators score.",
)
@click.option(
    "--max-cost", type=click.FloatRange(0), metavar="USD", help="The most that the judge may cost a day.  [default: 5]"
)
@options.config
def serve(host: str, port: int, sample_rate: float, max_cost: float | None, config: Path | None) -> None:
    """Serve the store to a team: the API, OpenTelemetry's endpoint and the dashboard.

    The first start prints an admin key, once.
    """
    from driftgate.project.config import load_dotenv, project_for
    from driftgate.project.workspaces import workspace_of
    from driftgate.server.dashboard import sign_in_link
    from driftgate.server.running import Server
    from driftgate.server.scoring import ScoringLimits
    from driftgate.server.watching import log_to_stderr
    from driftgate.workspace.keys import first_key

    if math.isnan(sample_rate) or math.isnan(max_cost or 0):
        raise click.UsageError("--sample-rate and --max-cost take numbers.")
    project = project_for(config)
    load_dotenv(Path(), project.root)
    workspace = workspace_of(project)
    log_to_stderr()
    server = Server(workspace, project.root.absolute(), host, port, ScoringLimits(sample_rate, max_cost))
    # The server passes a signal on once it has shut down, and that is no failure.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: server.stop())
    key = first_key(workspace)
    link = sign_in_link(workspace, server.url)
    lines = [f"Admin key, shown only this once: {key.key}"] if key else []
    lines += [f"Dashboard: {link}"] if link else []
    console.show_lines([*lines, f"Serving {workspace.database.name} at {server.url}"])
    gc.freeze()
    # Ingest needs the interpreter for moments between statements, and must not queue behind a long check for it.
    sys.setswitchinterval(0.0005)
    server.run()


@click.group()
def keys() -> None:
    """Make and revoke the keys that open a server."""


@keys.command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(["admin", "member", "ingest"], case_sensitive=False),
    default="member",
    show_default=True,
    help="ingest only sends; member also reads and checks; admin also deletes, and sets keys and policy.",
)
@common.shown
def create(as_json: bool, **fields: Any) -> None:
    """Print a new key. It cannot be shown again."""
    from driftgate.workspace.keys import create_key

    common.show(common.call(create_key, **fields), as_json, lambda made: [made.key])


@keys.command("list")
@common.shown
def list_(as_json: bool) -> None:
    """List the keys, without their secrets."""
    from driftgate.render.keys import key_list
    from driftgate.workspace.keys import list_keys

    common.show(common.call(list_keys), as_json, key_list)


@keys.command()
@click.argument("key_id", metavar="NAME_OR_ID")
@common.shown
def revoke(key_id: str, as_json: bool) -> None:
    """Refuse a key from now on."""
    from driftgate.render.keys import key_revoked
    from driftgate.workspace.keys import revoke_key

    common.show(common.call(revoke_key, key_id=key_id), as_json, key_revoked)


COMMANDS: tuple[click.Command, ...] = (serve, keys)
