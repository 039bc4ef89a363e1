"""Options that several commands share, and showing a command's document as they ask."""

from collections.abc import Callable, Container, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from driftgate.cli import console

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


def _format_option(name: str, choices: list[str], **settings: Any) -> Callable[[Any], Any]:
    kind, told = (
        click.Choice(choices, case_sensitive=False),
        "What to print; text and table are other names for terminal.",
    )
    return click.option("--format", "-f", name, type=kind, is_eager=True, help=told, **settings)


output_format = _format_option("as_json", [*_TERMINAL, "json"], default="terminal", callback=_is_json)
reporting = together(
    _format_option("format", [*_TERMINAL, "json", "markdown"], callback=_format),
    click.option("--output", "-o", type=FILE, help="Also write the report to this file; as JSON for terminal."),
    click.option("--fail-on-warn", is_flag=True, help="Exit 1 when only warnings do not hold."),
    click.option("--verbose", "-v", is_flag=True, help="List everything, at full length."),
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


class Reporting:
    """The `reporting` options, taken out of a command's arguments."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self.format: str | None = arguments.pop("format")
        self.output: Path | None = arguments.pop("output")
        self.fail_on_warn: bool = arguments.pop("fail_on_warn")
        self.verbose: bool = arguments.pop("verbose")

    @property
    def needs_everything(self) -> bool:
        return self.format == "json" or self.output is not None

    def check_output(self, inputs: Iterable[Path | None]) -> None:
        from driftgate.files.atomic import check_output

        if self.output:
            check_output(self.output, filter(None, inputs))

    def deliver(self, document: Any, as_json: Callable[[], Any] | None = None) -> int:
        """Write and show a document that has a verdict, and return the exit code."""
        from driftgate.files.atomic import write_atomically
        from driftgate.render.documents import formatted, terminal_lines

        is_terminal = self.format in (None, "terminal")

        def chunks() -> Iterable[bytes]:
            name = "json" if is_terminal else self.format or ""
            return formatted(as_json() if as_json and name == "json" else document, name, self.verbose)

        if self.output:
            write_atomically(self.output, chunks())
            console.say(f"report written to {self.output}")
        if is_terminal:
            console.show_lines(terminal_lines(document, self.verbose))
        else:
            console.write(chunks())
        return int(document.exit_code or (self.fail_on_warn and document.status == "warn"))
