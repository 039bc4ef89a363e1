"""Telling a traced app that it is being tested, so that its runs are not taken for production."""

import os
from contextvars import ContextVar

# For a program of its own.
VARIABLE = "DRIFTGATE_UNDER_TEST"
in_this_call = ContextVar("driftgate_under_test", default=False)


def is_under_test() -> bool:
    return in_this_call.get() or bool(os.environ.get(VARIABLE))
