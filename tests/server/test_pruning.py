"""Pruning while others write."""

from server_kit import workspace_in
from stores import on_both_databases, store  # noqa: F401

from driftgate.store import pruning
from driftgate.workspace.ingest import IngestTraces, ingest_traces
from driftgate.workspace.traces import PruneTraces, ShowTrace, prune_traces, show_trace


@on_both_databases
def test_a_trace_may_arrive_during_the_search_for_unused_prompts_and_keeps_its_own(folder, monkeypatch):
    workspace, search = workspace_in(folder), pruning._unused_texts
    workspace.database.patience_s = 1
    calls = [{"model_name": "m", "rendered_input": [{"role": "system", "content": "Long. " * 100}]}]

    def send(**fields):
        workspace.call(ingest_traces, IngestTraces([{"agent_name": "bot", "llm_calls": calls, **fields}]))

    def search_and_send(connection):
        unused = search(connection)
        send(id="new")
        return unused

    send(id="old", started_at="2020-01-01")
    monkeypatch.setattr(pruning, "_unused_texts", search_and_send)
    assert workspace.call(prune_traces, PruneTraces(older_than_days=1)).deleted_count == 1
    assert workspace.call(show_trace, ShowTrace("new"))["llm_calls"] == calls
