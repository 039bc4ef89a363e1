"""Telling a traced app that it is being tested, so that its runs are not taken for production."""

import os

# For code on this machine. Unlike a context variable, it reaches every thread and child process.
VARIABLE = "DRIFTGATE_UNDER_TEST"
# For a service. Its OpenTelemetry carries our trace id on to every span, whatever the language or exporter.
_TRACE_ID_START = "d81f76a7e0"
_testers: set[object] = set()


def is_under_test() -> bool:
    return os.environ.get(VARIABLE, "").strip().lower() not in ("", "0", "false", "no", "off")


def begin(tester: object) -> None:
    if _testers or not is_under_test():
        _testers.add(tester)
        os.environ[VARIABLE] = "1"


def end(tester: object) -> None:
    if _testers == {tester}:
        os.environ.pop(VARIABLE, None)
    _testers.discard(tester)


def traceparent() -> str:
    """W3C Trace Context's header, for one request."""
    random = os.urandom(19).hex()
    return f"00-{_TRACE_ID_START}{random[:22]}-{random[22:]}-01"


def is_id_of_a_test(trace_id: str) -> bool:
    return trace_id.startswith(_TRACE_ID_START)
