"""What every workspace command shares: reaching the workspace, and showing a response."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from driftgate.cli import console, options

if TYPE_CHECKING:
    from driftgate.project.config import Project
    from driftgate.workspace.base import Client, Operation, Request, Response

T = TypeVar("T")
VERDICTS = click.Choice(["keep", "repair", "replay", "drop"], case_sensitive=False)
PRESETS = click.Choice(["default", "strict", "permissive"], case_sensitive=False)
DAYS = click.FloatRange(0, 1_000_000)


def _remember(context: click.Context, parameter: click.Parameter, value: str | None) -> None:
    context.meta[str(parameter.name)] = value


server = options.together(
    click.option("--base-url", expose_value=False, callback=_remember, help="A server, in place of the local store."),
    click.option("--api-key", expose_value=False, callback=_remember, help="The key for that server."),
)
shown = options.together(options.output_format, server)
agent_filter = click.option("--agent-name", "--agent", help="Only this agent's.")
agent = click.option("--agent-name", "--agent", required=True, help="The agent's name.")
paging = options.together(
    click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True, help="How many to list."),
    click.option("--offset", type=click.IntRange(0), default=0, help="How many to pass over first."),
)
trace_filter = options.together(
    agent_filter,
    click.option(
        "--status",
        type=click.Choice(["success", "error", "degraded", "partial", "running"], case_sensitive=False),
        help="Only runs that ended so.",
    ),
    click.option(
        "--quality",
        type=click.Choice(["pass", "fail", "review", "unscored"], case_sensitive=False),
        help="Only traces with this quality verdict.",
    ),
    click.option("--source-type", help="Only traces from this source, such as production."),
    click.option("--session-id", help="Only this conversation's."),
    click.option("--since-days", type=DAYS, help="Only traces of the last so many days."),
)
policy = click.option("--policy", type=PRESETS, help="A preset, in place of the agent's policy.")


def store_files() -> list[Path]:
    """Those of the local store, which no output may replace."""
    from driftgate.project.config import project_around
    from driftgate.project.workspaces import workspace_of

    return list(workspace_of(project_around(Path())).database.files)


def client(project: "Project | None" = None) -> "Client":
    from driftgate.project.config import project_around
    from driftgate.project.workspaces import client_of

    meta = click.get_current_context().meta
    if "client" not in meta:
        meta["client"] = client_of(project or project_around(Path()), meta.get("base_url"), meta.get("api_key"))
    connected: Client = meta["client"]
    return connected


def request_for(operation: "Operation[Request, Any]", **fields: Any) -> "Request":
    """Checked as a server would check it. A field that is None or empty was not given."""
    from driftgate.workspace.base import checked_request

    return checked_request(operation, {name: value for name, value in fields.items() if value not in (None, ())})


def call(operation: "Operation[Any, Response]", **fields: Any) -> "Response":
    request = request_for(operation, **fields)
    return client().call(operation, request)


def show(response: T, as_json: bool, lines: Callable[[T], Iterable[str]]) -> None:
    if as_json:
        console.show_json(response)
    else:
        console.show_lines(lines(response))


def deliver(chunks: Iterable[bytes], output: Path | None, *inputs: Path | None) -> None:
    """To a file, which is replaced only once all is written, or else to standard output."""
    from driftgate.files.atomic import check_output, write_atomically

    if output is None:
        console.write(chunks)
        return
    check_output(output, [*store_files(), *filter(None, inputs)])
    write_atomically(output, chunks)
