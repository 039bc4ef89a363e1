"""Every operation and page gives the same on PostgreSQL as on SQLite, starting from copies of one store."""

import asyncio
import random
import re
import uuid
from collections.abc import Iterator
from unittest import mock

import msgspec
import pytest
from dashboard_kit import Visitor, judge_at, ruling, serving, text_in
from shop import Shop
from stores import postgres_database

from driftgate.errors import DriftgateError
from driftgate.server.dashboard import sign_in_link
from driftgate.store.copying import copy_store
from driftgate.store.database import Database
from driftgate.workspace import backlog
from driftgate.workspace.base import Workspace
from driftgate.workspace.keys import first_key
from driftgate.workspace.operations import OPERATIONS

# PostgreSQL's text refuses NUL, and its indexes an entry of more than 2,704 bytes.
ODD = "a\0%_'"
LONGEST = "".join(map(chr, random.Random(1).sample(range(0x20000, 0x2A000), 255)))
_DIFFERS_BY_NATURE = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+|dai_sk_\w+|amf_\w+")


class Tour:
    """Calls operations by name, and notes what each gave or how it refused."""

    def __init__(self, workspace):
        self.workspace, self.seen = workspace, []

    def note(self, name, text):
        self.seen.append((name, _DIFFERS_BY_NATURE.sub("", text)))

    def __getattr__(self, name):
        def call(**fields):
            reply = self.workspace.call(OPERATIONS[name], msgspec.convert(fields, OPERATIONS[name].request_type))
            data = msgspec.json.encode(list(reply) if isinstance(reply, Iterator) else reply)
            # The order in which a database adds numbers up shows in their last digits.
            reply = msgspec.json.Decoder(float_hook=lambda text: round(float(text), 9)).decode(data)
            self.note(name, msgspec.json.encode(reply, order="sorted").decode())
            return reply

        return call


def manifests(tour, shop):
    old, new = shop.old.manifest_id, shop.check.candidate_manifest_id
    for name in ("show_manifest", "export_contract", "diff_with_parent"):
        getattr(tour, name)(manifest_id=new[:8])
    tour.diff_manifests(old=old, new=new)
    tour.promote_manifest(manifest_id=old)
    for manifest_id in (ODD, LONGEST):
        tour.register_manifest(
            manifest={"id": manifest_id, "agent_name": LONGEST, "manifest_hash": ODD, "components": []}
        )
        tour.show_manifest(manifest_id=manifest_id)
    without_schema = {"component_type": "tool", "component_name": ODD, "content_hash": "h"}
    for _ in range(2):
        tour.regression_check(
            agent_name=ODD, candidate={"agent_name": ODD, "version_label": ODD, "components": [without_schema]}
        )
    tour.set_policy(agent_name=ODD, policy=tour.show_policy())
    tour.list_manifests(agent_name=shop.agent)


def sending(tour, shop):
    tour.add_evaluator(template_id="helpfulness", agent_name=LONGEST, name=LONGEST)
    tour.register_evaluators(evaluators=[{"name": ODD}])
    scores = [{"name": name, "source": LONGEST, "score": 0.5, "reason": ODD} for name in (ODD, LONGEST)]
    odd = {"id": ODD, "agent_name": LONGEST, "session_id": LONGEST + LONGEST[:245], "final_output": ODD}
    for _ in range(2):
        tour.send_trace(trace=odd | {"eval_scores": scores})
    tour.send_traces(traces=[odd, odd | {"id": LONGEST}])
    tour.import_traces(traces=[shop._trace(number) | {"started_at": 9, "ended_at": 10} for number in (0, 100)])
    turn = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    for messages in (turn, turn * 2):
        tour.ingest_traces(traces=[{"messages": messages}], agent_name=ODD)
    for name, kind in (("plain", {}), ("other", {}), ("agent", {"gen_ai.agent.name": ODD}), ("late", {})):
        span = {"trace_id": "spans\0", "id": name, "name": name, "started_at": 1, "ended_at": 2, "attributes": kind}
        tour.ingest_spans(spans=[span])
        tour.push_score_batch(items=[{"trace_id": "spans\0", "scores": scores}])
    tour.push_scores(trace_id=ODD, scores=scores)
    Tour(tour.workspace.for_role("ingest")).push_scores(trace_id=ODD, scores=scores)
    tour.annotate_trace(trace_id=ODD, score=1, notes=ODD)
    for daily_usd in (0, 5):
        tour.workspace.daily_usd = daily_usd
        backlog.make_all_due(tour.workspace)
        tour.note("backlog", str(asyncio.run(backlog.score_some(tour.workspace, 1))))
    tour.evaluate_trace(trace_id=LONGEST, evaluator="relevance")
    added = tour.add_evaluator(template_id="tool_args_valid")
    tour.run_evaluators(agent_name=shop.agent, trace_ids=shop.trace_ids[:9])
    tour.list_evaluators(agent_name=LONGEST)
    tour.remove_evaluator(evaluator_id=added["id"])
    tour.list_templates()


def reading(tour, shop):
    for name in ("show_trace", "show_scores", "break_scores_down", "decide_trace"):
        for trace_id in (ODD, shop.trace_ids[2][:8]):
            getattr(tour, name)(trace_id=trace_id)
    filters = {"agent_name": shop.agent, "status": "success", "source_type": "production", "since_days": 30}
    for wanted in ({}, filters, {"quality": "unscored"}, {"session_id": "chat-1"}):
        for name in ("list_traces", "trace_stats", "score_stats"):
            getattr(tour, name)(**wanted)
    for verdict in ("keep", "drop", "fail"):
        tour.list_traces(eval_verdict=verdict, offset=1)
    tour.export_traces(repaired_to=shop.check.candidate_manifest_id)
    tour.decide_traces(trace_ids=shop.trace_ids[:5], manifest_id=shop.old.manifest_id)
    tour.list_agents()


def checking(tour, shop):
    agent, new = {"agent_name": shop.agent}, shop.check.candidate_manifest_id
    pair = {"old_manifest_id": shop.old.manifest_id, "new_manifest_id": new}
    tour.compat_check(**agent)
    tour.undo_repair(batch_id=tour.show_repair(batch_id=shop.repair.batch_id)["batch_id"])
    for name in ("compat_check", "compat_traces", "report_impact", "export_prompts", "export_sessions"):
        getattr(tour, name)(**agent)
    answering_in_json = shop._manifest("v3", "search_faq", 500, "short") | {"output_schema": {"type": "object"}}
    tour.regression_check(candidate=answering_in_json, dry_run=True, **agent)
    tour.show_check(check_id=tour.regression_check(candidate_manifest_id=new, **agent)["id"])
    tour.regression_traces(candidate_manifest_id=new, **agent)
    tour.list_checks(**agent)
    tour.preview_repair(**pair)
    tour.preview_repair(newest=9, **pair)
    tour.apply_some_rules(approved_rule_indices=[], **pair)
    tour.apply_repair(**pair)
    for which in ("all", "affected", "failing"):
        cases = tour.cases_from_traces(which=which, candidate_manifest_id=new, **agent)
    tour.mark_test_cases(trace_ids=[ODD, *cases["trace_ids"]])


def training(tour, shop):
    batch = tour.create_replay(agent_name=shop.agent, trace_ids=shop.trace_ids[18:20])
    again = {"agent_name": shop.agent, "user_input": "Again?", "final_output": "Better."}
    tour.submit_replay(task_id=tour.show_task(task_id=batch["tasks"][1]["id"])["id"], status="completed", trace=again)
    tour.link_replay(original_trace_id=shop.trace_ids[39], replayed_trace_id=tour.send_trace(trace=again)["id"])
    tour.show_replay(batch_id=batch["id"])
    tour.list_replays(agent_name=shop.agent)
    for name, kind in ((ODD, "sft"), (LONGEST, "dpo")):
        tour.create_dataset(name=name, dataset_type=kind, training_target_agent=shop.agent)
        tour.build_dataset(dataset_id=name)
        tour.export_dataset(dataset_id=tour.show_dataset(dataset_id=name)["id"])
    with mock.patch("driftgate.workspace.dataset_build._store", side_effect=OSError), pytest.raises(OSError):
        tour.build_dataset(dataset_id=ODD)
    tour.list_datasets(agent_name=shop.agent)


def administering(tour, shop):
    tour.note("first key", first_key(tour.workspace).role)
    tour.revoke_key(key_id=tour.create_key(name=ODD)["id"][:8])
    tour.list_keys()
    for run in shop.runs[:2]:
        tour.upload_run(run=msgspec.to_builtins(run))
    tour.list_runs(contract="answers")
    tour.delete_run(run_id=tour.show_run(run_id=shop.runs[0].run_id)["run_id"])
    with pytest.raises(DriftgateError, match="there is no run"):
        tour.show_run(run_id=ODD)
    tour.send_trace(trace=shop._trace(101) | {"started_at": 9, "llm_calls": [_with_prompt("Gone. " * 50)]})
    tour.prune_traces(older_than_days=30)


def _with_prompt(text):
    return {"model_name": "m", "rendered_input": [{"role": "system", "content": text}]}


def browsing(tour, shop, store):
    with serving(shop.root, store) as served, Visitor(served.url) as visitor:
        visitor.get(sign_in_link(served.workspace, served.url))
        for name, address in (shop.addresses() | {"search": "/traces?q=rug&quality=pass"}).items():
            tour.note(name, text_in(visitor.page(address)))
        csrf = re.search(r'name="csrf" value="(\w+)"', visitor.page("/"))[1]
        assert visitor.post("/sign-out", data={"csrf": csrf}).url.endswith("/sign-in")
        assert "Sign out" in visitor.sign_in(served.keys["member"]).page("/")
        assert "driftgate_judge_usd_today" in served.http.get(f"{served.url}/metrics").text


def seen_on(store, shop, judge):
    workspace, ids = Workspace(Database(store)), random.Random(0)
    copy_store(shop.workspace.database, workspace.database)
    workspace.judge, tour = judge, Tour(workspace)
    with mock.patch("uuid.uuid4", lambda: uuid.UUID(int=ids.getrandbits(128), version=4)):
        for part in (manifests, sending, reading, checking, training, administering):
            part(tour, shop)
    tour.note("backup", str(copy_store(workspace.database, Database(f"{uuid.uuid4()}.db"))))
    workspace.database.close()
    browsing(tour, shop, store)
    return tour.seen


def test_every_operation_and_page_agrees(folder, serve):
    with postgres_database() as url:
        shop, judge = Shop(folder), judge_at(serve(lambda seen: ruling(0.9)), price={"input": 1, "output": 1})
        on_sqlite, on_postgresql = (seen_on(store, shop, judge) for store in ("copy.db", url))
    assert {name for name, _ in on_sqlite} >= OPERATIONS.keys()
    assert [(ours, theirs) for ours, theirs in zip(on_sqlite, on_postgresql, strict=True) if ours != theirs] == []
