"""Requests are held against what each provider's own SDK sends, and replies are built from its types."""

import asyncio
import importlib
import json
import math
import sys

import msgspec
import pytest
from builders import DECISION, chat_reply, echo_contract, problems
from hypothesis import given
from hypothesis import strategies as st

import driftgate
from driftgate.backends.base import Setting
from driftgate.backends.model import ModelBackend
from driftgate.contracts.answers import Request
from driftgate.contracts.cases import Case
from driftgate.contracts.decisions import Decision
from driftgate.contracts.models import ModelSettings
from driftgate.errors import BackendError
from driftgate.providers.chat import UnusableAnswer, open_chat

NATIVE = ["openai", "groq", "anthropic", "gemini", "ollama"]
KEY = "key-0123456789"
HELLO = [{"role": "user", "content": "hello"}]
SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
STRICT = SCHEMA | {"additionalProperties": False}
TOOLS = [{"type": "function", "function": {"name": "find", "description": "Find an order", "parameters": SCHEMA}}]
CALLS = [
    {"id": f"c{n}", "type": "function", "function": {"name": "find", "arguments": f'{{"id": {n}}}'}} for n in (1, 2)
]
HISTORY = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Orders 1 and 2?"},
    {"role": "assistant", "content": None, "tool_calls": CALLS},
    {"role": "tool", "tool_call_id": "c1", "content": "sent"},
    {"role": "tool", "tool_call_id": "c2", "content": "lost"},
]
SAMPLING = {"temperature": 0.0, "top_p": 0.5}
SETTINGS = SAMPLING | {"max_tokens": 50, "reasoning_effort": "low", "tools": TOOLS}
PRICE = {"input": 1, "output": 2}


@pytest.fixture(autouse=True)
def keys(folder, monkeypatch):
    for name in NATIVE:
        monkeypatch.setenv(f"{name.upper()}_API_KEY", KEY)


def with_chat(provider, url, use, **settings):
    async def run():
        chat = open_chat(msgspec.convert({"provider": provider, "url": url, "model": "m"} | settings, ModelSettings))
        try:
            return await use(chat)
        finally:
            await chat.close()

    return asyncio.run(run())


def ask(provider, url, messages=HELLO, *, schema=None, logprobs=False, **settings):
    return with_chat(provider, url, lambda chat: chat.complete(messages, schema=schema, logprobs=logprobs), **settings)


def failure(provider, url, *arguments, **settings):
    with pytest.raises(BackendError) as raised:
        ask(provider, url, *arguments, **settings)
    return raised.value


def reply(provider, text="hi", *, call=False, cut=False, top=None):
    """A reply that thought first, read 100 tokens (40 from a cache) and wrote 20 (5 of them thinking)."""
    top = top and [{"token": token, "logprob": math.log(p)} for token, p in top.items()]
    tokens = top and [top[0] | {"top_logprobs": top}]
    if provider in ("openai", "groq"):
        if provider == "openai":
            from openai.types.chat import ChatCompletion
        else:
            from groq.types.chat import ChatCompletion
        message = {"role": "assistant", "content": f"<think>hm</think>\n{text}", "tool_calls": CALLS[:1] * call or None}
        tokens = tokens and [{"token": "<think>hm</think>", "logprob": 0, "top_logprobs": []}, *tokens]
        choice = {"index": 0, "message": message, "finish_reason": "length" if cut else "stop"}
        usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        usage |= {"prompt_tokens_details": {"cached_tokens": 40}, "completion_tokens_details": {"reasoning_tokens": 5}}
        choices = [choice | {"logprobs": tokens and {"content": tokens}}]
        built = ChatCompletion(id="1", created=1, model="m-1", object="chat.completion", choices=choices, usage=usage)
    elif provider == "anthropic":
        from anthropic.types import Message, TextBlock, ThinkingBlock, ToolUseBlock, Usage

        content = [ThinkingBlock(type="thinking", thinking="hm", signature="s"), TextBlock(type="text", text=text)]
        content += [ToolUseBlock(type="tool_use", id="c1", name="find", input={"id": 1})] * call
        usage = Usage(input_tokens=60, cache_read_input_tokens=40, output_tokens=20)
        stop = "max_tokens" if cut else "end_turn"
        built = Message(
            id="1", type="message", role="assistant", model="m-1", content=content, usage=usage, stop_reason=stop
        )
    elif provider == "gemini":
        from google.genai.types import GenerateContentResponse

        parts = [{"text": "hm", "thought": True}, {"text": text}]
        parts += [{"function_call": {"name": "find", "args": {"id": 1}}}] * call
        candidate = {"content": {"role": "model", "parts": parts}, "finish_reason": "MAX_TOKENS" if cut else "STOP"}
        if top:
            top = [{"token": token["token"], "log_probability": token["logprob"]} for token in top]
            candidate["logprobs_result"] = {"chosen_candidates": top[:1], "top_candidates": [{"candidates": top}]}
        usage = {"prompt_token_count": 100, "cached_content_token_count": 40}
        usage |= {"candidates_token_count": 15, "thoughts_token_count": 5}
        built = GenerateContentResponse(candidates=[candidate], usage_metadata=usage, model_version="m-1")
    else:
        from ollama import ChatResponse

        calls = [{"function": {"name": "find", "arguments": {"id": 1}}}] * call
        message = {"role": "assistant", "content": text, "thinking": "hm", "tool_calls": calls}
        counts = {"prompt_eval_count": 100, "eval_count": 20, "done_reason": "length" if cut else "stop"}
        built = ChatResponse(model="m-1", message=message, done=True, logprobs=tokens, **counts)
    return built.model_dump(mode="json", by_alias=True, exclude_none=True)


def assert_same(service, *headers):
    ours, theirs = service.seen
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    assert [ours.headers[name] for name in headers] == [theirs.headers[name] for name in headers]


@pytest.mark.parametrize("provider", ["openai", "groq"])
def test_openai_and_groq_send_what_their_sdks_send(serve, provider):
    service = serve(lambda seen: reply(provider))
    ask(provider, service.url, HISTORY, schema=STRICT, logprobs=provider == "openai", seed=3, **SETTINGS)
    more = {"logprobs": True, "top_logprobs": 20} if provider == "openai" else {}
    sdk = importlib.import_module(provider)
    with (sdk.OpenAI if provider == "openai" else sdk.Groq)(base_url=service.url) as client:
        client.chat.completions.create(
            model="m",
            messages=HISTORY,
            seed=3,
            max_completion_tokens=50,
            reasoning_effort="low",
            tools=TOOLS,
            response_format={"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": STRICT}},
            **SAMPLING,
            **more,
        )
    assert_same(service, "authorization")


def test_anthropic_sends_what_its_sdk_sends(serve):
    import anthropic
    from anthropic.types import MessageParam, OutputConfigParam, ToolParam
    from pydantic import TypeAdapter

    service = serve(lambda seen: reply("anthropic"))
    ask("anthropic", service.url, HISTORY, schema=STRICT, **SETTINGS)
    uses = [{"type": "tool_use", "id": f"c{n}", "name": "find", "input": {"id": n}} for n in (1, 2)]
    results = [{"type": "tool_result", "tool_use_id": m["tool_call_id"], "content": m["content"]} for m in HISTORY[3:]]
    messages = [HISTORY[1], {"role": "assistant", "content": uses}, {"role": "user", "content": results}]
    output = {"effort": "low", "format": {"type": "json_schema", "schema": anthropic.transform_schema(SCHEMA)}}
    tool = {"name": "find", "description": "Find an order", "input_schema": SCHEMA}
    # The SDK sends dicts unchecked, so they go through its types first, which drop what they do not know.
    reader = TypeAdapter(tuple[list[MessageParam], OutputConfigParam, ToolParam])
    messages, output, tool = reader.validate_python((messages, output, tool))
    with anthropic.Anthropic(base_url=service.url) as client:
        client.messages.create(
            model="m",
            max_tokens=50,
            system="Be brief.",
            messages=messages,
            tools=[tool],
            output_config=output,
            **SAMPLING,
        )
    assert_same(service, "x-api-key", "anthropic-version")


def test_gemini_sends_what_its_sdk_sends(serve):
    from google import genai
    from google.genai import types

    service = serve(lambda seen: reply("gemini"))
    ask("gemini", service.url, HISTORY, schema=STRICT, logprobs=True, seed=3, **SETTINGS)
    calls = [{"function_call": {"name": "find", "args": {"id": n}}} for n in (1, 2)]
    calls[0]["thought_signature"] = "skip_thought_signature_validator"
    results = [types.Part.from_function_response(name="find", response={"output": text}) for text in ("sent", "lost")]
    declared = types.FunctionDeclaration(name="find", description="Find an order", parameters_json_schema=SCHEMA)
    config = types.GenerateContentConfig(
        system_instruction=types.Content(parts=[types.Part(text="Be brief.")]),
        seed=3,
        max_output_tokens=50,
        thinking_config=types.ThinkingConfig(thinking_level="LOW"),
        response_mime_type="application/json",
        response_json_schema=STRICT,
        response_logprobs=True,
        logprobs=20,
        tools=[types.Tool(function_declarations=[declared])],
        **SAMPLING,
    )
    contents = [
        types.UserContent("Orders 1 and 2?"),
        types.Content(role="model", parts=calls),
        types.UserContent(results),
    ]
    with genai.Client(
        api_key=KEY, vertexai=False, http_options={"base_url": service.url, "api_version": "v1beta"}
    ) as client:
        client.models.generate_content(model="m", contents=contents, config=config)
    # The API reads both spellings of a field, and the SDK leaves these two in Python's.
    theirs = json.dumps(service.seen[1].body).replace("thinking_level", "thinkingLevel")
    service.seen[1].body = json.loads(theirs.replace("parameters_json_schema", "parametersJsonSchema"))
    assert_same(service, "x-goog-api-key")


def test_ollama_sends_what_its_sdk_sends_and_forbids_truncation(serve):
    import ollama

    service = serve(lambda seen: reply("ollama"))
    more = {"seed": 3, "extra_body": {"options": {"num_ctx": 9000}}}
    ask("ollama", service.url, HISTORY, schema=STRICT, logprobs=True, **more, **SETTINGS)
    calls = [{"function": {"name": "find", "arguments": {"id": n}}} for n in (1, 2)]
    results = [{"role": "tool", "tool_name": "find", "content": text} for text in ("sent", "lost")]
    ollama.Client(service.url).chat(
        "m",
        [*HISTORY[:2], {"role": "assistant", "tool_calls": calls}, *results],
        tools=TOOLS,
        think="low",
        format=STRICT,
        logprobs=True,
        top_logprobs=20,
        options=ollama.Options(seed=3, num_predict=50, num_ctx=9000, **SAMPLING),
    )
    ours = service.seen[0].body
    assert (ours.pop("truncate"), ours.pop("shift"), ours["messages"][2].pop("content")) == (False, False, "")
    assert_same(service, "authorization")


@pytest.mark.parametrize(
    ("provider", "body"),
    [
        ("groq", {"model": "m", "messages": HELLO}),
        ("anthropic", {"model": "m", "messages": HELLO, "max_tokens": 8192}),
        ("gemini", {"contents": [{"role": "user", "parts": [{"text": "hello"}]}]}),
        ("ollama", {"model": "m", "messages": HELLO, "stream": False, "truncate": False, "shift": False}),
    ],
)
def test_only_what_is_set_is_sent(serve, provider, body):
    service = serve(lambda seen: reply(provider))
    ask(provider, service.url)
    assert service.seen[0].body == body


@pytest.mark.parametrize("provider", NATIVE)
def test_a_reply_gives_text_calls_and_cost_but_no_thinking(serve, provider):
    service = serve(lambda seen: reply(provider, call=True))
    backend = {"provider": provider, "url": service.url, "model": "m", "price": PRICE}
    record = driftgate.test(echo_contract(backend, cases=[{"input": "x", "expected": "hi"}]))
    (case,) = record.results
    assert (case.output, case.tool_calls, case.model_version) == ("hi", [{"name": "find", "args": {"id": 1}}], "m-1")
    cached = {} if provider == "ollama" else {"cache_read_tokens": 40}
    assert record.metrics.usage == {"input_tokens": 100, "output_tokens": 20, "cost_usd": 0.00014} | cached


@pytest.mark.parametrize("provider", NATIVE)
def test_a_cut_off_answer_is_an_error_with_its_bill(serve, provider):
    error = failure(provider, serve(lambda seen: reply(provider, cut=True)).url, price=PRICE)
    assert ("token limit" in str(error), error.retry, error.usage["cost_usd"]) == (True, False, 0.00014)


@pytest.mark.parametrize(
    ("provider", "body", "words"),
    [
        ("gemini", {"promptFeedback": {"blockReason": "SAFETY"}}, "blocked the prompt (SAFETY)"),
        ("gemini", {"candidates": [{"finishReason": "RECITATION"}]}, "content filter"),
        ("gemini", {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, "MALFORMED_FUNCTION_CALL"),
        ("anthropic", {"content": [{"type": "text", "text": "Ste"}], "stop_reason": "refusal"}, "content filter"),
        ("anthropic", {"content": [{"type": "text", "text": "So"}], "stop_reason": "pause_turn"}, "pause_turn"),
        ("ollama", {"message": {"content": "", "thinking": "hm"}}, "no content"),
        ("groq", chat_reply("<think>it is"), "no content but thinking"),
    ],
)
def test_replies_that_are_no_answer(serve, provider, body, words):
    error = failure(provider, serve(lambda seen: body).url)
    assert (type(error), words in str(error), error.usage["cost_usd"]) == (UnusableAnswer, True, None)


@pytest.mark.parametrize("provider", NATIVE)
def test_every_provider_decides(serve, provider):
    by_tokens = provider not in ("anthropic", "groq")
    body = reply(provider, "a", top={"a": 0.6, "b": 0.2}) if by_tokens else reply(provider, '{"a": 0.75, "b": 0.25}')
    service = serve(lambda seen: body)
    backend = {"provider": provider, "url": service.url, "model": "m"}
    result = driftgate.test({"decision": DECISION, "backend": backend, "cases": [{"input": "x"}]}).results[0].result
    assert result.probabilities == pytest.approx({"a": 0.75, "b": 0.25})
    assert (result.metadata, len(service.seen)) == ({"probabilities": "logprobs" if by_tokens else "stated"}, 1)


def test_a_decision_pays_for_the_call_that_gave_no_logprobs(serve):
    service = serve(lambda seen: chat_reply('{"a": 1, "b": 0}'))
    backend = {"provider": "openai", "url": service.url, "model": "m", "price": PRICE}
    record = driftgate.test({"decision": DECISION, "backend": backend, "cases": [{"input": "x"}]})
    assert record.metrics.usage == {"input_tokens": 14, "output_tokens": 6, "cost_usd": 0.000026}


def google_error(message, *details):
    return {"error": {"message": message, "details": list(details)}}


def google_quota(period):
    violations = [{"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel"}]
    wait = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "53s"}
    return google_error("You exceeded your current quota", {"violations": violations}, wait)


def anthropic_error(kind, message):
    from anthropic.types import ErrorResponse

    return ErrorResponse(type="error", error={"type": kind, "message": message}).model_dump()


@pytest.mark.parametrize(
    ("provider", "status", "body", "expected"),
    [
        ("anthropic", 401, ("authentication_error", "invalid x-api-key"), (False, None, "unauthorized")),
        ("anthropic", 529, ("overloaded_error", "Overloaded"), (True, None, None)),
        ("anthropic", 429, ("rate_limit_error", "slow down"), (True, None, "throttled")),
        ("anthropic", 400, ("invalid_request_error", "Your credit balance is too low"), (False, None, "quota")),
        ("anthropic", 402, ("billing_error", "pay"), (False, None, "quota")),
        ("gemini", 400, google_error("Bad key", {"reason": "API_KEY_INVALID"}), (False, None, "unauthorized")),
        ("gemini", 429, google_quota("Minute"), (True, 53, "throttled")),
        ("gemini", 429, google_quota("Day"), (False, None, "quota")),
        ("groq", 498, {"error": {"message": "capacity exceeded"}}, (True, None, None)),
        ("groq", 400, {"error": {"message": "no", "code": "blocked_api_access"}}, (False, None, "quota")),
        ("ollama", 404, {"error": "model 'm' not found"}, (False, None, "unreachable")),
        ("ollama", 503, {"error": "server busy"}, (True, None, None)),
    ],
)
def test_a_refusal_says_whether_to_go_on(serve, provider, status, body, expected):
    body = anthropic_error(*body) if provider == "anthropic" else body
    service = serve(lambda seen: (status, body))
    error = failure(provider, service.url)
    assert ((error.retry, error.retry_after, error.cause), len(service.seen)) == (expected, 1)
    assert str(error).startswith(f'HTTP {status}: "')


def test_a_prompt_too_long_for_ollama_names_the_setting(serve):
    service = serve(lambda seen: (400, {"error": "the input length exceeds the context length"}))
    assert "num_ctx" in str(failure("ollama", service.url))


async def twice(chat):
    return [(await chat.complete(HELLO, schema=STRICT)).text for _ in range(2)]


def asks_in_words(service):
    return ["fits this JSON Schema" in json.dumps(seen.body) for seen in service.seen]


@pytest.mark.parametrize("provider", NATIVE)
def test_a_rejected_schema_is_asked_for_in_words_from_then_on(serve, provider):
    def respond(seen):
        structured = '"additionalProperties"' in json.dumps(seen.body)
        return (400, {"error": {"message": "JSON schema is not supported"}}) if structured else reply(provider, "{}")

    service = serve(respond)
    assert with_chat(provider, service.url, twice) == ["{}", "{}"]
    assert asks_in_words(service) == [False, True, True]


def test_an_ignored_schema_is_asked_for_in_words_too(serve):
    service = serve(lambda seen: chat_reply("Sure!"))
    with_chat("openai", service.url, twice)
    assert asks_in_words(service) == [False, True]


def test_anthropic_gets_bounds_as_descriptions(serve):
    service = serve(lambda seen: reply("anthropic"))
    ask("anthropic", service.url, schema={"properties": {"minimum": {"type": "number", "maximum": 1}}})
    sent = service.seen[0].body["output_config"]["format"]["schema"]
    assert sent == {"properties": {"minimum": {"type": "number", "description": '{"maximum": 1}'}}}


def test_a_server_that_knows_only_max_tokens_gets_it(serve):
    unknown = (422, {"detail": "Unexpected fields in the request: {'max_completion_tokens'}"})
    service = serve(lambda seen: chat_reply("a") if "max_tokens" in seen.body else unknown)
    assert with_chat("openai", service.url, twice, max_tokens=5) == ["a", "a"]
    assert [seen.body.get("max_tokens") for seen in service.seen] == [None, 5, 5]


def test_a_limit_that_the_server_ignores_still_holds(serve):
    service = serve(lambda seen: chat_reply("one two three"))

    async def use(chat):
        with pytest.raises(UnusableAnswer, match="token limit"):
            await chat.complete(HELLO)
        with pytest.raises(UnusableAnswer, match="token limit"):
            await chat.complete(HELLO)

    with_chat("openai", service.url, use, max_tokens=2)
    assert [seen.body.get("max_tokens") for seen in service.seen] == [None, 2]


@pytest.mark.parametrize(
    ("provider", "whole", "bases"),
    [
        ("openai", "/v1/chat/completions", ["/v1/"]),
        ("groq", "/openai/v1/chat/completions", ["", "/openai", "/openai/v1"]),
        ("groq", "/v1/chat/completions", ["/v1"]),
        ("anthropic", "/gate/v1/messages", ["/gate", "/gate/v1/"]),
        ("gemini", "/v1beta/models/m:generateContent", ["/", "/v1beta", "/v1beta/models"]),
        ("gemini", "/v1/models/m:generateContent", ["/v1"]),
        ("ollama", "/api/chat", ["", "/api", "/v1"]),
    ],
)
def test_url_is_a_base_or_the_whole_address(serve, provider, whole, bases):
    service = serve(lambda seen: reply(provider))
    for path in [whole, *bases]:
        ask(provider, f"{service.url}{path}?v=1")
    assert {seen.path for seen in service.seen} == {f"{whole}?v=1"}


def test_ollama_host_needs_no_scheme(serve, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", serve(lambda seen: reply("ollama")).url.removeprefix("http://"))
    assert ask("ollama", None).text == "hi"


@pytest.mark.parametrize(
    ("provider", "settings", "words"),
    [
        ("anthropic", {"seed": 0}, "takes no seed"),
        ("anthropic", {"temperature": 1.5}, "from 0 to 1"),
        ("anthropic", {"response_format": {"type": "json_object"}}, "json_schema"),
        ("groq", {"probabilities": "logprobs"}, "gives no log probabilities"),
        ("gemini", {"reasoning_effort": "xhigh"}, "takes one of"),
        ("gemini", {"response_format": {"type": "json_schema"}}, "json_schema.schema"),
        ("ollama", {"tools": [{"name": "find"}]}, "type: function"),
        ("llm", {}, "service:model"),
        ("llm", {"model": "bedrock:m", "seed": 1}, "bedrock takes no seed"),
        ("llm", {"model": "mistral:m", "headers": {"a": "b"}}, "no headers"),
        ("openai", {"price": {"input": 1}}, "price.output: missing"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused(provider, settings, words):
    (problem,) = problems(echo_contract({"provider": provider, "model": "m"} | settings))
    assert words in problem


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ({"role": "tool", "tool_call_id": "c9", "content": "x"}, "no message before it"),
        ({"role": "bot", "content": "x"}, "'bot'"),
        ({"role": "user", "content": [{"type": "input_audio"}]}, "takes text"),
    ],
)
def test_a_message_that_cannot_be_translated_is_not_sent(serve, message, words):
    service = serve(None)
    assert (words in str(failure("gemini", service.url, [*HELLO, message])), service.seen) == (True, [])


async def paid_and_worst(chat):
    return (await chat.complete(HELLO)).usage["cost_usd"], chat.worst_cost(HELLO)


@pytest.mark.parametrize(
    ("provider", "seller", "model"),
    [
        ("openai", "openai", "gpt-4o-mini"),
        ("anthropic", "anthropic", "claude-haiku-4-5-20251001"),
        ("gemini", "google", "gemini-2.5-pro"),
        ("groq", "groq", "llama-3.3-70b-versatile"),
    ],
)
def test_listed_prices(serve, provider, seller, model):
    from genai_prices import Usage, calc_price

    listed = calc_price(Usage(input_tokens=100, cache_read_tokens=40, output_tokens=20), model, provider_id=seller)
    service = serve(lambda seen: reply(provider))
    paid, worst = with_chat(provider, service.url, paid_and_worst, model=model, max_tokens=20)
    assert 0 < paid == float(listed.total_price) < worst < 10 * paid


@pytest.mark.parametrize(("provider", "model"), [("openai", "my-own"), ("ollama", "gpt-4o-mini")])
def test_an_unknown_price_is_not_zero(serve, provider, model):
    assert with_chat(provider, serve(lambda seen: reply(provider)).url, paid_and_worst, model=model) == (None, None)


def test_missing_usage_is_not_free(serve):
    service = serve(lambda seen: chat_reply("a") | {"usage": None})
    assert ask("openai", service.url, price=PRICE).usage == {"cost_usd": None}


@given(st.sampled_from(NATIVE), st.text(), st.integers(1, 10**6))
def test_the_worst_cost_covers_a_token_for_each_byte(provider, text, limit):
    async def use(chat):
        return chat.worst_cost([{"role": "user", "content": text}])

    worst = with_chat(provider, "http://127.0.0.1:9", use, price=PRICE, max_tokens=limit)
    assert 0 < worst * 1e6 - (len(text.encode()) + 2 * limit) < 300 + 6 * len(text)


def test_a_decisions_worst_cost_counts_both_calls():
    async def worst(probabilities):
        given = {"provider": "ollama", "model": "m", "url": "http://127.0.0.1:9", "probabilities": probabilities}
        settings = msgspec.convert(given | {"price": PRICE}, ModelSettings)
        backend = ModelBackend(settings, Setting(msgspec.convert(DECISION, Decision), []))
        await backend.open()
        cost = backend.worst_cost(Request(Case(id="c", input="x"), ["a", "b"]))
        await backend.close()
        return cost

    both, first, second = (asyncio.run(worst(way)) for way in ("auto", "logprobs", "stated"))
    assert both == pytest.approx(first + second)
    assert first > 2 * 32_768 / 1e6


def test_llm_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "any_llm", None)
    with pytest.raises(driftgate.DriftgateError, match=r'pip install "any-llm-sdk\['):
        driftgate.test(echo_contract({"provider": "llm", "model": "bedrock:m"}))


CONVERSE = {
    "output": {"message": {"role": "assistant", "content": [{"text": "hi"}]}},
    "stopReason": "end_turn",
    "usage": {"inputTokens": 100, "outputTokens": 20, "totalTokens": 120},
}
SERVICES = {
    "openai:gpt-4o-mini": lambda cut: reply("openai", cut=cut),
    "anthropic:claude-haiku-4-5": lambda cut: reply("anthropic", cut=cut),
    "bedrock:amazon.nova-lite-v1:0": lambda cut: CONVERSE | ({"stopReason": "max_tokens"} if cut else {}),
}


@pytest.mark.parametrize("model", SERVICES)
def test_llm_answers_and_makes_one_attempt(serve, monkeypatch, model):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", KEY)
    throttled = (429, {"message": "slow down"}, {"retry-after": "7", "x-amzn-errortype": "ThrottlingException"})
    as_json = {"content-type": "application/json"}
    replies = [(200, SERVICES[model](cut), as_json) for cut in (False, True)] + [throttled]
    service = serve(lambda seen: replies[min(len(service.seen), 3) - 1])
    settings = {"model": model, "max_tokens": 50, "tools": TOOLS}
    answer = ask("llm", service.url, HISTORY, **settings)
    assert (answer.text, answer.usage["input_tokens"], answer.usage["cost_usd"] > 0) == ("hi", 100, True)
    assert failure("llm", service.url, **settings).usage["output_tokens"] == 20
    error = failure("llm", service.url, **settings)
    assert (error.retry, error.retry_after, error.cause, len(service.seen)) == (True, 7, "throttled", 3)
