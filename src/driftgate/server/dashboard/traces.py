"""The pages on traces: finding them, reading one, and labelling it."""

from typing import Annotated, Literal

import msgspec

from driftgate.agents.calls import tool_calls
from driftgate.agents.grading import Finding
from driftgate.agents.traces import SOURCE_TYPES, STATUSES, period, read_trace, timestamp
from driftgate.files.json_text import encode, indent
from driftgate.server.dashboard import waterfall
from driftgate.server.dashboard.visits import (
    PAGE_SIZE,
    Download,
    Page,
    PageNumber,
    Redirect,
    Reply,
    Visit,
    page_of,
    view,
)
from driftgate.store.traces import calls_in
from driftgate.workspace import browsing
from driftgate.workspace.annotating import Annotate, annotate_trace
from driftgate.workspace.regression import CheckId, show_check
from driftgate.workspace.traces import ShowTrace, TraceFilter, show_trace

# The source and name of the score that an annotation leaves.
_LABEL = "human", "annotation"


class _Search(TraceFilter, kw_only=True):
    q: str = ""
    before: Annotated[int, msgspec.Meta(ge=1, le=2**62)] | None = None


@view("/traces")
def all_traces(visit: Visit) -> Reply:
    asked = visit.asked(_Search)
    return Page(
        "traces",
        asked=asked,
        found=browsing.search_traces(visit.workspace, asked, asked.q.strip(), asked.before, PAGE_SIZE),
        agents=browsing.agent_names(visit.workspace),
        statuses=STATUSES,
        sources=SOURCE_TYPES,
        timestamp=timestamp,
        calls_in=calls_in,
    )


class _Reading(msgspec.Struct):
    """`check` is a regression check whose findings are to be shown."""

    check: str | None = None
    repaired: bool = False
    page: PageNumber = 1
    calls: PageNumber = 1
    download: Literal["json"] | None = None


def _findings(visit: Visit, check_id: str, trace_id: str) -> list[Finding]:
    report = visit.workspace.call(show_check, CheckId(check_id))
    return next((each.findings for each in (*report.traces, *report.examples) if each.trace_id == trace_id), [])


@view("/traces/{id:str}")
def one_trace(visit: Visit) -> Reply:
    asked = visit.asked(_Reading)
    document = visit.workspace.call(show_trace, ShowTrace(visit.id, asked.repaired))
    if asked.download:
        return Download(visit.id, indent(encode(document)))
    trace = read_trace(document)
    started, ended = period(trace, 0)
    scores = document.get("eval_scores") or []
    return Page(
        "trace",
        asked=asked,
        document=document,
        trace=trace,
        started_at=timestamp(started),
        milliseconds=(ended - started) / 1000,
        steps=page_of(waterfall.steps_of(document), asked.page),
        readable=waterfall.readable,
        calls=page_of(list(enumerate(tool_calls(trace))), asked.calls),
        findings=_findings(visit, asked.check, str(trace.id)) if asked.check else [],
        scores=scores,
        label=next((each for each in scores if (each["source"], each["name"]) == _LABEL), None),
    )


class _Label(msgspec.Struct):
    label: Literal["pass", "fail"]
    note: str | None = None


@view("/traces/{id:str}", "POST")
def label_trace(visit: Visit) -> Reply:
    given = visit.asked(_Label)
    request = Annotate(visit.id, given.label, score=float(given.label == "pass"), notes=given.note)
    visit.workspace.call(annotate_trace, request)
    return Redirect(visit.here())
