"""A trace as steps in a tree, each with its place in time. Only a trace's names were checked when it arrived."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from driftgate.agents.messages import Message, in_openai_form, messages_in, read_arguments, reply_in
from driftgate.agents.traces import BadTrace, microseconds

_MAX_DEPTH = 8
_MAX_MESSAGES = 100


@dataclass
class Step:
    """A span, a model call, or both. `start` and `length` are shares of the whole trace."""

    name: str
    kind: str
    span: dict[str, Any]
    call: dict[str, Any]
    depth: int = 0
    start: float | None = None
    length: float = 0.0
    milliseconds: float | None = None
    # The call's first messages, which the call before it had too.
    repeated: int = 0
    messages: list[Message] = field(default_factory=list)

    def get(self, key: str) -> Any:
        return self.span.get(key) if self.span.get(key) is not None else self.call.get(key)

    def time(self, key: str) -> int | None:
        try:
            return microseconds(moment) if isinstance(moment := self.get(key), str | int | float) else None
        except BadTrace:
            return None


def readable(message: Message) -> list[Message]:
    """With `role`, `content`, and `calls` of a name and arguments."""
    found = []
    for each in in_openai_form(message):
        functions = [call["function"] for call in each.get("tool_calls", ())]
        calls = [(f["name"], read_arguments(f["arguments"]) or f["arguments"]) for f in functions]
        # Content without text, such as an image, is shown as the data that it is.
        content = each["content"] or (None if calls else message.get("content") or None)
        found.append({"role": each["role"] or "message", "content": content, "calls": calls})
    return found


def steps_of(document: dict[str, Any]) -> list[Step]:
    steps = [Step(span["name"], span["span_type"], span, {}) for span in document.get("spans") or ()]
    by_id = {str(step.span["id"]): step for step in steps if step.span.get("id") is not None}
    known: list[Message] = []
    for call in document.get("llm_calls") or ():
        span_id = call.get("span_id")
        step = by_id.get(str(span_id))
        if step is None or step.call or step.kind != "llm":
            step = Step(call["model_name"], "llm", {"parent_span_id": span_id}, {})
            steps.append(step)
        step.call = call
        sent = messages_in(call.get("rendered_input"))
        reply = [{"role": "assistant"} | reply_in(call["output"])] if call.get("output") else []
        same = next((at for at, (a, b) in enumerate(zip(known, sent, strict=False)) if a != b), len(known))
        step.repeated = max(min(same, len(sent) - 1), len(sent) - _MAX_MESSAGES, 0)
        step.messages, known = sent[step.repeated :] + reply, sent + reply
    _place_in_time(steps)
    return _as_tree(steps, by_id)


def _place_in_time(steps: list[Step]) -> None:
    periods = [(step, step.time("started_at"), step.time("ended_at")) for step in steps]
    moments = [moment for _, *both in periods for moment in both if moment is not None]
    first, last = min(moments, default=0), max(moments, default=0)
    for step, start, end in periods:
        if start is not None and end is not None and start <= end:
            whole = last - first or 1
            step.start = (start - first) / whole
            step.length = (end - start) / whole
            step.milliseconds = (end - start) / 1000
        elif type(latency := step.call.get("latency_ms")) in (int, float) and 0 <= latency < 1e12:  # type: ignore[operator]
            step.milliseconds = latency


def _as_tree(steps: list[Step], by_id: dict[str, Step]) -> list[Step]:
    """Each step before its children. Steps whose parents form a ring are shown too."""
    children: defaultdict[int | None, list[Step]] = defaultdict(list)
    for step in sorted(steps, key=lambda step: step.start or 0):
        parent = by_id.get(str(step.span.get("parent_span_id")))
        children[id(parent) if parent else None].append(step)
    ordered: dict[int, Step] = {}
    waiting = [(step, 0) for step in reversed([*children[None], *steps])]
    while waiting:
        step, depth = waiting.pop()
        if id(step) not in ordered:
            ordered[id(step)], step.depth = step, min(depth, _MAX_DEPTH)
            waiting += [(child, depth + 1) for child in reversed(children[id(step)])]
    return list(ordered.values())
