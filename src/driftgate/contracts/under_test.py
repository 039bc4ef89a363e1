"""Telling a traced app that it is being tested, so that its runs are not taken for production."""

import os

from driftgate.environment import set_variables

# For code on this machine. Unlike a context variable, it reaches every thread and child process.
VARIABLE = "DRIFTGATE_UNDER_TEST"
# For a service. Its OpenTelemetry carries our trace id on to every span, whatever the language or exporter.
_TRACE_ID_START = "d81f76a7e0"
# An attribute of a span, or of the resource that its spans share.
SOURCE_TYPE = "driftgate.trace.source_type"
_RESOURCE = "OTEL_RESOURCE_ATTRIBUTES"
_testers: set[object] = set()
_replaced: dict[str, str | None] = {}


def is_under_test() -> bool:
    return os.environ.get(VARIABLE, "").strip().lower() not in ("", "0", "false", "no", "off")


def marks() -> dict[str, str]:
    """Every OpenTelemetry SDK reads the resource's attributes as it starts, and its own exporter then carries them."""
    given = [each for each in os.environ.get(_RESOURCE, "").split(",") if each.strip() and SOURCE_TYPE not in each]
    return {VARIABLE: "1", _RESOURCE: ",".join([*given, f"{SOURCE_TYPE}=evaluation"])}


def environment() -> dict[str, str]:
    """DecimalAI's tracer cannot be told that a run is a test, only to send none."""
    return marks() | {"DECIMALAI_MODE": "manifest_only"}


def begin(tester: object) -> None:
    if not _testers:
        _replaced.update({name: os.environ.get(name) for name in environment()})
        os.environ.update(environment())
    _testers.add(tester)


def end(tester: object) -> None:
    _testers.discard(tester)
    if not _testers:
        set_variables(_replaced)
        _replaced.clear()


def traceparent() -> str:
    """W3C Trace Context's header, for one request."""
    random = os.urandom(19).hex()
    return f"00-{_TRACE_ID_START}{random[:22]}-{random[22:]}-01"


def is_id_of_a_test(trace_id: str) -> bool:
    return trace_id.startswith(_TRACE_ID_START)
