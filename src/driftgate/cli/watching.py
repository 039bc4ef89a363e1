"""`watch`."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from driftgate.cli import console, options

if TYPE_CHECKING:
    pass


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
