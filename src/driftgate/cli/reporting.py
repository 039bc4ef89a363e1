"""Showing and writing a command's document as its options ask, and a red report when there is no document."""

import os
import re
import sys
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftgate.cli import console

if TYPE_CHECKING:
    from driftgate.agents.reports import FailOn


def report_failures(context: click.Context) -> None:
    """Until a `Reporting` is made, so that a bad option, too, gives a red report."""
    names = ("format", "output")
    console.on_failure(lambda *failure: Reporting({name: context.params.get(name) for name in names}).fail(*failure))


class Reporting:
    """The `reporting` options, taken out of a command's arguments."""

    def __init__(self, arguments: dict[str, Any], fail_on: "FailOn" = "high") -> None:
        self.format: str | None = arguments.pop("format")
        self.output: Path | None = arguments.pop("output")
        self.fail_on_warn: bool = arguments.pop("fail_on_warn", False)
        self.verbose: bool = arguments.pop("verbose", False)
        self._fail_on = fail_on
        console.on_failure(self.fail)

    @property
    def needs_everything(self) -> bool:
        return self.format == "json" or (self.output is not None and self._file_format == "json")

    @property
    def _file_format(self) -> str:
        return "json" if self.format in (None, "terminal") else str(self.format)

    def check_output(self, inputs: Iterable[Path | None]) -> None:
        from driftgate.files.atomic import check_output

        if self.output:
            # A record may be written over itself, but no other format keeps what it holds.
            named = _named_files(self.output) if self._file_format != "json" else []
            check_output(self.output, [*filter(None, inputs), *named])

    def deliver(self, document: Any, as_json: Callable[[], Any] | None = None) -> int:
        """Write and show a document that has a verdict, and return the exit code."""
        self.show(document, as_json)
        return int(document.exit_code or (self.fail_on_warn and document.status == "warn"))

    def show(self, document: Any, as_json: Callable[[], Any] | None = None, *, to_read: bool = True) -> None:
        from driftgate.files.atomic import write_atomically
        from driftgate.render.documents import Rendering

        rendering = Rendering(document, self.verbose, self.fail_on_warn, self._fail_on, as_json)
        name = self._file_format
        if self.output:
            write_atomically(self.output, rendering.chunks(name))
            console.say(f"report written to {self.output}")
        # Nobody reads XML or HTML in a log, once it is in a file.
        is_filed = bool(self.output) and name in ("junit", "html")
        if self.format not in (None, "terminal") and not is_filed:
            console.write(rendering.chunks(name))
        if to_read and (self.format in (None, "terminal", "github") or is_filed):
            console.show_lines(rendering.terminal_lines())
        if name == "github" and (summary := os.environ.get("GITHUB_STEP_SUMMARY")):
            try:
                with Path(summary).open("ab") as file:
                    file.write(rendering.step_summary())
            except OSError as error:
                console.say(f"cannot add to the step summary {summary}: {error.strerror}")

    def fail(self, message: str, code: int) -> None:
        """An earlier report in the output file would otherwise stand for this run."""
        from driftgate.files.atomic import write_atomically
        from driftgate.files.json_stream import json_chunks
        from driftgate.runs.project_record import ContractError, ProjectRun

        output = self.output if isinstance(self.output, Path) and _can_replace(self.output) else None
        try:
            if self._file_format != "json":
                failure = ProjectRun(runs=[], errors=[ContractError("driftgate", message)])
                failure.conclude("error")
                self.output = output
                self.show(failure, to_read=False)
            elif output and output.is_file():
                write_atomically(output, json_chunks(console.error_document(message, code)))
        # The exit code must stay that of the first failure.
        except Exception:
            if output and output.is_file():
                output.unlink()


def _named_files(output: Path) -> list[Path]:
    """The output, if the command line names it a second time."""
    given = (word for before, word in pairwise(sys.argv[1:]) if before not in ("-f", "--format"))
    words = [re.sub(r"^(--[\w-]+=|-\w(?=.))", "", word) for word in given]
    same = [Path(word) for word in words if word and os.path.realpath(word) == os.path.realpath(output)]
    return same[1:]


def _can_replace(output: Path) -> bool:
    """The command may have stopped before it knew which files it reads, so only a report that it does not is safe."""
    from driftgate.files.own_reports import holds_nothing_of_the_users

    if not output.is_file():
        return not output.is_dir()
    return not _named_files(output) and holds_nothing_of_the_users(output)
