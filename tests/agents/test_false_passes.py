"""Ways in which a call that would break could pass. Unless stated it is t(amount=400), and the maximum falls to 100."""

import json
import time

import pytest
from agent_kit import TEXT, Api, manifest, tool, trace

from driftgate.errors import DriftgateError
from driftgate.workspace.importing import import_files

KEY = "sk-live-AAAABBBBCCCC1234567890"
ASK, DONE = {"role": "user", "content": "Refund me"}, {"role": "assistant", "content": "Done."}
RESULT = {"role": "tool", "tool_call_id": "c", "content": "ok"}


def limit(maximum):
    return [tool("t", amount={"type": "number", "maximum": maximum})]


def offered(maximum):
    return [{"type": "function", "function": {"name": "t", "parameters": limit(maximum)[0]["schema"]}}]


def calling(amount=400):
    function = {"name": "t", "arguments": json.dumps({"amount": amount})}
    return {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "type": "function", "function": function}]}


def chat(amount=400, **fields):
    return {"messages": [ASK, calling(amount), RESULT, DONE], **fields}


def model_span(name, tools, amount, age_s=0, **fields):
    attributes = {
        "gen_ai.request.model": "m",
        "gen_ai.tool.definitions": tools,
        "gen_ai.input.messages": [ASK],
        "gen_ai.output.messages": [calling(amount)],
    }
    at = int((time.time() - age_s) * 1e6)
    known = {"trace_id": name, "id": "1", "name": "chat", "service": "bot", "started_at": at, "ended_at": at}
    return known | {"attributes": attributes} | fields


@pytest.fixture
def api():
    return Api()


@pytest.fixture
def load(api, write):
    def run(*rows, origin="auto"):
        report = import_files(api.workspace, [write("rows.jsonl", list(rows))], "bot", origin=origin)
        assert not report.errors
        return report.imported_count

    return run


def impacts(report):
    return {row["trace_id"]: row["impact"] for row in report["traces"]}


def training_rows(api):
    api.create_dataset(name="d", training_target_agent="bot")
    api.build_dataset(dataset_id="d")
    return [row["messages"] for row in api.export_dataset(dataset_id="d")]


def test_a_call_is_judged_by_the_schema_that_its_own_trace_shows(api):
    api.ingest_spans(spans=[model_span("whole", offered(500), 400, 60)])
    api.ingest_spans(spans=[model_span("bare", [{"name": "t"}], 400)])
    api.ingest_spans(spans=[model_span("old", offered(200), 400, 10**6)])
    report = api.check(limit(100))
    assert impacts(report) == {"whole": "high", "bare": "high", "old": "low"}
    assert report["diff_summary"]["changes"][0]["detail"]["summary"] == "maximum 500 became 100"


def test_an_export_carries_what_was_observed(api, load, folder):
    api.ingest_spans(spans=[model_span("spans", offered(500), 400)])
    load(chat(id="log", tools=offered(450)))
    for row in api.export_traces():
        fresh = Api(str(folder / f"{row['id']}.db"))
        fresh.add(row)
        report = fresh.check(limit(100))
        assert (report["verdict"], report["impacts"][0]["path"]) == ("high_risk", "amount")


def test_a_log_without_definitions_still_holds_the_candidate_to_its_calls(api, load):
    load(chat())
    assert [api.check(tools)["verdict"] for tools in ([tool("other")], limit(100))] == ["high_risk"] * 2
    report = api.check(limit(500), prompts={"system": "Hi"})
    assert (report["verdict"], report["not_compared"]) == ("no_change", ["prompt_stack", "the schema of t"])
    assert "Not compared" in report["verdict_message"]


def test_the_first_manifest_that_is_registered_stays_the_baseline(api, load, cli, write):
    load(chat(tools=offered(500)))
    first, second = (manifest(limit(maximum), prompts={"system": "Hi"}) for maximum in (450, 100))
    assert cli("manifests", "register", write("v1.json", first), "-f", "json").json["manifest_status"] == "active"
    assert api.regression_check(agent_name="bot", candidate=first)["baseline_manifest_label"] == "observed"
    assert api.register_manifest(manifest=second, adopt=True)["manifest_status"] == "candidate"
    report = api.check(limit(100), prompts={"system": "Hi"}, environment={"region": "eu"})
    assert (report["baseline_manifest_label"], report["verdict"]) == ("v1", "high_risk")


def test_a_candidate_from_ci_does_not_become_the_baseline(api, load):
    load(chat(tools=offered(500)))
    assert api.register_manifest(manifest=manifest(limit(100)))["manifest_status"] == "candidate"
    assert api.check(limit(100))["verdict"] == "high_risk"


@pytest.mark.parametrize(
    ("reference", "naming"),
    [
        ({"$ref": "#sum"}, {"$anchor": "sum"}),
        ({"$ref": "Sum"}, {"$id": "Sum"}),
        ({"$ref": "urn:shop:sum#it"}, {"$id": "urn:shop:sum", "$anchor": "it"}),
        ({"$dynamicRef": "#sum"}, {"$dynamicAnchor": "sum"}),
        # No diff follows both, so only validation finds this one.
        ({"$ref": "#/$defs/any", "$dynamicRef": "#sum"}, {"$dynamicAnchor": "sum"}),
    ],
)
def test_a_change_behind_any_kind_of_reference(api, reference, naming):
    def tools(maximum):
        definitions = {"any": {}, "a": naming | {"maximum": maximum}}
        return [{"name": "t", "schema": {"properties": {"amount": reference}, "$defs": definitions}}]

    api.register(tools(500))
    api.add(trace("Hi", ("t", {"amount": 400})))
    assert api.check(tools(100))["verdict"] == "high_risk"
    assert api.check(tools(600))["verdict"] in ("low_risk", "no_change")


def test_a_recursive_schema_is_checked_and_repaired_at_every_depth(api):
    def tree(children, **own):
        node = {"properties": own | {children: {"type": "array", "items": {"$ref": "#/$defs/node"}}}}
        return [{"name": "t", "schema": {"properties": {"q": {"$ref": "#/$defs/node"}}, "$defs": {"node": node}}}]

    def nested(children, leaf, depth=4):
        return leaf | {children: [nested(children, leaf, depth - 1)]} if depth else leaf

    old = api.register(tree("sub_nodes", field_name=TEXT, negate={"type": "boolean"}))
    deep = {"sub_nodes": [{"sub_nodes": [{"sub_nodes": [{"negate": True}]}]}]}
    api.add(trace("1", ("t", {"q": deep}), id="a"))
    api.add(trace("2", ("t", {"q": nested("sub_nodes", {"field_name": "x"})}), id="b"))
    tools = tree("subNodes", fieldName=TEXT)
    tools[0]["schema"]["$defs"]["node"]["properties"]["subNodes"]["x-renamed-from"] = "sub_nodes"
    assert impacts(api.check(tools)) == {"a": "high", "b": "medium"}
    (preview,) = api.preview_repair(old_manifest_id=old, new_manifest_id=api.register(tools))["previews"]
    assert preview["after"][0]["args"] == {"q": nested("subNodes", {"fieldName": "x"})}


@pytest.mark.parametrize(
    ("around", "holding"),
    [
        (lambda card: {"anyOf": [card, tool("", ["iban"], iban=TEXT, cvv=TEXT)["schema"], TEXT]}, lambda it: it),
        (lambda card: {"allOf": [card, {"properties": {"note": TEXT}}]}, lambda it: it),
        (lambda card: {"type": "object", "additionalProperties": card}, lambda it: {"any": it}),
        (lambda card: {"prefixItems": [TEXT, card]}, lambda it: ["a", it]),
        (lambda card: {"if": {"required": ["card"]}, "then": card}, lambda it: it),
    ],
)
def test_a_parameter_removed_within_a_combinator(api, around, holding):
    api.register([tool("t", pay=around(tool("", ["card"], card=TEXT, cvv=TEXT)["schema"]))])
    api.add(trace("1", ("t", {"pay": holding({"card": "1", "cvv": "2"})}), id="with"))
    api.add(trace("2", ("t", {"pay": holding({"card": "1"})}), id="without"))
    report = api.check([tool("t", pay=around(tool("", ["card"], card=TEXT)["schema"]))])
    assert impacts(report) == {"with": "high", "without": "low"}


ARGS = {"amount": 400}
SPELLINGS = {
    "legacy": [
        {"role": "assistant", "content": None, "function_call": {"name": "t", "arguments": json.dumps(ARGS)}},
        {"role": "function", "name": "t", "content": "ok"},
    ],
    "responses": [
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "id": "fc", "call_id": "c", "name": "t", "arguments": json.dumps(ARGS)},
        {"type": "function_call_output", "call_id": "c", "output": "ok"},
    ],
    "bedrock": [
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "t", "input": ARGS}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "ok"}]}}]},
    ],
    "vercel": [
        {"role": "assistant", "content": [{"type": "tool-call", "toolCallId": "c", "toolName": "t", "input": ARGS}]},
        {
            "role": "tool",
            "content": [{"type": "tool-result", "toolCallId": "c", "output": {"type": "text", "value": "ok"}}],
        },
    ],
    "gemini": [
        {"role": "model", "parts": [{"functionCall": {"name": "t", "args": ARGS}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "t", "response": "ok"}}]},
    ],
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_of_a_call_is_checked_repaired_and_trained_on(api, load, spelling):
    old = api.register(limit(500))
    load({"messages": [ASK, *SPELLINGS[spelling], DONE]})
    assert api.check(limit(100))["verdict"] == "high_risk"
    ((_, call, result, _),) = training_rows(api)
    assert (json.loads(call["tool_calls"][0]["function"]["arguments"]), result["content"]) == (ARGS, "ok")
    new = api.register([limit(500)[0] | {"name": "pay"}])
    (preview,) = api.preview_repair(old_manifest_id=old, new_manifest_id=new)["previews"]
    assert preview["after"] == [{"tool_name": "pay", "args": ARGS}]


def test_what_is_missing_or_unreadable_cannot_be_called_untouched(api, load):
    api.register(limit(500))
    strange = {"role": "assistant", "content": [{"type": "tool-t", "input": ARGS}]}
    load({"id": "log", "messages": [ASK, strange, DONE]})
    api.add(trace(id="plain", llm_calls=[{"model_name": "m", "output": strange}]), trace(id="whole"))
    api.ingest_spans(spans=[model_span("spans", [], 1, lost_attributes=True)])
    report = api.check(limit(100))
    assert impacts(report) == {"log": "medium", "plain": "medium", "spans": "medium", "whole": "none"}
    assert "insufficient_confidence" in [finding["reason_code"] for finding in report["traces"][0]["findings"]]
    assert api.show_trace(trace_id="plain")["incomplete"]
    assert api.check(limit(600))["medium_risk_count"] == 0


def test_a_conversation_that_goes_on_keeps_each_turn_once(api, load):
    first = chat(1)["messages"]
    assert load({"id": "talk", "messages": first[:2]}) == 1
    assert load({"id": "talk", "messages": first}, {"id": "talk", "messages": first + chat()["messages"]}) == 1
    rows = api.export_traces()
    assert [(row["turn_index"], row["session_id"], len(row["llm_calls"])) for row in rows] == [
        (0, "talk", 2),
        (1, "talk", 2),
    ]
    assert api.check(limit(100))["high_risk_count"] == 1


@pytest.mark.parametrize("order", [(1, 3, 5), (5, 3, 1), (3, 5, 1)])
@pytest.mark.parametrize("apart", [False, True])
def test_a_row_for_each_request_gives_a_trace_for_each_turn(api, load, order, apart):
    messages = [*chat()["messages"], ASK | {"content": "Thanks"}, DONE | {"content": "Welcome."}]
    rows = [
        {
            "id": f"request-{n}",
            "created": 1_790_000_000 + n,
            "messages": messages[:n],
            "response": {"choices": [{"message": messages[n] | {"refusal": None}}], "usage": {"prompt_tokens": n}},
        }
        for n in order
    ]
    assert (sum(map(load, rows)) if apart else load(*rows)) == 2
    stats, before = api.trace_stats(), api.export_traces()
    assert (stats["total_tokens"], stats["by_quality"].get("fail", 0)) == (9, 0)
    assert len({row["session_id"] for row in before}) == 1
    assert (load(*rows), api.export_traces()) == (0, before)


def test_conversations_that_only_begin_alike_are_all_kept(load):
    rows = [chat(user="a"), chat(user="b"), chat(50), {"messages": [ASK, calling(), RESULT, calling(7), RESULT, DONE]}]
    assert [load(*rows), load(*rows)] == [4, 0]


def test_a_log_s_other_fields_are_read(api, load):
    cut = {"choices": [{"message": DONE | {"content": "First, open the"}, "finish_reason": "length"}]}
    load(
        {"messages": [ASK], "response": cut},
        {"messages": [ASK], "response": DONE | {"content": "Then", "stop_reason": "max_tokens"}},
        {"system": "Be a pirate.", "messages": [ASK, DONE], "created_at": "2020-01-01T00:00:00Z"},
    )
    assert training_rows(api) == [[{"role": "system", "content": "Be a pirate."}, ASK, DONE]]
    assert api.trace_stats()["first_started_at"] == "2020-01-01T00:00:00Z"


def observation(name, kind, given, output, parent="agent", **fields):
    known = {"id": name, "name": name, "traceId": "T", "type": kind, "parentObservationId": parent}
    return known | {"startTime": time.time(), "input": json.dumps(given), "output": output} | fields


def test_langfuse_s_langchain_handler_lists_tools_among_the_messages(api, load):
    definition = {"role": "tool", "content": offered(500)[0]}
    load(
        observation("agent", "CHAIN", {"messages": [ASK]}, None, None),
        observation("1", "GENERATION", [ASK, definition], calling()),
        observation("2", "GENERATION", [ASK, calling(), RESULT, definition], DONE),
        origin="langfuse",
    )
    assert api.check(limit(100))["impacts"][0]["path"] == "amount"
    assert [message["role"] for message in training_rows(api)[0]] == ["user", "assistant", "tool", "assistant"]


@pytest.mark.parametrize(("args", "kwargs", "verdict"), [([], ARGS, "high_risk"), ([400], {}, "medium_risk")])
def test_langfuse_s_observe_wraps_arguments(api, load, args, kwargs, verdict):
    api.register(limit(500))
    load(
        observation("agent", "SPAN", {"args": ["Refund me"], "kwargs": {}}, "Done.", None),
        observation("t", "TOOL", {"args": args, "kwargs": kwargs}, "ok"),
        origin="langfuse",
    )
    assert (api.check(limit(100))["verdict"], api.show_trace(trace_id="T")["user_input"]) == (verdict, "Refund me")


def test_a_langfuse_run_fails_with_its_top_observation(api, load):
    load(
        {"id": "T", "timestamp": time.time(), "input": "Refund me"},
        observation("agent", "SPAN", "Refund me", None, None, level="ERROR", statusMessage="boom"),
        observation("1", "GENERATION", [ASK], DONE),
        origin="langfuse",
    )
    shown = api.show_trace(trace_id="T")
    assert (shown["status"], shown["error_message"], shown["final_output"]) == ("error", "boom", None)


def test_no_part_of_a_manifest_keeps_a_credential(api, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    parts = {
        "prompts": {"system": f"Use {KEY}"},
        "context_config": {"url": KEY},
        "guardrails": [{"name": "g", "k": KEY}],
    }
    first = api.register([tool("t", password=TEXT | {"default": KEY})], **parts)
    contract = api.export_contract(manifest_id=first)["manifest"] | {"manifest_id": "other"}
    contract["contract"]["environment"] = {"region": KEY}
    second = api.register_manifest(manifest=contract)["manifest_id"]
    report = api.check([tool("t", password=TEXT | {"default": KEY, "maxLength": 99})], **parts)
    assert [change["type"] for change in report["diff_summary"]["changes"]] == ["tool_schema_narrowed"]
    assert KEY not in json.dumps([api.show_manifest(manifest_id=first), api.export_contract(manifest_id=second)])


def test_calls_that_a_trace_only_hints_at_are_not_taken_for_none(api):
    """OpenTelemetry's GenAI instrumentations record no messages unless told to."""
    api.register(limit(500))
    bare = {"gen_ai.request.model": "m", "gen_ai.response.finish_reasons": ["tool_calls"]}
    api.ingest_spans(spans=[model_span("bare", [], 1, attributes=bare)])
    report = api.check([])
    assert (report["verdict"], report["structural_severity"], impacts(report)) == (
        "unverified",
        "high",
        {"bare": "medium"},
    )
    api.add(trace(id="whole"))
    assert api.check([])["verdict"] == "medium_risk"


def test_a_trace_from_the_future_does_not_freeze_the_baseline(api):
    api.add(trace(manifest_id=api.register(limit(100)), started_at="2999-01-01T00:00:00Z"))
    api.add(trace("q", ("t", {"amount": 400}), manifest_id=api.register(limit(500))))
    assert api.check(limit(100))["verdict"] == "high_risk"


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (lambda most: {"type": "array", "items": [{"maximum": most}], "additionalItems": False}, [400]),
        (lambda most: {"type": "number", "maximum": most + 300, "exclusiveMaximum": True}, 400),
        (lambda most: {"type": "NUMBER", "maximum": most}, 400),
    ],
    ids=["draft 7", "OpenAPI 3.0", "Gemini"],
)
def test_older_dialects_of_json_schema_are_read(api, schema, value):
    api.register([tool("t", amount=schema(500))])
    api.add(trace("q", ("t", {"amount": value})))
    assert [api.check([tool("t", amount=schema(most))])["verdict"] for most in (100, 450)] == ["high_risk", "low_risk"]


def test_a_run_is_not_mistaken_for_the_router_before_it_or_the_guard_after_it(api):
    def model_call(number, asked, said):
        messages = {"input": [ASK | {"content": asked}], "output": [DONE | {"content": said}]}
        attributes = {"gen_ai.request.model": "m"} | {f"gen_ai.{k}.messages": v for k, v in messages.items()}
        return model_span("run", [], 1, -number, id=str(number), parent_id="0", attributes=attributes)

    whole = {"openinference.span.kind": "CHAIN", "input.value": "Refund me", "output.value": "Done."}
    turns = [("Classify: Refund me", "billing"), ("Refund me", "Done."), ("Is it safe? Done.", "yes")]
    calls = [model_call(number, *turn) for number, turn in enumerate(turns, 1)]
    api.ingest_spans(spans=[model_span("run", [], 1, id="0", attributes=whole), *calls])
    assert (api.export_traces()[0]["user_input"], training_rows(api)) == ("Refund me", [[ASK, DONE]])


def test_a_span_keeps_no_header_that_holds_a_credential(api):
    span = model_span("run", [], 1)
    span["attributes"] |= {"http.request.header.authorization": [f"Bearer {KEY}"], "llm.api_key": KEY}
    api.ingest_spans(spans=[span])
    assert KEY not in json.dumps(api.export_traces())


def test_a_count_of_tokens_in_the_environment_is_no_credential(api, load, monkeypatch):
    monkeypatch.setenv("MAX_TOKEN", "400000")
    api.register(limit(500_000))
    load(chat(400_000))
    assert api.check(limit(100))["verdict"] == "high_risk"


def test_a_prompt_cut_down_from_a_template_is_not_taken_for_deployed(api):
    api.register(limit(500), prompts={"system": "Be brief. You talk to {name}."})
    api.register(limit(100), prompts={"system": "Be brief."})
    api.add(trace("q", ("t", {"amount": 400}), system="Be brief. You talk to Ann."))
    assert api.check(limit(100), prompts={"system": "Be brief."})["verdict"] == "high_risk"


def test_a_json_answer_is_held_to_an_output_schema_that_names_no_type(api):
    api.register()
    api.add(trace(answer='{"sum": 1}'))
    schemas = {"required": ["total"]}, {"required": ["sum"]}, TEXT
    assert [api.check(output_schema=schema)["high_risk_count"] for schema in schemas] == [1, 0, 0]


def test_parallel_calls_of_the_responses_api_make_one_message_of_a_row(api):
    """OpenInference writes each of its items as a message."""
    thought = {"role": "assistant", "content": [{"type": "reasoning"}]}
    span = model_span("run", [], 1)
    asked = [ASK, thought, calling(1), calling(2), RESULT, RESULT]
    span["attributes"] |= {"gen_ai.input.messages": asked, "gen_ai.output.messages": [DONE]}
    api.ingest_spans(spans=[span])
    (row,) = training_rows(api)
    assert [len(message.get("tool_calls", ())) for message in row] == [0, 2, 0, 0, 0]


def test_a_lone_embedding_or_tool_call_is_no_conversation(api):
    def lone(kind):
        attributes = {"openinference.span.kind": kind, "input.value": "{}", "output.value": "[0.1]"}
        return model_span(kind, [], 1, attributes=attributes)

    api.ingest_spans(spans=[lone(kind) for kind in ("EMBEDDING", "TOOL", "RETRIEVER")])
    api.add(trace(id="run"))
    assert (len(training_rows(api)), api.cases_from_traces(agent_name="bot")["trace_ids"]) == (1, ["run"])
    assert api.list_traces()["total"] == 3


def test_calls_that_were_not_recorded_are_not_scored_as_valid(api):
    api.register(limit(500))
    api.add(trace(incomplete=True), trace("q", ("t", {"amount": 900}), incomplete=True))
    api.add_evaluator(template_id="tool_args_valid")
    tally = api.run_evaluators()["evaluators"]["tool_args_valid"]
    assert (tally["passed"], tally["failed"], tally["errored"]) == (0, 1, 1)


def test_a_check_says_when_production_calls_a_tool_that_its_baseline_lacks(api):
    api.register(limit(500))
    api.add(trace("q", ("later", {})))
    assert "neither manifest has: later" in api.check(limit(600))["verdict_message"]


@pytest.mark.parametrize(
    ("row", "verdict"),
    [
        ({"messages": [ASK], "response": json.dumps({"choices": [{"message": calling()}]})}, "high_risk"),
        (chat(spans=[], status="completed"), "high_risk"),
        (chat(status=200), "high_risk"),
        (trace(llm_calls=[{"model_name": "m", "output": [calling()]}]), "high_risk"),
        ({"messages": [ASK, calling() | {"tool_calls": "[{"}, RESULT, DONE]}, "unverified"),
        ({"messages": [ASK, {"type": "ai", "data": calling()}, RESULT, DONE]}, "unverified"),
        (trace(tool_calls=[{"tool_name": "t", "args": ARGS}]), "unverified"),
        (trace(spans=[{"name": "t", "span_type": "TOOL"}]), "unverified"),
        ({"status": "success", "request": chat()}, "unverified"),
    ],
)
def test_a_call_in_an_unexpected_place_is_read_or_missed_aloud(api, load, row, verdict):
    api.register(limit(500))
    load(row)
    assert api.check([])["verdict"] == verdict


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.tool.name": "t", "gen_ai.tool.call.arguments": ARGS},
        {"gen_ai.response.model": "m", "gen_ai.output.messages": [calling()]},
        {"llm.model_name": "m"}
        | {f"llm.output_messages.0.message.function_call_{k}": v for k, v in (("name", "t"), ("arguments_json", ARGS))},
    ],
)
def test_a_span_that_names_no_operation_is_read_by_what_it_holds(api, attributes):
    api.register(limit(500))
    api.ingest_spans(spans=[model_span("run", [], 1, attributes=attributes)])
    assert api.check(limit(100))["verdict"] == "high_risk"


def test_a_check_says_what_it_could_not_have_seen(api):
    api.register(limit(500))
    api.add(trace())
    assert "No trace shows a tool call" in api.check([])["verdict_message"]
    assert "is not counted as removed" in api.check([], contract_mode="descriptive")["verdict_message"]


def test_a_manifest_that_was_edited_under_its_old_hashes_does_not_pass(api):
    snapshot = api.show_manifest(manifest_id=api.register(limit(500)))
    contract = api.export_contract(manifest_id="v1")["manifest"]
    api.add(trace("q", ("t", ARGS)))
    assert api.regression_check(agent_name="bot", candidate=snapshot)["verdict"] == "no_change"
    lower = limit(100)[0]["schema"]
    contract["contract"]["tool_registry"]["tools"][0]["input_schema_inline"] = lower
    assert api.regression_check(agent_name="bot", candidate=contract)["verdict"] == "high_risk"
    snapshot["components"][0]["schema_json"]["input_schema"] = lower
    with pytest.raises(DriftgateError, match="plain form"):
        api.regression_check(agent_name="bot", candidate=snapshot)


def run_on(model):
    return trace(llm_calls=[{"model_name": model}])


@pytest.mark.parametrize(
    ("named", "used", "impact"),
    [
        ("openai/gpt-4o", "gpt-4o-2024-08-06", "high"),
        ("openai:gpt-4o", "gpt-4o", "high"),
        ("claude-3-5-haiku-latest", "claude-3-5-haiku-20241022", "high"),
        ("gemini-2.0-flash", "models/gemini-2.0-flash-001", "high"),
        ("gpt-4o", "unknown", "high"),
        ("gpt-4o", "gpt-4o-mini", "none"),
        ("my-deployment", "gpt-4o", "none"),
    ],
)
def test_a_model_is_known_however_a_trace_spells_it(api, named, used, impact):
    api.register(models={"main": named, "small": "s"})
    api.add(run_on(used))
    report = api.check(models={"main": "other", "small": "s"})
    assert list(impacts(report).values()) == [impact]
    assert ("a model that the baseline does not" in report["verdict_message"]) is (impact == "none")


def test_pinning_the_release_that_production_is_served_does_not_deploy_a_candidate(api):
    api.register(models={"default": "claude-3-5-haiku-latest"})
    candidate = api.register(models={"default": "claude-3-5-haiku-20241022"})
    api.add(run_on("claude-3-5-haiku-20241022"))
    assert api.show_manifest(manifest_id=candidate)["status"] == "candidate"


def test_a_model_is_compared_under_a_new_name_and_its_absence_is_told(api):
    api.register(models={"default": {"provider": "openai", "model": "m"}})
    api.add(trace())
    assert api.check(models={"main": {"provider": "azure", "model": "m"}})["verdict"] == "high_risk"
    assert "models were not compared" in api.check()["verdict_message"]


def test_calls_to_a_tool_that_a_stale_baseline_lacks_are_said_to_be_unchecked(api):
    api.register([tool("other")])
    assert "not checked" not in api.check(limit(100))["verdict_message"]
    api.add(trace("Refund me", ("t", {"amount": 400})))
    assert "calls a tool that the baseline lacks" in api.check(limit(100))["verdict_message"]


def test_a_break_that_is_deployed_already_is_told_from_a_new_one(api):
    api.register(limit(500))
    api.add(trace("Refund me", ("t", {"amount": 400})))
    assert "earlier manifest" not in api.check(limit(100))["verdict_message"]
    api.promote_manifest(manifest_id=api.register(limit(100)))
    assert "earlier manifest" in api.check([*limit(100), tool("other")])["verdict_message"]
