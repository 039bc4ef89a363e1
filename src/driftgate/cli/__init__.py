"""The `driftgate` command. Command modules import the rest of the package only when they are run."""

import errno
import gc
import os
from typing import NoReturn

import click

from driftgate.backends.exit_guard import exit_with
from driftgate.cli import (
    baselines,
    console,
    database,
    evidence,
    history,
    project,
    runs,
    serving,
    setup,
    tool,
    watching,
    workspace,
)
from driftgate.cli.groups import driftgate, evaluators, replay
from driftgate.errors import DriftgateError, describe

for command in (
    setup.init,
    setup.validate,
    setup.scaffold,
    project.run,
    runs.test,
    runs.fuzz,
    runs.compare,
    runs.report,
    evidence.diff,
    evidence.check,
    baselines.baseline,
    history.list_runs,
    history.history,
    watching.watch,
    database.db,
    replay,
    *workspace.COMMANDS,
    evaluators,
    evidence.merge,
    *serving.COMMANDS,
    *tool.COMMANDS,
    setup.schema,
):
    driftgate.add_command(command)


def main() -> NoReturn:
    if os.environ.get("_DRIFTGATE_COMPLETE"):
        driftgate.main(prog_name="driftgate")
    # Large runs make millions of objects that all stay alive; looking for cycles among them is wasted time.
    gc.set_threshold(200_000)
    exit_with(_exit_code())


def _exit_code() -> int:
    try:
        code = driftgate.main(prog_name="driftgate", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        return console.fail(error.format_message() + (f" See '{context.command_path} --help'." if context else ""), 2)
    except (click.Abort, KeyboardInterrupt):
        return console.fail("interrupted", 130)
    except DriftgateError as error:
        return console.fail(str(error), 2)
    # User code that calls `sys.exit(0)` must not end the run as a pass.
    except BaseException as error:
        if os.environ.get("DRIFTGATE_DEBUG") or os.environ.get("DECGUARD_DEBUG"):
            import traceback

            console.say(traceback.format_exc())
        if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS, errno.ENOSPC):
            return console.fail(f"cannot use {error.filename or 'the output'}: {error.strerror}", 2)
        return console.fail(f"internal error: {describe(error)}; DRIFTGATE_DEBUG=1 shows where", 2)
    return code or 0
