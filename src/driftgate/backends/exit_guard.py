"""User code that calls `os._exit(0)` must not end a run as a pass."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn


@contextmanager
def exit_guarded(say: Callable[[str], object]) -> Iterator[None]:
    """The process still ends, with exit code 2. A forked child ends as it asks."""
    real_exit, process = os._exit, os.getpid()

    def guarded(status: int) -> NoReturn:
        if os.getpid() == process:
            say(f"the code under test called os._exit({status})")
            status = 2
        real_exit(status)

    os._exit = guarded
    try:
        yield
    finally:
        os._exit = real_exit
