"""User code that calls `os._exit(0)` must not end a run as a pass, nor its threads keep the process alive."""

import atexit
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

_THREAD_GRACE_S = 3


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


def exit_with(code: int) -> NoReturn:
    """With this code whatever an exit handler asks for, and without waiting long for threads that never end."""
    real_exit = os._exit
    os._exit = lambda status: real_exit(code)
    if threading.active_count() > 1:
        timer = threading.Timer(_THREAD_GRACE_S, real_exit, [code])
        timer.daemon = True
        timer.start()
        # Exit handlers run once the threads have ended, this one first, and the others may take their time.
        atexit.register(timer.cancel)
    sys.exit(code)
