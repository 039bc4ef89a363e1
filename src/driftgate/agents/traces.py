"""A trace: one run of an agent. It is stored as it came; these types are the part of it that we read."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Annotated, Any

import msgspec

from driftgate.agents.messages import last_user_text, messages_in, reply_in, text_of
from driftgate.agents.scores import GivenScore
from driftgate.errors import suggest
from driftgate.files.json_text import as_text

STATUSES = ("success", "error", "degraded", "partial", "running")
SOURCE_TYPES = (
    *("production", "test", "evaluation", "sdk", "manual", "synthetic", "development", "sandbox", "distillation"),
    *("snapshot", "file", "url", "eval_replay", "sample", "demo", "hosted_trial", "replayed"),
)
# DecimalAI's tracer cuts previews at this length and whole answers at the next.
PREVIEW_LENGTH = 200
_ANSWER_LENGTH = 20_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_Name = Annotated[str, msgspec.Meta(min_length=1)]
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]


class BadTrace(ValueError):
    pass


class ToolRecord(msgspec.Struct, gc=False):
    tool_name: _Name
    args: Any = None
    result: Any = None
    status: str | None = None


class LlmCall(msgspec.Struct, gc=False):
    model_name: _Name
    agent_name: str | None = None
    rendered_input: Any = None
    output: Any = None
    tool_calls: list[ToolRecord] | None = None
    finish_reason: str | None = None
    input_tokens: _Count | None = None
    output_tokens: _Count | None = None
    cost_usd: Annotated[float, msgspec.Meta(ge=0, le=1e9)] | None = None


class Span(msgspec.Struct, gc=False):
    name: _Name
    span_type: _Name
    status: str | None = None
    input_preview: Any = None
    output_preview: Any = None
    attributes: Any = None


class Trace(msgspec.Struct, gc=False):
    agent_name: Annotated[str, msgspec.Meta(max_length=255)]
    id: Annotated[str, msgspec.Meta(max_length=255)] | int | None = None
    manifest_id: str | None = None
    session_id: Annotated[str, msgspec.Meta(max_length=500)] | int | None = None
    turn_index: _Count | None = None
    parent_trace_id: str | None = None
    status: str | None = None
    source_type: str | None = None
    started_at: str | float | None = None
    ended_at: str | float | None = None
    user_input_preview: Any = None
    final_output_preview: Any = None
    # Ours: the whole input, and whether the sender lost part of the run.
    user_input: Any = None
    incomplete: bool | None = None
    # Also ours: `spans` or `messages` if it was put together from those, and the tools that the model was offered.
    made_from: Any = None
    tools: Any = None
    # No part of a trace, but where other logs keep their calls.
    tool_calls: Any = None
    request: Any = None
    final_output: Any = None
    spans: list[Span] | None = None
    llm_calls: list[LlmCall] | None = None
    eval_scores: list[GivenScore] | None = None
    active_skills: list[dict[str, Any] | str] | None = None

    def _whole_input(self) -> str:
        if self.user_input is not None:
            return as_text(self.user_input)
        return last_user_text(messages_in(self.llm_calls[0].rendered_input)) if self.llm_calls else ""

    @property
    def input(self) -> str:
        return self._whole_input() or _text(self.user_input_preview)

    @property
    def input_is_cut(self) -> bool:
        return not self._whole_input() and is_cut(self.user_input_preview)

    def _whole_answer(self) -> str:
        if self.final_output is not None and self.final_output != "":
            return as_text(self.final_output)
        text = text_of(reply_in(self.llm_calls[-1].output)) if self.llm_calls else ""
        return text if text.startswith(_text(self.final_output_preview)) else ""

    @property
    def answer(self) -> str:
        return self._whole_answer() or _text(self.final_output_preview)

    @property
    def answer_is_cut(self) -> bool:
        whole = self._whole_answer()
        return len(whole) == _ANSWER_LENGTH if whole else is_cut(self.final_output_preview)

    @property
    def skills(self) -> list[str]:
        return [str(skill.get("name") if isinstance(skill, dict) else skill) for skill in self.active_skills or ()]

    @property
    def tokens(self) -> int:
        return sum([(call.input_tokens or 0) + (call.output_tokens or 0) for call in self.llm_calls or ()])

    def quotes(self, text: str) -> bool:
        """Whether a model was shown this text verbatim."""
        for call in self.llm_calls or ():
            for message in messages_in(call.rendered_input):
                if text == message.get("content") or text in text_of(message):
                    return True
        return False


def _text(value: Any) -> str:
    return "" if value is None else as_text(value)


def is_cut(preview: Any) -> bool:
    return isinstance(preview, str) and len(preview) == PREVIEW_LENGTH


def read_trace(document: Any) -> Trace:
    if type(document) is not dict:
        raise BadTrace("a trace is a JSON object")
    try:
        trace = msgspec.convert(document, Trace, strict=False)
    except msgspec.ValidationError as error:
        if document.get("agent_name") is None:
            raise BadTrace("there is no `agent_name`; add it, or import with --agent-name") from error
        raise BadTrace(re.sub(r"(.*) - at `\$\.(.*)`", r"\2: \1", str(error))) from error
    if not trace.agent_name.strip():
        raise BadTrace("`agent_name` is blank")
    trace.status, trace.source_type = _kinds(trace.status, trace.source_type)
    return trace


@lru_cache(100)
def _kinds(status: str | None, source_type: str | None) -> tuple[str, str]:
    return _one_of("status", status, STATUSES), _one_of("source_type", source_type, SOURCE_TYPES)


def _one_of(field: str, written: str | None, choices: tuple[str, ...]) -> str:
    name = (written or "").strip().lower() or choices[0]
    if name not in choices:
        raise BadTrace(f"{field}: '{name[:50]}' is unknown; {suggest(name, choices)}")
    return name


def microseconds(moment: str | float, field: str = "time") -> int:
    """Since 1970, from ISO 8601 (UTC unless it says otherwise) or from Unix seconds or milliseconds."""
    try:
        if isinstance(moment, str):
            time = datetime.fromisoformat(moment.strip())
        else:
            time = datetime.fromtimestamp(moment / 1000 if moment > 1e11 else moment, UTC)
        return ((time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND
    except (ValueError, OverflowError, OSError):
        raise BadTrace(f"{field}: '{str(moment)[:50]}' is not a time such as 2026-03-02T10:00:00Z") from None


def timestamp(micros: int) -> str:
    seconds, rest = divmod(micros, 1_000_000)
    return f"{_second(seconds)}.{rest:06}Z" if rest else f"{_second(seconds)}Z"


@lru_cache(1000)
def _second(seconds: int) -> str:
    return (_EPOCH + timedelta(seconds=seconds)).isoformat().removesuffix("+00:00")


def now() -> int:
    return (datetime.now(UTC) - _EPOCH) // _MICROSECOND


def days_ago(days: float) -> int:
    return max(now() - int(days * 86_400e6), -(2**62))


def period(trace: Trace, arrival: int) -> tuple[int, int]:
    started = microseconds(trace.started_at, "started_at") if trace.started_at else None
    ended = microseconds(trace.ended_at, "ended_at") if trace.ended_at else None
    if started is None:
        started = arrival if ended is None else ended
    if ended is not None and ended < started:
        raise BadTrace("`ended_at` is before `started_at`")
    return started, started if ended is None else ended
