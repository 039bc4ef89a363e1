"""Standard output and standard error. Only a command's report ever reaches standard output."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO

import click

from driftgate.backends.exit_guard import exit_guarded


class _Output:
    wants_json = False
    written = False
    colour: bool | None = None
    quiet = False
    reserved: BinaryIO | None = None
    # Of what is reserved, since user code may replace `sys.stdout`.
    encoding: str | None = None
    report_failure: Callable[[str, int], None] | None = None


def expect_json(wanted: bool) -> None:
    """From here on a failure, too, is reported as one JSON document."""
    _Output.wants_json = wanted


def on_failure(report: Callable[[str, int], None]) -> None:
    """`report` is given the message and the exit code of a failure that comes before any output."""
    _Output.report_failure = report


def set_style(*, colour: bool | None, quiet: bool) -> None:
    """With no `colour`, a terminal gets it and nothing else does. `quiet` drops all messages but errors."""
    _Output.colour, _Output.quiet = colour, quiet


def is_quiet() -> bool:
    return _Output.quiet


def reserve_stdout() -> None:
    """Send whatever user code prints, from Python, C or a child process, to standard error."""
    sys.stdout.flush()
    _Output.reserved, _Output.encoding = os.fdopen(os.dup(1), "wb"), sys.stdout.encoding
    os.dup2(2, 1)
    click.get_current_context().with_resource(exit_guarded(lambda message: fail(message, 2)))


def write(chunks: Iterable[bytes]) -> None:
    stream = _Output.reserved or sys.stdout.buffer
    _Output.written = True
    try:
        stream.writelines(chunks)
        stream.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. The verdict still decides the exit code.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def show_lines(lines: Iterable[str]) -> None:
    from driftgate.render.ansi import unpainted

    # A CI runner obeys a line that starts with `::`, and a table may start one with someone's text.
    text = re.sub(r"(?m)^([^\S\n]*)::", r"\1\\::", "\n".join(lines)) + "\n"
    is_terminal = (_Output.reserved or sys.stdout).isatty() and os.environ.get("TERM") != "dumb"
    wanted = not os.environ.get("NO_COLOR") and (is_terminal or os.environ.get("FORCE_COLOR"))
    if not (wanted if _Output.colour is None else _Output.colour):
        text = unpainted(text)
    write([text.encode(_Output.encoding or sys.stdout.encoding, "backslashreplace")])


def show_json(document: Any) -> None:
    from driftgate.files.json_stream import json_chunks

    write(json_chunks(document))


def say(message: str) -> None:
    from driftgate.redaction import Redactor
    from driftgate.render.ansi import literal_lines

    if _Output.quiet and not message.startswith("error: "):
        return
    with contextlib.suppress(OSError):
        click.echo(literal_lines(Redactor().text(message)), err=True)


def error_document(message: str, code: int) -> dict[str, Any]:
    return {"status": "error", "exit_code": code, "error": message}


def fail(message: str, code: int) -> int:
    from driftgate.redaction import Redactor

    say(f"error: {message}")
    if not _Output.written:
        with contextlib.suppress(OSError):
            if _Output.report_failure:
                _Output.report_failure(Redactor().text(message), code)
            if _Output.wants_json:
                show_json(error_document(Redactor().text(message), code))
    return code
