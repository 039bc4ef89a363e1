"""Options that several commands share, and showing a command's document as they ask."""

from collections.abc import Callable, Container, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from driftgate.cli import console

F = TypeVar("F", bound=Callable[..., Any])
FILE = click.Path(path_type=Path, readable=False)


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _note_format(context: click.Context, parameter: click.Parameter, name: str) -> bool:
    console.expect_json(name == "json")
    return name == "json"


output_format = click.option(
    "--format",
    "-f",
    "as_json",
    type=click.Choice(["terminal", "text", "table", "json"], case_sensitive=False),
    default="terminal",
    is_eager=True,
    callback=_note_format,
    help="What to print; text and table are other names for terminal.",
)
reporting = together(
    output_format,
    click.option("--output", "-o", type=FILE, help="Also write the JSON report to this file."),
    click.option("--fail-on-warn", is_flag=True, help="Exit 1 when only warnings do not hold."),
    click.option("--verbose", "-v", is_flag=True, help="List everything, at full length."),
)
dataset = click.option("--dataset", "-d", type=FILE, help="Cases to use in place of the contract's.")
backend = click.option("--backend", "-b", help="A backend named in the contract's `backends`.")
healthcheck = click.option("--healthcheck/--no-healthcheck", default=True, help="Check the backend's health first.")
asking = together(
    click.option("--max-concurrency", type=click.IntRange(1, 256), help="Calls at once."),
    click.option("--repeats", type=click.IntRange(1, 100), help="Ask each case this many times."),
    click.option("--tag", "tags", multiple=True, help="Only cases with this tag; repeatable."),
    click.option("--resume", is_flag=True, help="Reuse the answers of an interrupted run."),
    click.option("--cache", is_flag=True, help="Reuse earlier answers to the very same requests."),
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
        self.as_json: bool = arguments.pop("as_json")
        self.output: Path | None = arguments.pop("output")
        self.fail_on_warn: bool = arguments.pop("fail_on_warn")
        self.verbose: bool = arguments.pop("verbose")

    @property
    def needs_everything(self) -> bool:
        return self.as_json or self.output is not None

    def check_output(self, inputs: Iterable[Path | None]) -> None:
        from driftgate.files.atomic import check_output

        if self.output:
            check_output(self.output, filter(None, inputs))

    def deliver(self, document: Any) -> int:
        """Write and show a document that has a verdict, and return the exit code."""
        from driftgate.files.atomic import write_atomically
        from driftgate.files.json_stream import json_chunks
        from driftgate.render.documents import terminal_lines

        if self.output:
            write_atomically(self.output, json_chunks(document))
            console.say(f"report written to {self.output}")
        if self.as_json:
            console.show_json(document)
        else:
            console.show_lines(terminal_lines(document, self.verbose))
        return int(document.exit_code or (self.fail_on_warn and document.status == "warn"))
