import math
import sys

import pytest
from builders import DECISION, chat_reply, echo_contract, stored_bytes

import driftgate

ONE_CASE = [{"id": "c", "input": "hello", "expected": "a"}]


def test_the_mocks_hashed_answers():
    def first(seed, given):
        contract = {"decision": DECISION, "backend": {"provider": "mock", "seed": seed}, "cases": [{"input": given}]}
        return driftgate.test(contract).results[0].result.probabilities["a"]

    assert (first(0, "hello"), first(7, {"n": 1, "k": "é"})) == (0.12194128290621495, 0.32569102349982487)


def test_http_speaks_decguards_protocol(serve, write):
    service = serve(lambda seen: {"probabilities": {"b": 0.2, "POS": 0.8}, "model_version": "v7", "metadata": {"n": 1}})
    write(".env", "SERVICE_AUTH=from-dotenv-123")
    backend = {"provider": "http", "url": f"{service.url}/decide?v=1", "health_url": f"{service.url}/up"}
    backend |= {"bearer_token_env": "SERVICE_AUTH", "label_map": {"POS": "a"}}
    record = driftgate.test({"decision": DECISION, "backend": backend, "cases": ONE_CASE})
    health, call = service.seen
    decision = {"name": "pick", "type": "choice", "labels": ["POS", "b"]}
    assert call.body == {
        "protocol": "decguard.http/0.1",
        "case_id": "c",
        "model": None,
        "decision": decision,
        "input": "hello",
    }
    assert (health.path, call.headers["authorization"]) == ("/up", "Bearer from-dotenv-123")
    result = record.results[0].result
    assert (list(result.probabilities.items()), result.model_version) == ([("a", 0.8), ("b", 0.2)], "v7")
    assert (record.health.status, record.backend.details["url"]) == ("ok", f"{service.url}/decide")


def test_an_unhealthy_backend_is_not_asked(serve):
    service = serve(lambda seen: (500, {}) if seen.path == "/up" else {"output": seen.body["input"]})
    contract = echo_contract({"provider": "http", "url": service.url, "health_url": f"{service.url}/up"})
    with pytest.raises(driftgate.DriftgateError, match="unhealthy: HTTP 500"):
        driftgate.test(contract)
    assert driftgate.test(contract, healthcheck=False).passed


def test_http_speaks_any_api_and_values_stay_values(serve, monkeypatch):
    service = serve(lambda seen: {"reply": [{"text": seen.body["message"]}], "sources": "doc-1"})
    monkeypatch.setenv("PREVIEW_URL", service.url)
    body = {"message": "{{input}}", "note": "from {{ metadata.city }}", "thread": "{{conversation_id}}"}
    backend = {
        "provider": "http",
        "url_env": "PREVIEW_URL",
        "body": body,
        "response": {"output": "reply[0].text", "context": "sources"},
    }
    inputs = ['", "admin": true, "x": "{{case_id}}\n', {"nested": [1]}]
    cases = [{"input": given, "expected": given, "metadata": {"city": "Oslo"}} for given in inputs]
    record = driftgate.test(echo_contract(backend, cases=cases), max_concurrency=1)
    assert (record.passed, record.results[0].context) == (True, ["doc-1"])
    assert [(seen.body["message"], seen.body["note"]) for seen in service.seen] == [
        (given, "from Oslo") for given in inputs
    ]
    assert len({seen.body["thread"] for seen in service.seen}) == 2


def test_http_goes_through_the_usual_proxy(serve, monkeypatch):
    proxy, service = serve(lambda seen: {"output": seen.body["input"]}), serve(lambda seen: {"output": "direct"})
    monkeypatch.setenv("http_proxy", proxy.url)
    contract = echo_contract({"provider": "http", "url": service.url})
    assert driftgate.test(contract).passed
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert driftgate.test(contract).results[0].output == "direct"


def test_what_a_function_prints_stays_out_of_the_report(cli, write):
    write(
        "app.py",
        """
        import os
        print("loading")
        def answer(text, *, suffix):
            os.system("echo from a child")
            return text + suffix
        """,
    )
    write("c.json", echo_contract({"provider": "python", "function": "app:answer", "kwargs": {"suffix": ""}}))
    done = cli("test", "c.json", "--format", "json")
    assert done.json["status"] == "pass"
    assert "loading" in done.err


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import sys\nsys.exit(0)", "cannot import 'app': SystemExit"),
        ("import sys\ndef answer(text):\n    sys.exit(0)", "SystemExit"),
        ("import sys\nasync def answer(text):\n    sys.exit(0)", "SystemExit"),
        ("import asyncio\nasync def answer(text):\n    raise asyncio.CancelledError", "CancelledError"),
        ("def answer(text):\n    raise StopIteration", "StopIteration"),
        ("def answr(text): ...", "did you mean 'answr'"),
        ("def answer(text):\n    yield text", "generator"),
        ("import time\ndef answer(text):\n    time.sleep(600)", "no complete answer within 0.5 s"),
        (
            "class Denied(Exception):\n    status_code = 401\ndef answer(text):\n    raise Denied",
            "refuses the credentials",
        ),
    ],
)
def test_a_broken_function_is_never_green(cli, write, source, cause):
    write("app.py", source)
    backend = {"provider": "python", "function": "app:answer", "timeout_s": 0.5 if "sleep" in source else 60}
    write("c.json", echo_contract(backend, 8, evaluators=[{"not_contains": "x-ray"}]))
    done = cli("test", "c.json")
    assert done.code == 2
    assert cause in done.err


def test_a_function_cannot_change_the_case():
    contract = {"evaluators": [{"equals": 1}], "cases": [{"input": {"n": 1}}]}
    record = driftgate.test(contract, backend=lambda given: given.pop("n"), repeats=2)
    assert (record.passed, record.results[0].input) == (True, {"n": 1})


def program(write, body, **settings):
    write(
        "tool.py", f"import json, sys, time\nfor line in sys.stdin:\n    text = json.loads(line)['input']\n    {body}"
    )
    return {"provider": "command", "command": [sys.executable, "tool.py"]} | settings


ANSWER = "print(json.dumps({'output': text}))"


@pytest.mark.parametrize("body", [ANSWER, f"{ANSWER}; break", f"print('log', file=sys.stderr); print(); {ANSWER}"])
def test_a_command_may_stay_or_answer_once(write, body):
    assert driftgate.test(echo_contract(program(write, body), 8), max_concurrency=2).passed


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("sys.exit('out of memory')", "exit code 1 and no reply. out of memory"),
        ("time.sleep(600)", "no complete answer"),
        ("print('loading')", "send logs to stderr"),
        ('print(\'{"level": "info"}\')', "expected an object with 'output'"),
        ('print(\'{"error": "no luck"}\'); continue', "no luck"),
    ],
)
def test_a_commands_fault_costs_one_case_and_shifts_no_answer(write, fault, message):
    backend = program(write, f"if text == 'text 1': {fault}\n    {ANSWER}", timeout_s=2 if "sleep" in fault else 60)
    record = driftgate.test(echo_contract(backend, 4), max_concurrency=1)
    assert [case.verdict for case in record.results] == ["passed", "errored", "passed", "passed"]
    assert message in record.results[1].error.message


def test_a_command_that_answers_twice_is_not_trusted(write):
    with pytest.raises(driftgate.DriftgateError, match="more replies"):
        driftgate.test(echo_contract(program(write, f"{ANSWER}; {ANSWER}")))


def model(service, **settings):
    return {"provider": "openai", "url": f"{service.url}/v1", "model": "m"} | settings


def test_openai_sends_only_what_is_set(serve, write, monkeypatch):
    service = serve(lambda seen: chat_reply("a"))
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789")
    write("prompt.txt", "Question: {{ input }}")
    backend = model(service, prompt={"file": "prompt.txt"}, system_prompt="Be brief.", max_tokens=5)
    record = driftgate.test(echo_contract(backend, cases=[{"input": "{{ 7 * 7 }}", "expected": "a"}]))
    (seen,) = service.seen
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Question: {{ 7 * 7 }}"}]
    assert seen.body == {"model": "m", "max_completion_tokens": 5, "messages": messages}
    assert (seen.path, seen.headers["authorization"]) == ("/v1/chat/completions", "Bearer sk-test-0123456789")
    assert (record.metrics.usage, record.results[0].model_version) == (
        {"input_tokens": 7, "output_tokens": 3, "cost_usd": None},
        "m-2027",
    )


def test_openai_takes_chat_messages_and_gives_tool_calls(serve):
    calls = [{"id": "1", "function": {"name": "find", "arguments": text}} for text in ('{"id": 4}', '{"id')]
    service = serve(lambda seen: chat_reply({"content": None, "tool_calls": calls}, "tool_calls"))
    chat = [
        {"role": "user", "content": "hi"},
        {"role": "assistant", "content": "yes?"},
        {"role": "user", "content": "find 4"},
    ]
    (case,) = driftgate.test(echo_contract(model(service), cases=[{"input": chat, "expected": ""}])).results
    assert (service.seen[0].body["messages"], "authorization" in service.seen[0].headers) == (chat, False)
    assert case.tool_calls == [{"name": "find", "args": {"id": 4}}, {"name": "find", "args": '{"id'}]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (chat_reply("text", "length"), "token limit"),
        (chat_reply("", "content_filter"), "content filter"),
        (chat_reply({"content": None}), "no content"),
        ({"error": {"message": "upstream fell over"}}, "upstream fell over"),
        ((400, {"error": {"message": "temperature is not supported"}}), "temperature is not supported"),
        ((500, {}, {"x-should-retry": "false"}), "HTTP 500"),
    ],
)
def test_openai_replies_that_are_no_answer(serve, reply, cause):
    service = serve(lambda seen: reply)
    with pytest.raises(driftgate.DriftgateError, match=cause):
        driftgate.test(echo_contract(model(service), 1))
    assert len(service.seen) == 1


def test_a_missing_key_is_named(serve):
    with pytest.raises(driftgate.DriftgateError, match="MY_MODEL_KEY is not set"):
        driftgate.test(echo_contract(model(serve(None), api_key_env="MY_MODEL_KEY")))


@pytest.mark.parametrize(
    ("labels", "tokens"),
    [(["billing", "other"], ["bill", " Billing", "other"]), (["refund", "reject"], ["A", " a", "B"])],
)
def test_a_model_decides_by_logprobs(serve, labels, tokens):
    top = [
        {"token": token, "logprob": math.log(p)}
        for token, p in zip([*tokens, "The"], [0.5, 0.1, 0.2, 0.2], strict=True)
    ]
    logprobs = {"content": [top[0] | {"top_logprobs": top}]}
    service = serve(lambda seen: chat_reply(tokens[1], logprobs=logprobs))
    contract = {"decision": DECISION | {"options": labels}, "backend": model(service), "cases": [{"input": "x"}]}
    result = driftgate.test(contract).results[0].result
    assert list(result.probabilities.values()) == pytest.approx([0.75, 0.25])
    assert result.metadata == {"probabilities": "logprobs"}


@pytest.mark.parametrize("without", [chat_reply("a"), (400, {"error": {"message": "logprobs are not supported"}})])
def test_a_model_without_logprobs_states_its_probabilities(serve, without):
    service = serve(
        lambda seen: without if seen.body.get("logprobs") else chat_reply('```json\n{"a": 0.9, "b": 0.1}\n```')
    )
    contract = {"decision": DECISION, "backend": model(service), "cases": [{"input": "x"}, {"input": "y"}]}
    result = driftgate.test(contract, max_concurrency=1).results[0].result
    assert (result.confidence, result.metadata, len(service.seen)) == (0.9, {"probabilities": "stated"}, 3)


def test_a_webhook_s_secret_path_is_not_stored(serve, folder, monkeypatch):
    service = serve(lambda seen: {"output": seen.body["input"]})
    monkeypatch.setenv("HOOK", f"{service.url}/webhook/5f0c1d2e-7a3b-4c5d-8e9f-0a1b2c3d4e5f")
    assert driftgate.test(echo_contract({"provider": "http", "url_env": "HOOK"})).passed
    assert b"0a1b2c3d4e5f" not in stored_bytes(folder)


@pytest.mark.parametrize("said", ["Other (misc.)", "**other (misc.)**\n"])
def test_a_model_may_answer_with_a_label_that_ends_in_punctuation(serve, said):
    backend = {"provider": "openai", "model": "m", "url": serve(lambda seen: chat_reply(said)).url}
    decision = DECISION | {"options": ["Billing", "Other (misc.)"], "answers": "label"}
    record = driftgate.test({"decision": decision, "backend": backend, "cases": [{"input": "q"}]})
    assert record.results[0].output == "Other (misc.)"


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
def test_a_reply_is_read_in_the_charset_that_it_has(serve, encoding):
    url = serve(lambda seen: (200, "désolé".encode(encoding), {"Content-Type": "text/plain;charset=ISO-8859-1"})).url
    record = driftgate.test(echo_contract({"provider": "http", "url": url, "response": {"output": "."}}, 1))
    assert record.results[0].output == "désolé"


@pytest.mark.parametrize("name", ["PGPASSWORD", "DB_PASS", "MYSQL_PWD", "GITHUB_PAT", "OPENAI_API_KEY_PROD"])
def test_credentials_under_other_usual_names_are_not_stored(folder, monkeypatch, name):
    monkeypatch.setenv(name, "q7Zx81Kq0pLm4T")
    driftgate.test(echo_contract(None, 1), backend=lambda text: "login failed for q7Zx81Kq0pLm4T")
    assert b"login failed for [REDACTED]" in stored_bytes(folder)
    assert b"q7Zx81Kq0pLm4T" not in stored_bytes(folder)


@pytest.mark.parametrize("start", ["asyncio.run(asyncio.sleep(0))", "asyncio.get_running_loop()"])
def test_an_app_may_run_an_event_loop_or_need_one_as_it_loads(cli, write, start):
    write("app.py", f"import asyncio\n{start}\ndef answer(text): return text")
    assert cli("test", write("c.json", echo_contract({"provider": "python", "function": "app:answer"}))).code == 0


@pytest.mark.parametrize(
    ("body", "path", "said"),
    [
        (b"fine", ".", "fine"),
        (b"<html>Sign in", ".", "not JSON"),
        (b'{"text": "", "errors": ["no index"]}', "text", "no index"),
        (b'{"text": "fine", "score": NaN}', "text", "NaN is not a JSON value"),
    ],
)
def test_what_web_frameworks_reply(serve, body, path, said):
    url = serve(lambda seen: (200, body, {"Content-Type": "text/html", "Set-Cookie": "a=" + "x" * 9000})).url
    try:
        record = driftgate.test(echo_contract({"provider": "http", "url": url, "response": {"output": path}}, 1))
    except driftgate.DriftgateError as error:
        assert said in str(error)
    else:
        assert record.results[0].output == said
