"""Google's generateContent API."""

import re
from itertools import groupby
from typing import Any
from urllib.parse import quote

import msgspec

from driftgate.providers.base import (
    CUT_OFF,
    FILTERED,
    TOP_LOGPROBS,
    Body,
    Draft,
    HttpChat,
    Token,
    read_reply,
    wanted_schema,
    wants_json,
    without_unset,
)
from driftgate.providers.chat import Message, Schema
from driftgate.providers.messages import Image, Turn, read_turns, system_text

_JSON = "application/json"
_FILTERS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")
# Newer models want each call in the history signed. This is Google's value for calls that they did not make.
_UNSIGNED = "skip_thought_signature_validator"


class _Call(msgspec.Struct):
    name: str
    args: Any = None


class _Part(msgspec.Struct, rename="camel"):
    text: str | None = None
    thought: bool | None = None
    function_call: _Call | None = None


class _Content(msgspec.Struct):
    parts: list[_Part] = []


class _Token(msgspec.Struct, rename="camel"):
    token: str = ""
    # A zero is left out of the reply.
    log_probability: float = 0.0


class _Alternatives(msgspec.Struct):
    candidates: list[_Token] = []


class _Logprobs(msgspec.Struct, rename="camel"):
    chosen_candidates: list[_Token] = []
    top_candidates: list[_Alternatives] = []


class _Candidate(msgspec.Struct, rename="camel"):
    content: _Content | None = None
    finish_reason: str | None = None
    logprobs_result: _Logprobs | None = None


class _Feedback(msgspec.Struct, rename="camel"):
    block_reason: str | None = None


class _Usage(msgspec.Struct, rename="camel"):
    prompt_token_count: int | None = None
    tool_use_prompt_token_count: int = 0
    cached_content_token_count: int = 0
    candidates_token_count: int = 0
    thoughts_token_count: int = 0


class _Reply(msgspec.Struct, rename="camel"):
    candidates: list[_Candidate] = []
    prompt_feedback: _Feedback | None = None
    usage_metadata: _Usage | None = None
    model_version: str | None = None


class GeminiChat(HttpChat):
    default_url = "https://generativelanguage.googleapis.com"
    url_variable = "GOOGLE_GEMINI_BASE_URL"
    key_variable = "GEMINI_API_KEY"

    def endpoint(self, path: str, model: str) -> str:
        base, was_whole = re.subn(r"/models(/[^/]+)?$", "", path)
        if not was_whole and not re.search(r"/v\d\w*$", base):
            base += "/v1beta"
        return f"{base}/models/{quote(model.removeprefix('models/'), safe='')}:generateContent"

    def headers(self, key: str | None) -> dict[str, str | None]:
        return {"x-goog-api-key": key}

    def translate_settings(self) -> Body:
        settings, effort = self.settings, self.settings.reasoning_effort
        thinking = {"thinkingBudget": 0} if effort == "none" else effort and {"thinkingLevel": effort.upper()}
        config = {
            "temperature": settings.temperature,
            "topP": settings.top_p,
            "seed": settings.seed,
            "maxOutputTokens": settings.max_tokens,
            "thinkingConfig": thinking,
            "responseMimeType": _JSON if wants_json(settings) else None,
            "responseJsonSchema": wanted_schema(settings),
        }
        functions = [_declaration(tool["function"]) for tool in settings.tools or ()]
        return {"generationConfig": without_unset(config), "tools": functions and [{"functionDeclarations": functions}]}

    async def exchange(self, messages: list[Message], logprobs: bool, schema: Schema | None) -> Draft:
        turns, config = read_turns(messages), dict[str, Any]()
        if schema:
            config |= {"responseMimeType": _JSON, "responseJsonSchema": schema}
        if logprobs:
            chosen = self.options.get("generationConfig", {}).get("logprobs", TOP_LOGPROBS)
            config |= {"responseLogprobs": True, "logprobs": chosen}
        # The results of calls that were made together must come back in one turn.
        spoken = groupby((turn for turn in turns if turn.role != "system"), lambda turn: turn.role)
        body = {
            "systemInstruction": {"parts": [{"text": system}]} if (system := system_text(turns)) else None,
            "contents": [
                {"role": "model" if role == "assistant" else "user", "parts": [p for t in group for p in _parts(t)]}
                for role, group in spoken
            ],
            "generationConfig": config,
        }
        return _draft(read_reply(await self.post(without_unset(body)), _Reply))


def _declaration(function: Body) -> Body:
    described = {"name": function["name"], "description": function.get("description")}
    return without_unset(described | {"parametersJsonSchema": function.get("parameters")})


def _parts(turn: Turn) -> list[Body]:
    if turn.answers:
        return [{"functionResponse": {"name": turn.answers.name, "response": {"output": turn.text}}}]
    calls: list[Body] = [{"functionCall": {"name": call.name, "args": call.args}} for call in turn.calls]
    if calls:
        calls[0]["thoughtSignature"] = _UNSIGNED
    return [*map(_part, turn.parts), *calls] or [{"text": ""}]


def _part(part: str | Image) -> Body:
    return (
        {"text": part} if isinstance(part, str) else {"inlineData": {"mimeType": part.media_type, "data": part.base64}}
    )


def _draft(reply: _Reply) -> Draft:
    counts = _counts(reply.usage_metadata or _Usage())
    if not reply.candidates:
        blocked = (reply.prompt_feedback or _Feedback()).block_reason
        fault = f"the provider's content filter blocked the prompt ({blocked})"
        return Draft(counts=counts, fault=fault if blocked else "the reply has no candidates")
    candidate = reply.candidates[0]
    parts = [part for part in (candidate.content or _Content()).parts if not part.thought]
    texts = [part.text for part in parts if part.text is not None]
    logprobs = candidate.logprobs_result or _Logprobs()
    return Draft(
        text="".join(texts) if texts else None,
        tool_calls=[{"name": call.name, "args": call.args or {}} for part in parts if (call := part.function_call)],
        counts=counts,
        served_model=reply.model_version,
        tokens=[
            Token(chosen.token, None, [Token(other.token, other.log_probability) for other in top.candidates])
            for chosen, top in zip(logprobs.chosen_candidates, logprobs.top_candidates, strict=False)
        ],
        fault=_fault(candidate.finish_reason),
    )


def _fault(reason: str | None) -> str | None:
    if reason in (None, "STOP"):
        return None
    if reason == "MAX_TOKENS":
        return CUT_OFF
    return f"{FILTERED if reason in _FILTERS else 'the answer is unfinished'} ({reason})"


def _counts(usage: _Usage) -> dict[str, int | None]:
    if usage.prompt_token_count is None:
        return {}
    return {
        "input_tokens": usage.prompt_token_count + usage.tool_use_prompt_token_count,
        "output_tokens": usage.candidates_token_count + usage.thoughts_token_count,
        "cache_read_tokens": usage.cached_content_token_count,
    }
