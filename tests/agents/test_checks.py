"""Manifests, the two checks and repair."""

import json
import os

import pytest
from agent_kit import EXPECTED, PAIR, SUPPORT, TEXT, Api, manifest, tool, trace
from hypothesis import given
from hypothesis import strategies as st
from jsonschema_rs import Draft202012Validator
from stores import on_both_databases, store  # noqa: F401

from driftgate.errors import DriftgateError
from driftgate.workspace.manifest_files import check_agent

CHECK = ("regression-check", "--agent-name", "support-agent", "--trace-window-days", "36500")


@on_both_databases
def test_every_recorded_value_of_the_support_agent():
    api = Api().load_support()
    wanted = dict(EXPECTED["regression_check"])
    del wanted["exit_code"]
    report = api.regression_check(
        agent_name="support-agent", candidate_manifest_id=PAIR["new_manifest_id"], trace_window_days=36500
    )
    assert {key: report[key] for key in wanted} == wanted
    changes = [
        {key: change.get(key, change["detail"].get(key)) for key in ("type", "name", "path", "severity")}
        for change in report["diff_summary"]["changes"]
    ]
    assert sorted(changes, key=str) == sorted(EXPECTED["changes"], key=str)
    compat = api.compat_check(agent_name="support-agent")
    assert {key: compat[key] for key in EXPECTED["compat_check"]} == EXPECTED["compat_check"]
    for field, rows in (("impact", report["traces"]), ("verdict", compat["traces"])):
        expected = {key: each[field] for key, each in EXPECTED["traces"].items() if each[field]}
        assert {row["trace_id"]: row[field] for row in rows} == expected
    previews = api.preview_repair(**PAIR, sample_size=50)["previews"]
    repaired = {key: each["repaired_calls"] for key, each in EXPECTED["traces"].items() if "repaired_calls" in each}
    assert {each["trace_id"]: each["after"] for each in previews} == repaired
    assert api.apply_repair(**PAIR, approved_rule_indices=[2])["repaired_count"] == 4
    assert [api.apply_repair(**PAIR)["repaired_count"] for _ in range(2)] == [5, 0]
    assert api.compat_check(agent_name="support-agent")["keep"] == 17


def test_the_commands_name_the_trace_the_call_and_the_path(cli, folder):
    assert cli("manifests", "register", SUPPORT / "v1.json").code == 0
    assert cli("traces", "import", SUPPORT / "traces.jsonl").out == "Imported 30 traces.\n"
    done = cli(*CHECK, "--candidate", SUPPORT / "v2.json", "--format", "github", "--traces-output", "all.jsonl")
    assert done.code == 1
    assert done.out.startswith("::error title=support-agent%3A high risk::8 of 28")
    assert "b385da93  high    replay  call 1, list_orders(limit): 80 is greater than the maximum of 50" in done.out
    assert len((folder / "all.jsonl").read_text().splitlines()) == 28
    (folder / "output").write_text(f"decimal_manifest_id=old\ndecimal_manifest_id={PAIR['new_manifest_id']}\n")
    done = cli(*CHECK, "--fail-on", "none", "-f", "json", env={"GITHUB_OUTPUT": "output"})
    assert (done.code, done.json["verdict"]) == (0, "high_risk")
    assert cli(*CHECK).code == 2
    assert "repair preview --old-manifest-id e0345a4d" in cli("compat-check", "--agent-name", "support-agent").out
    pair = ("--old-manifest-id", "e034", "--new-manifest-id", "58f9")
    assert "9 traces can be repaired" in cli("repair", "preview", *pair).out
    batch_id = cli("repair", "apply", *pair, "-f", "json").json["batch_id"]
    assert "9 traces back to the original" in cli("repair", "undo", batch_id[:8]).out
    assert "was search_faq" in cli("manifests", "diff", "58f9").out


def test_a_server_that_was_asked_for_is_never_swapped_for_the_local_store(cli):
    done = cli("traces", "list", env={"DECIMAL_API_KEY": "dai_sk_0123456789"})
    assert (done.code, "no server" in done.err) == (2, True)


def test_the_plain_form_hashes_as_the_sdk_does_and_survives_as_a_contract():
    api = Api()
    config = {"provider": "openai", "model": "gpt-4o", "temperature": 0.23, "timeout": 20}
    first = api.register([tool("a", q=TEXT)], models={"default": config}, prompts={"system": "Hi"})
    model = next(c for c in api.show_manifest(manifest_id=first)["components"] if c["component_type"] == "model")
    assert model["content_hash"] == "87f5b4441a81aae7410982fbef5fdc189cbd9ea91bb1bd59d818d86364c97eac"
    contract = api.export_contract(manifest_id=first)["manifest"]
    assert api.diff_manifests(old=first, new=contract)["diff"]["summary"]["max_severity"] == "none"
    contract["contract"]["tool_registry"]["tools"] = []
    diff = api.diff_manifests(old=first, new=contract)
    assert diff["diff"]["summary"] == {"breaking_surfaces": 1, "non_breaking_surfaces": 0, "max_severity": "major"}
    assert diff["changes"][0]["type"] == "tool_removed"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"tols": []}, "did you mean 'tools'"),
        ({"tools": [tool("a"), tool("a")]}, "listed 2 times"),
        ({"tools": [tool("a", q={"type": "strng"})]}, "schema of tool 'a'"),
        ({"tools": [{"name": "a", "shema": {"properties": {}}}]}, "use `schema`"),
    ],
)
def test_a_manifest_that_would_check_nothing_is_refused(fault, message):
    with pytest.raises(DriftgateError, match=message):
        Api().register_manifest(manifest={"agent_name": "bot"} | fault)


NUMBER = {"type": "integer"}
ADDRESS = {"type": "object", "properties": {"zip": TEXT}}


@pytest.mark.parametrize(
    ("old", "new", "value", "outcome"),
    [
        (NUMBER, {"type": "number"}, 1, ("low", "keep")),
        (NUMBER, TEXT, 7, ("medium", "repair")),
        (TEXT, NUMBER, "007", ("high", "replay")),
        (TEXT, {"type": "array", "items": TEXT}, "a", ("medium", "repair")),
        ({"enum": ["eu", "us"]}, {"enum": ["EU", "US"]}, "eu", ("medium", "repair")),
        ({"enum": [1, True]}, {"enum": [1]}, True, ("high", "replay")),
        ({"anyOf": [TEXT, {"type": "null"}]}, TEXT, None, ("high", "replay")),
        (TEXT, TEXT | {"nullable": True, "maxLength": 1}, None, ("low", "keep")),
        (NUMBER | {"maximum": 5}, NUMBER | {"maximum": 3}, 9, ("low", "replay")),
        (TEXT, TEXT | {"title": "Renamed"}, "a", ("none", "keep")),
        ({"items": ADDRESS}, {"items": {"type": "object"}}, [{"zip": "1"}], ("high", "replay")),
    ],
)
def test_one_parameter_changes(old, new, value, outcome):
    api = Api()
    api.register([tool("a", q=old)])
    api.add(trace("Hi", ("a", {"q": value})))
    (graded,) = api.check([tool("a", q=new)])["traces"]
    assert (graded["impact"], graded["verdict"]) == outcome


def test_a_change_behind_a_recursive_reference_is_found():
    def tree(limit):
        node = {"properties": {"n": NUMBER | {"maximum": limit}, "next": {"$ref": "#/$defs/node"}}}
        return [{"name": "a", "schema": {"$defs": {"node": node}, "properties": {"q": {"$ref": "#/$defs/node"}}}}]

    api = Api()
    api.register(tree(9))
    api.add(trace("Hi", ("a", {"q": {"next": {"next": {"n": 8}}}})))
    assert api.check(tree(5))["traces"][0]["findings"][0]["path"] == "q.next.next.n"


@pytest.mark.parametrize("imported_first", [False, True])
def test_a_prompt_touches_only_traces_that_may_have_used_it(imported_first):
    api, words = Api(), " ".join(["word"] * 60)
    traces = [trace(system=f"{words} do refund", id="a"), trace(system="Other.", id="b"), trace(system="?", id="c")]
    if imported_first:
        api.add(*traces)
    api.register(prompts={"one": f"{words} do refund", "two": "Other."})
    api.add(*traces)
    report = api.check(prompts={"one": f"{words} do not refund", "two": "Other."})
    assert {row["trace_id"]: row["impact"] for row in report["traces"]} == {"a": "medium", "b": "none", "c": "medium"}


@on_both_databases
def test_answers_are_held_to_a_new_output_contract():
    api = Api()
    api.register()
    api.add(trace(answer='{"n": 1}', id="a"), trace(answer="prose", id="b"))
    report = api.check(output_schema={"type": "object", "required": ["n"]})
    assert [(row["trace_id"], row["impact"]) for row in report["traces"]] == [("b", "high"), ("a", "low")]


@on_both_databases
def test_a_policy_moves_verdicts_but_not_impacts():
    api = Api().load_support()
    assert api.compat_check(agent_name="support-agent", policy="permissive")["drop"] == 0
    assert api.compat_check(agent_name="support-agent", policy="strict")["flagged"] == 0
    api.set_policy(policy={"overrides": {"tool_registry": {"on_major": "repair"}}})
    assert api.compat_check(agent_name="support-agent")["repair"] == 9


@on_both_databases
def test_only_production_makes_a_candidate_active():
    api = Api()
    first, second = api.register([tool("a")]), api.register([tool("a"), tool("b")])

    def active():
        return [each["id"] for each in api.list_manifests()["manifests"] if each["status"] == "active"]

    api.add(trace("1", ("a", {}), started_at="2026-01-02"), trace("2", ("b", {}), started_at="2026-01-01"))
    api.add(trace("3", ("b", {}), source_type="test"))
    assert active() == [first]
    api.add(trace("4", ("b", {}), started_at="2026-01-03"))
    assert active() == [second]
    api.promote_manifest(manifest_id=first)
    api.add(trace("5", manifest_id=second, started_at="2026-01-04"))
    assert active() == [first]


def test_checking_a_file_stores_nothing_and_needs_a_baseline(write, folder):
    api, file = Api(), write("agent.json", manifest())
    with pytest.raises(DriftgateError, match="no manifest of the agent 'bot'"):
        check_agent(api.workspace, "bot", file)
    assert not (folder / ".driftgate").exists()
    api.register([tool("a")])
    report = check_agent(api.workspace, "bot", file)
    assert (report.verdict, report.fails(), api.list_manifests()["total"]) == ("unverified", True, 1)


SCHEMAS = st.sampled_from(
    [
        *(TEXT, NUMBER, NUMBER | {"default": 1}, NUMBER | {"default": 2, "maximum": 5}, TEXT | {"default": "a"}),
        *({"type": "array", "items": TEXT}, {"enum": ["a", "b"]}, {"enum": ["A", "c"], "x-value-map": {"b": "c"}}),
    ]
)
OPTIONALS = [
    lambda part: {"anyOf": [part, {"type": "null"}]},
    lambda part: {"oneOf": [{"const": None}, part]},
    lambda part: {"anyOf": [{"anyOf": [{"not": {}}, part]}, {"type": ["null"]}]},
    lambda part: part | {"nullable": True},
]
SCHEMAS |= st.builds(lambda optional, part: optional(part), st.sampled_from(OPTIONALS[:3]), SCHEMAS)
VALUES = st.sampled_from(["a", "b", "7", "07", 1, 7, None, ["a"]])


def objects(names):
    return st.dictionaries(st.sampled_from(names), SCHEMAS, max_size=2).flatmap(
        lambda properties: st.sets(st.sampled_from(list(properties)) if properties else st.nothing()).map(
            lambda required: {"type": "object", "properties": properties, "required": sorted(required)}
        )
    )


@pytest.mark.parametrize("optional", OPTIONALS)
def test_an_optional_is_repaired_as_what_it_holds(optional):
    def tools(wrap, **properties):
        return [tool("a", **{name: wrap(part) for name, part in properties.items()})]

    api, letters = Api(), {"enum": ["a", "b"]}
    old = tools(dict, user_id=NUMBER) + tools(optional, n=NUMBER, kind=letters, tag=letters)
    old[0]["schema"]["properties"] |= old.pop()["schema"]["properties"]
    old_id = api.register(old)
    api.add(trace("q", ("a", {"user_id": 1, "n": 7, "kind": "a", "tag": "b"}), ("a", {"n": None})))
    tags = {"type": "array", "items": letters}
    new_id = api.register(tools(optional, userId=NUMBER, n=TEXT, kind={"enum": ["A", "B"]}, tag=tags))
    api.apply_repair(old_manifest_id=old_id, new_manifest_id=new_id)
    calls = api.export_traces(repaired_to=new_id)[0]["llm_calls"][0]["tool_calls"]
    assert [call["args"] for call in calls] == [{"userId": 1, "n": "7", "kind": "A", "tag": ["b"]}, {"n": None}]


def test_a_fault_within_an_optional_is_named_by_its_own_path():
    def tools(most):
        return [tool("a", leg=OPTIONALS[0](tool("", seats=NUMBER | {"maximum": most})["schema"]))]

    api = Api()
    api.register(tools(9))
    api.add(trace("q", ("a", {"leg": {"seats": 7}})))
    (finding,) = api.check(tools(5))["traces"][0]["findings"]
    assert (finding["path"], finding["message"]) == ("leg.seats", "7 is greater than the maximum of 5")


def test_a_repaired_call_always_validates_and_the_original_comes_back():
    api, repaired = Api(), []

    @given(
        objects(["user_id", "n"]),
        objects(["userId", "user_id", "n"]),
        st.lists(st.dictionaries(st.sampled_from(["user_id", "n"]), VALUES), min_size=8, max_size=8),
        st.booleans(),
    )
    def holds(old, new, calls, renamed):
        name = os.urandom(8).hex()
        successor = {"name": "b" if renamed else "a", "schema": new, "annotations": {"renamed_from": "a"}}
        old_id = api.register([{"name": "a", "schema": old}], agent_name=name)
        api.add(*(trace(str(n), ("a", args), agent_name=name) for n, args in enumerate(calls)))
        new_id = api.register([successor], agent_name=name)
        before = api.export_traces(agent_name=name)
        batch = api.apply_repair(old_manifest_id=old_id, new_manifest_id=new_id)
        after = api.export_traces(agent_name=name, repaired_to=new_id)
        changed = [(was, now) for was, now in zip(before, after, strict=True) if was != now]
        assert len(changed) == batch["repaired_count"]
        for was, now in changed:
            (original,), (call,) = was["llm_calls"][0]["tool_calls"], now["llm_calls"][0]["tool_calls"]
            assert call["tool_name"] == successor["name"]
            assert Draft202012Validator(new).is_valid(call["args"]), json.dumps([old, new, original])
            repaired.append(call)
        assert api.export_traces(agent_name=name) == before
        api.undo_repair(batch_id=batch["batch_id"])
        assert api.export_traces(agent_name=name, repaired_to=new_id) == before

    holds()
    assert len(repaired) > 30


def test_a_version_label_names_a_manifest_if_only_one_has_it():
    api = Api()
    api.register([tool("a")])
    api.register([tool("b")])
    assert api.diff_manifests(old="v1", new="v2")["changes"][0]["type"] == "tool_removed"
    api.register(agent_name="other")
    assert api.preview_repair(old_manifest_id="v1", new_manifest_id="v2")["total_eligible"] == 0
    with pytest.raises(DriftgateError, match="more than one manifest is labelled 'v1'"):
        api.promote_manifest(manifest_id="v1")


@on_both_databases
def test_a_check_names_what_it_touches_downstream():
    api = Api()
    parts = {"prompts": {"system": "Be brief."}, "skills": [{"name": "triage"}], "subagents": [{"name": "billing"}]}
    tools = [tool("find", q=TEXT), tool("pay", amount={"type": "integer"})]
    api.register(tools, **parts)
    api.register(agent_name="other", skills=parts["skills"])
    api.add(*(trace(f"q{n}", ("pay", {"amount": n})) for n in range(4)), trace("q", ("find", {"q": "x"})))
    api.add_evaluator(template_id="json_valid")
    api.create_dataset(name="d", training_target_agent="bot")
    api.build_dataset(dataset_id="d")
    api.add(trace("later", ("pay", {"amount": 9})))

    narrowed = api.check([tools[0], tool("pay", amount={"type": "integer", "maximum": 1})], **parts)
    assert (narrowed["high_risk_count"], narrowed["downstream_impact"]["evaluators"]["stale_count"]) == (3, 0)
    assert list(narrowed["downstream_impact"]["datasets"].values()) == [1, ["d"], 2]
    emptied = api.check(tools, prompts={"system": "Never answer."})["downstream_impact"]
    assert list(emptied["evaluators"].values()) == [1, ["json_valid"], ["prompt_stack"]]
    assert emptied["subagents"]["broken_handoffs"] == [{"subagent_name": "billing", "surface_diff": "removed"}]
    assert list(emptied["skills"].values()) == [1, ["other"], ["triage"]]
    assert api.check(tools, **parts)["downstream_impact"]["datasets"]["total_rows_invalidated"] == 0
