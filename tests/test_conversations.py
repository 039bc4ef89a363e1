import sys

import pytest
from builders import chat_reply, problems

import driftgate

TURNS = [{"user": "I am Ann", "evaluators": [{"not_contains": "sorry"}]}, {"user": "Who am I?", "expected": "Ann"}]
CONTRACT = {"evaluators": ["contains"], "cases": [{"id": "name", "turns": TURNS}]}


def remembering(messages):
    return messages[0]["content"][-3:]


@pytest.mark.parametrize("provider", ["messages", "history", "http", "body", "command", "openai", "mock", "recorded"])
def test_every_backend_carries_the_history(serve, write, provider):
    def respond(seen):
        body = seen.body
        text = remembering(body.get("messages") or [*body["history"], {"content": body["input"]}])
        return chat_reply(text) | {"output": text}

    url = serve(respond).url
    write(
        "tool.py",
        "import json, sys\nfor x in sys.stdin: print(json.dumps({'output': str(json.loads(x)['history'])}))",
    )
    backend = {
        "messages": remembering,
        "history": lambda text, history: remembering([*history, {"content": text}]),
        "http": {"provider": "http", "url": url},
        "body": {"provider": "http", "url": url, "body": {"messages": "{{messages}}"}},
        "command": {"provider": "command", "command": [sys.executable, "tool.py"]},
        "openai": {"provider": "openai", "url": url, "model": "m"},
        "mock": {"provider": "mock", "default": "Ann"},
        "recorded": None,
    }[provider]
    contract = CONTRACT if backend else CONTRACT | {"cases": [{"turns": [turn | {"output": "Ann"} for turn in TURNS]}]}
    record = (
        driftgate.test(contract, backend=backend)
        if callable(backend)
        else driftgate.test(contract | {"backend": backend})
    )
    assert [(e.turn, e.name, e.verdict) for e in record.results[0].evaluations] == [
        (1, "contains", "skipped"),
        (1, "not_contains", "passed"),
        (2, "contains", "passed"),
    ]
    assert driftgate.load_report(record.run_id).passed


def test_each_attempt_is_a_new_conversation():
    seen = []
    driftgate.test(
        CONTRACT,
        backend=lambda text, conversation_id: seen.append(conversation_id) or "Ann",
        repeats=3,
        max_concurrency=1,
    )
    assert (seen[::2], len(set(seen))) == (seen[1::2], 3)


def test_an_early_turn_can_fail_or_break_the_conversation():
    record = driftgate.test(CONTRACT, backend=lambda messages: "Sorry, Ann")
    assert 'why       turn 1, not_contains: the output contains "sorry"' in driftgate.summary(record)
    contract = CONTRACT | {"cases": [*CONTRACT["cases"], {"input": "x", "expected": "x"}]}
    record = driftgate.test(contract, backend=lambda given: "x" if len(given) == 1 else None)
    assert (str(record.results[0].error), record.passed) == (
        "invalid_response: turn 2: there is no output (None or null)",
        False,
    )
    assert driftgate.load_report(record.run_id).results[0].verdict == "errored"


def test_a_conversation_is_resumed_whole_or_not_at_all(serve):
    faults = [(402, {})]
    service = serve(lambda seen: faults.pop() if seen.body["history"] and faults else {"output": "Ann"})
    contract = CONTRACT | {"backend": {"provider": "http", "url": service.url}}
    with pytest.raises(driftgate.RunStopped):
        driftgate.test(contract)
    for options in ({"resume": True, "cache": True}, {"cache": True}):
        assert driftgate.test(contract, **options).passed
    ids = [seen.body["conversation_id"] for seen in service.seen]
    assert (len(ids), ids[1] != ids[2] == ids[3]) == (4, True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"backend": {"provider": "http", "url": "http://127.0.0.1", "body": {"q": "{{input}}"}}},
            "carries no conversation",
        ),
        ({"cases": [{"turns": [{"user": "hi"}]}]}, "nothing checks this case"),
        ({"cases": [{"turns": [{"user": "hi", "expcted": "x"}]}]}, "did you mean 'expected'"),
        ({"cases": [{"turns": TURNS, "expected": "x"}]}, "on each of its turns"),
    ],
)
def test_conversations_that_would_test_less_than_they_seem_to(change, cause):
    assert cause in problems(CONTRACT | {"backend": {"provider": "mock"}} | change)[0]


CALLS = [{"function": {"name": "lookup", "arguments": '{"id": "42", "full": true}'}}, {"name": "reply", "args": {}}]
TO = {"to": "x"}
PAY = {"name": "pay", "args": TO}


@pytest.mark.parametrize(
    ("settings", "calls", "verdict"),
    [
        ({"includes": [{"name": "lookup", "args": {"id": "42"}}], "never": ["refund"]}, CALLS, "passed"),
        ({"includes": ["lookup", "reply"], "in_order": True, "only": True, "max_calls": 2}, CALLS, "passed"),
        ({"never": ["refund"]}, [], "passed"),
        ({"includes": [{"name": "lookup", "args": {"id": 42}}]}, CALLS, "failed"),
        ({"includes": ["lookup", "lookup"]}, CALLS, "failed"),
        ({"includes": ["reply", "lookup"], "in_order": True}, CALLS, "failed"),
        ({"includes": ["reply"], "only": True}, CALLS, "failed"),
        ({"never": [{"name": "lookup", "args": {"full": True}}]}, CALLS, "failed"),
        ({"never": [{"name": "pay", "args": {"to": "x"}}]}, [{"name": "pay", "arguments": '{"to": "x'}], "failed"),
        ({"never": ["refund"]}, None, "errored"),
        ({"never": [PAY]}, [{"name": "pay", "payload": TO}], "errored"),
        ({"never": [PAY]}, [{"name": "pay", "to": "x"}], "errored"),
        ({"never": [PAY]}, ["pay"], "errored"),
        ({"includes": [PAY]}, [{"name": "pay", "payload": TO}], "errored"),
        ({"never": [PAY]}, [{"name": "pay", "args": ["x"]}], "failed"),
        ({"never": [PAY]}, [{"id": "1", "name": "pay"}, "look"], "passed"),
        ({"includes": ["pay"]}, [{"name": "pay", "payload": TO}], "passed"),
    ],
)
def test_tool_calls(settings, calls, verdict):
    cases = [{"input": "q", "evaluators": [{"tool_calls": settings}]}, {"input": "q", "evaluators": [{"equals": "a"}]}]
    assert (
        driftgate.test({"cases": cases}, backend=lambda text: driftgate.Answer("a", tool_calls=calls))
        .results[0]
        .verdict
        == verdict
    )


def test_calls_are_read_as_each_sdk_gives_them():
    calls = [
        {"id": "1", "type": "function", "function": {"name": "pay", "arguments": '{"to": "x"}'}},
        {"type": "function_call", "call_id": "1", "name": "pay", "arguments": '{"to": "x"}'},
        {"type": "custom", "custom": {"name": "pay", "input": '{"to": "x"}'}},
        {"type": "tool_use", "id": "1", "name": "pay", "input": TO},
        {"functionCall": PAY, "thoughtSignature": "s"},
        {"function_call": PAY, "text": None},
        {"toolUse": {"toolUseId": "1", "name": "pay", "input": TO}},
        {"tool": "pay", "tool_input": TO, "log": "paying"},
        {"tool_name": "pay", "args": '{"to": "x"}', "part_kind": "tool-call"},
        {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "pay", "arguments": TO}},
        {"type": "tool-call", "toolCallId": "1", "toolName": "pay", "input": TO},
        {"name": "pay", "args": [], "kwargs": TO},
        {"function": {"name": "pay"}, "arguments": TO},
    ]
    case = {"input": "q", "output": "a", "tool_calls": calls, "evaluators": [{"tool_calls": [PAY]}]}
    assert driftgate.test({"cases": [case]}).results[0].tool_calls == [PAY] * len(calls)


def test_valid_arguments_are_not_vouched_for_unseen():
    def contract(schema, *calls):
        case = {"input": "q", "output": "a", "tool_calls": list(calls)}
        return {
            "evaluators": [{"tool_args_valid": {"schemas": {"pay": schema}}}],
            "cases": [case, case | {"tool_calls": [PAY]}],
        }

    run = driftgate.test(contract({"type": "object"}, PAY, {"name": "pay", "payload": TO}))
    assert [case.verdict for case in run.results] == ["errored", "passed"]
    assert "did you mean 'required'" in problems(contract({"requierd": ["to"]}, PAY))[0]
    assert "cannot be used" in problems(contract({"required": "to"}, PAY))[0]
