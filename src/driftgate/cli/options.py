"""Options that several commands share."""

from collections.abc import Callable, Container
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from driftgate.cli import console
from driftgate.cli.reporting import Reporting as Reporting
from driftgate.cli.reporting import report_failures

F = TypeVar("F", bound=Callable[..., Any])
_TERMINAL = ("terminal", "text", "table")
FILE = click.Path(path_type=Path, readable=False)


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _is_json(context: click.Context, parameter: click.Parameter, name: str) -> bool:
    return _format(context, parameter, name) == "json"


def _format(context: click.Context, parameter: click.Parameter, name: str | None) -> str | None:
    console.expect_json(name == "json")
    return "terminal" if name in _TERMINAL else name


def _report_format(context: click.Context, parameter: click.Parameter, name: str | None) -> str | None:
    report_failures(context)
    return _format(context, parameter, name)


def _format_option(name: str, choices: list[str], **settings: Any) -> Callable[[Any], Any]:
    kind = click.Choice(choices, case_sensitive=False)
    told = "What to print; text and table are other names for terminal."
    return click.option("--format", "-f", name, type=kind, is_eager=True, help=told, **settings)


output_format = _format_option("as_json", [*_TERMINAL, "json"], default="terminal", callback=_is_json)
report_format = together(
    _format_option("format", [*_TERMINAL, "json", "markdown", "junit", "github", "html"], callback=_report_format),
    click.option(
        "--output", "-o", type=FILE, is_eager=True, help="Also write the report to this file; as JSON for terminal."
    ),
    click.option("--verbose", "-v", is_flag=True, help="List everything, at full length."),
)
reporting = together(
    report_format, click.option("--fail-on-warn", is_flag=True, help="Exit 1 when only warnings do not hold.")
)
config = click.option(
    "--config", "-c", type=click.Path(exists=True, path_type=Path), help="The project's file or folder."
)
dataset = click.option("--dataset", "-d", type=FILE, help="Cases to use in place of the contract's.")
backend = click.option("--backend", "-b", help="A backend named in the contract's `backends`.")
healthcheck = click.option("--healthcheck/--no-healthcheck", default=True, help="Check the backend's health first.")
max_cost = click.option(
    "--max-cost", type=click.FloatRange(0), metavar="USD", help="Stop before spending more than this."
)
asking = together(
    click.option("--max-concurrency", type=click.IntRange(1, 256), help="Calls at once."),
    click.option("--repeats", type=click.IntRange(1, 100), help="Ask each case this many times."),
    click.option("--tag", "tags", multiple=True, help="Only cases with this tag; repeatable."),
    click.option("--resume", is_flag=True, help="Reuse the answers of an interrupted run."),
    click.option("--cache", is_flag=True, help="Reuse earlier answers to the very same requests."),
    max_cost,
    healthcheck,
)


def refuse_given(names: Container[str], why: str) -> None:
    """An option that would be ignored is a usage error."""
    context = click.get_current_context()
    for parameter in context.command.params:
        if (
            parameter.name in names
            and context.get_parameter_source(parameter.name or "") == ParameterSource.COMMANDLINE
        ):
            raise click.UsageError(f"{parameter.opts[0]} {why}.")
