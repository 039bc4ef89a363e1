"""Setting tracing up, and the calls that go to the store at once."""

import importlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from driftgate.agents.manifest_forms import read_manifest
from driftgate.agents.scores import GivenScore
from driftgate.agents.traces import SOURCE_TYPES
from driftgate.contracts.under_test import is_under_test
from driftgate.errors import DriftgateError, InvalidInput, describe, suggest
from driftgate.files.json_text import plain
from driftgate.project.config import Project, project_around, root_for
from driftgate.project.workspaces import workspace_of
from driftgate.redaction import Redactor
from driftgate.sdk.tracing.chains import parts_of
from driftgate.sdk.tracing.signatures import describe_tool
from driftgate.store.database import StoreUnavailable
from driftgate.workspace import manifests, scoring
from driftgate.workspace.base import Client, Workspace, connect, server_settings
from driftgate.workspace.ingest import Ingested, IngestSpans, IngestTraces, ingest_spans, ingest_traces
from driftgate.workspace.manifest_files import leave_id
from driftgate.workspace.recording import Errand, ExportStatus, log, recorder


def _local(store: str | os.PathLike[str] | None = None) -> Workspace:
    try:
        return workspace_of(project_around(Path()), store)
    except InvalidInput as error:
        # A slip in the project file must not stop the app.
        log.warning("tracing to the default store, since the project file cannot be read: %s", error)
        return workspace_of(Project(root_for(Path())), store)


def _client() -> Client:
    return recorder.client or connect(_local)


def init(
    *,
    agent_name: str | None = None,
    store: str | os.PathLike[str] | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    source_type: str = "production",
    tracer_provider: Any = None,
    enabled: bool = True,
    verify: bool = False,
    langchain: bool = False,
    openai: bool = False,
) -> None:
    """Start recording traces: those of `@driftgate.trace`, and of any OpenTelemetry instrumentation.

    Call it after setting up the app's own tracer provider, if it has one; Driftgate then listens to that.
    Traces go to the project's store, to `store`, or to the server at `base_url` (else `DRIFTGATE_BASE_URL`), in the
    background, and are flushed at exit. With `verify`, a key that the server refuses raises here. `langchain` and
    `openai` switch on the OpenInference instrumentation of those libraries.
    """
    if source_type not in SOURCE_TYPES:
        raise DriftgateError(f"source_type '{source_type}' is unknown; {suggest(source_type, SOURCE_TYPES)}")
    if store and enabled and server_settings(base_url, None)[0]:
        log.warning("tracing to the server that is set, and not to `store`")
    flush()
    recorder.client = connect(lambda: _local(store), base_url, api_key) if enabled else None
    recorder.agent_name, recorder.source_type = agent_name, source_type
    if not (client := recorder.client):
        return
    if verify and (error := Errand(lambda: client.call(ingest_spans, IngestSpans([]))).error):
        if not isinstance(error, StoreUnavailable):
            raise error
        log.warning("Driftgate could not verify its store: %s", error)
    provider = recorder.join(tracer_provider)
    for library, is_wanted in (("LangChain", langchain), ("OpenAI", openai)):
        if is_wanted:
            _instrument(library, provider)


def _instrument(library: str, provider: Any) -> None:
    name = library.lower()
    try:
        module = importlib.import_module(f"openinference.instrumentation.{name}")
    except ImportError as error:
        raise DriftgateError(f"{name}=True needs: pip install openinference-instrumentation-{name}") from error
    if not (instrumentor := getattr(module, f"{library}Instrumentor")()).is_instrumented_by_opentelemetry:
        instrumentor.instrument(tracer_provider=provider)


def flush(timeout_s: float = 30.0) -> bool:
    """Wait until every finished span is stored. False if time ran out, or if any was lost meanwhile."""
    lost = recorder.status.lost
    return recorder.flush(timeout_s) and recorder.status.lost == lost


def export_status() -> ExportStatus:
    """How many spans were `sent`, are `waiting` and were `lost`, and the `last_error`."""
    return msgspec.structs.replace(recorder.status)


def _manifest(agent_name: str, parts: dict[str, Any]) -> dict[str, Any]:
    if (chain := parts.pop("chain", None)) is not None:
        parts = parts_of(chain) | {key: value for key, value in parts.items() if value is not None}
        if not parts["models"]:
            # Its tools and prompts would be out of sight too, and a change to any of them pass unchecked.
            raise DriftgateError("no model was found in `chain`; give `models`, `tools` and `prompts` instead")
    tools = [describe_tool(each) if not isinstance(each, dict | str) else each for each in parts.get("tools") or ()]
    try:
        return dict(Redactor().value(plain(parts | {"agent_name": agent_name, "tools": tools})))
    except TypeError as error:
        raise DriftgateError(f"not a valid manifest: {error}") from error


def register_manifest(agent_name: str, **parts: Any) -> str | None:
    """Declare what the agent is made of. This process's traces of it then cite that manifest, whose id is returned.

    The keywords are those of a plain manifest: `tools`, `prompts`, `models`, `output_schema`, `version_label` and
    the rest. A tool is a mapping, a function, or a LangChain tool. `chain`, a LangChain runnable or LangGraph graph,
    supplies the tools, prompts and models that are not given. If the store fails, or takes over five seconds,
    the app goes on: a warning is logged, None is returned, and it is tried again in the background. An app under
    test is not deployed, so its manifest is only checked for faults.
    """
    manifest, client = _manifest(agent_name, parts), _client()
    read_manifest(manifest)
    if is_under_test():
        return None
    request = manifests.RegisterManifest(manifest, adopt=True)
    errand = Errand(lambda: client.call(manifests.register_manifest, request).manifest_id)
    recorder.registrations[agent_name] = errand
    if error := errand.error:
        log.warning("Driftgate has not registered the manifest: %s", describe(error))
    manifest_id: str | None = errand.result
    return manifest_id


def flush_manifest_for_ci(agent_name: str, *, output_path: str | os.PathLike[str] | None = None, **parts: Any) -> str:
    """Register a candidate manifest, and leave its id where `driftgate regression-check` looks for it.

    That is `output_path`, else `$GITHUB_OUTPUT`, else `decimal_manifest_id.txt`.
    """
    registered = _client().call(manifests.register_manifest, manifests.RegisterManifest(_manifest(agent_name, parts)))
    leave_id(registered.manifest_id, Path(output_path) if output_path else None)
    return registered.manifest_id


def score(
    trace_id: str,
    name: str,
    score: float,
    *,
    passed: bool | None = None,
    reason: str | None = None,
    source: str = "custom",
    category: str = "quality",
) -> None:
    """Put a score from 0 to 1 on a finished trace."""
    flush()
    given = GivenScore(name, float(score), passed, reason, category=category)
    _client().call(scoring.push_scores, scoring.PushScores(trace_id, [given], source))


def ingest_raw_batch(traces: Iterable[dict[str, Any]]) -> Ingested:
    """Store ready-made traces at once. Bad ones are listed under `errors`, and the rest are kept."""
    given = plain(list(traces))
    if is_under_test():
        given = [each | {"source_type": "evaluation"} if isinstance(each, dict) else each for each in given]
    return _client().call(ingest_traces, IngestTraces(given, recorder.agent_name))


def ingest_raw(trace: dict[str, Any]) -> str:
    """Store one ready-made trace at once, and return its id."""
    done = ingest_raw_batch([trace])
    if done.errors:
        raise DriftgateError(f"not a valid trace: {done.errors[0].error}")
    return done.trace_ids[0]
