"""A progress bar when standard error is a terminal, and plain messages when it is not."""

import sys

from driftgate.cli import console
from driftgate.engine.watcher import Watcher
from driftgate.render.ansi import literal


class Messages(Watcher):
    def say(self, message: str) -> None:
        console.say(message)


class Bar(Messages):
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        self._done = 0
        columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
        name = progress.TextColumn("{task.description}", markup=False)
        self._bar = progress.Progress(name, *columns, console=Console(stderr=True), transient=True)

    def begin(self, task: str, total: int) -> None:
        self._task = self._bar.add_task(literal(task), total=total)
        # Drawing is cheap beside a call, but not beside a mock's answer.
        self._done, self._step = 0, max(1, total // 1000)
        self._bar.start()

    def advance(self) -> None:
        self._done += 1
        if self._done % self._step == 0:
            self._bar.update(self._task, completed=self._done)

    def end(self) -> None:
        self._bar.stop()
        self._bar.remove_task(self._task)


def watcher() -> Watcher:
    return Bar() if sys.stderr.isatty() and not console.is_quiet() else Messages()
