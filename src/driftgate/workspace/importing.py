"""Importing files of traces, a batch at a time, through any client."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from driftgate.agents.chat_logs import chat_traces, is_chat_log
from driftgate.agents.langfuse import TraceScore, langfuse_items
from driftgate.agents.otlp import otlp_spans
from driftgate.agents.span_attributes import RawSpan
from driftgate.agents.traces import BadTrace
from driftgate.errors import DriftgateError, InvalidInput
from driftgate.files.json_rows import json_rows
from driftgate.files.json_text import encode
from driftgate.redaction import Redactor
from driftgate.store.database import in_batches
from driftgate.workspace.base import Client
from driftgate.workspace.ingest import Ingested, IngestSpans, IngestTraces, ingest_spans, ingest_traces, read_row
from driftgate.workspace.scoring import PushScores, ScoreBatch, push_score_batch

Origin = Literal["auto", "langfuse"]
MAX_ERRORS_LISTED = 1000
_BATCH_ROWS = 40_000
_BATCH_BYTES = 90_000_000
# A row that has been read into objects takes about this many times the room of its text.
_OBJECT_SIZE = 5
_WRAPPERS = ("traces", "data", "resourceSpans")
_TRACE_KEYS = ("agent_name", "spans", "status", "user_input", "user_input_preview", "final_output", "started_at")
_WRAPPED = re.compile(rb'"(?:traces|data|messages|resourceSpans|scopeSpans)"')
_Place = tuple[Path, int | None]


class RowError(msgspec.Struct):
    file: str
    line: int | None
    error: str


class ImportReport(msgspec.Struct):
    imported_count: int = 0
    skipped_count: int = 0
    error_count: int = 0
    score_count: int = 0
    # Rows that held a credential of this process's environment.
    redacted_count: int = 0
    errors: list[RowError] = []


def import_files(
    client: Client, paths: Sequence[Path], agent_name: str | None = None, layout: str = "auto", origin: Origin = "auto"
) -> ImportReport:
    """A bad row is reported and the rest are kept. `layout` is `json`, `jsonl`, or `auto` to go by the file's name."""
    importer = _Importer(client, agent_name, origin)
    for path in paths:
        importer.read(path, layout)
    return importer.finish()


def _rows(path: Path, layout: str, origin: Origin) -> Iterator[tuple[int, bytes]]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".csv" and layout == "auto":
        if origin != "langfuse":
            raise InvalidInput.at(path, None, "traces are JSON or JSONL; CSV is read only with --from langfuse")
        from driftgate.files.tables import NoHeader, read_delimited
        from driftgate.files.text import read_text

        try:
            table = read_delimited(read_text(path), lambda cells: len(cells) * ("id" in cells))
        except NoHeader as error:
            raise InvalidInput.at(path, None, "not a Langfuse export: there is no `id` column") from error
        yield from zip(table.lines, map(encode, table.rows), strict=True)
        if table.problems:
            raise InvalidInput(table.problems)
    else:
        by_line = layout == "jsonl" or (layout == "auto" and suffix != ".json")
        yield from json_rows(path, by_line=by_line, wrappers=_WRAPPERS)


def _is_trace(data: bytes) -> bool:
    """Whether the row has model calls, with nothing before them that could make it another kind of row."""
    return (calls_at := data.find(b'"llm_calls"')) > 0 and _WRAPPED.search(data, 0, calls_at) is None


class _Importer:
    def __init__(self, client: Client, agent_name: str | None, origin: Origin) -> None:
        self._client, self._agent_name, self._origin = client, agent_name, origin
        self._report = ImportReport()
        self._traces: list[tuple[_Place, Any]] = []
        self._spans: list[tuple[_Place, RawSpan]] = []
        self._scores: list[tuple[_Place, TraceScore]] = []
        self._size = 0
        self._ids_from_spans: set[str] = set()

    def read(self, path: Path, layout: str) -> None:
        holds_credential = Redactor().is_in_json
        try:
            for line, data in _rows(path, layout, self._origin):
                self._report.redacted_count += holds_credential(data)
                # A trace waits as text, and is read once, where it is stored.
                if self._origin == "auto" and _is_trace(data):
                    self._traces.append(((path, line), msgspec.Raw(data)))
                else:
                    self._size += (_OBJECT_SIZE - 1) * len(data)
                    try:
                        self._add((path, line), read_row(data))
                    except BadTrace as error:
                        self._refuse((path, line), str(error))
                self._size += len(data)
                if self._size > _BATCH_BYTES or len(self._traces) + len(self._spans) >= _BATCH_ROWS:
                    self._send()
        except InvalidInput as error:
            for problem in error.problems:
                self._refuse((path, problem.line), problem.message)

    def _add(self, place: _Place, row: Any) -> None:
        if type(row) is dict and "agent_name" not in row and "llm_calls" not in row:
            for key in _WRAPPERS:
                if isinstance(row.get(key), list):
                    for inner in row[key]:
                        self._add(place, inner)
                    return
        try:
            if self._origin == "langfuse":
                for item in langfuse_items(row, self._agent_name):
                    self._add_item(place, item)
            elif type(row) is not dict or "llm_calls" in row:
                self._traces.append((place, row))
            elif "scopeSpans" in row:
                for span in otlp_spans(row):
                    self._add_item(place, span)
            elif is_chat_log(row):
                self._traces += [(place, trace) for trace in chat_traces(row, self._agent_name)]
            elif not row.keys().isdisjoint(_TRACE_KEYS):
                self._traces.append((place, row))
            else:
                raise BadTrace(
                    "not a trace, OTLP spans or a `messages` log; for a Langfuse export, add --from langfuse"
                )
        except BadTrace as error:
            self._refuse(place, str(error))

    def _add_item(self, place: _Place, item: RawSpan | TraceScore | BadTrace) -> None:
        if isinstance(item, RawSpan):
            self._spans.append((place, item))
        elif isinstance(item, TraceScore):
            self._scores.append((place, item))
        else:
            self._refuse(place, str(item))

    def _refuse(self, place: _Place, message: str) -> None:
        self._report.error_count += 1
        if len(self._report.errors) < MAX_ERRORS_LISTED:
            self._report.errors.append(RowError(str(place[0]), place[1], message))

    def _count(self, done: Ingested, sent: Sequence[tuple[_Place, Any]], again: int = 0) -> None:
        self._report.imported_count += done.imported_count
        self._report.skipped_count += done.skipped_count - again
        for refusal in done.errors:
            self._refuse(sent[refusal.index][0], refusal.error)

    def _send(self) -> None:
        if self._traces:
            request = IngestTraces([trace for _, trace in self._traces], self._agent_name)
            self._count(self._client.call(ingest_traces, request), self._traces)
        if self._spans:
            done = self._client.call(ingest_spans, IngestSpans([span for _, span in self._spans], self._agent_name))
            # A trace whose spans straddle two batches is counted once.
            self._count(done, self._spans, len(self._ids_from_spans.intersection(done.trace_ids)))
            self._ids_from_spans.update(done.trace_ids)
        self._traces, self._spans, self._size = [], [], 0

    def finish(self) -> ImportReport:
        self._send()
        # Last, as a score may come in a file before its trace's.
        for batch in in_batches(self._scores, 500):
            request = ScoreBatch([PushScores(item.trace_id, [item.score]) for _, item in batch])
            unknown = set(self._client.call(push_score_batch, request).unknown_trace_ids)
            for place, item in batch:
                if item.trace_id in unknown:
                    self._refuse(place, f"the score's trace '{item.trace_id}' is not in the store; import it too")
                self._report.score_count += item.trace_id not in unknown
        report = self._report
        if not (report.imported_count or report.skipped_count or report.error_count or report.score_count):
            raise DriftgateError("nothing was imported: there is no trace, and no span of a model or a tool")
        report.errors.sort(key=lambda error: (error.file, error.line or 0))
        return report
