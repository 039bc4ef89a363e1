"""The tool calls that a trace made, gathered from the three places that may mention them."""

from typing import Any

import msgspec

from driftgate.agents.manifests import Tool
from driftgate.agents.messages import distinct_mentions, hides_a_call, is_only_text, read_arguments, reply_in
from driftgate.agents.traces import Trace

_OF_A_CALL = frozenset(("tool", "tool_calls", "tool-calls", "tool_call", "tool_use", "function_call"))


class Call(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """`args` is None if they are unreadable. `wrapper` is the lone `input` or `raw` key that they were found under."""

    name: str
    args: dict[str, Any] | None
    wrapper: dict[str, Any] | None = None

    def arguments(self, tool: Tool | None) -> dict[str, Any] | None:
        return self.wrapper if self.wrapper and declares(tool, self.wrapper) else self.args


class MadeCall(Call, array_like=True, gc=False):
    result: Any = None
    worked: bool = True


def is_wrapper(args: Any) -> bool:
    return type(args) is dict and len(args) == 1 and type(args.get("input", args.get("raw"))) is str


def declares(tool: Tool | None, wrapper: dict[str, Any]) -> bool:
    properties = tool.schema.get("properties") if tool and tool.schema else None
    return isinstance(properties, dict) and next(iter(wrapper)) in properties


def tool_calls(trace: Trace) -> list[MadeCall]:
    """Marks the trace as incomplete if it has a call that cannot be read, or that was not recorded."""
    recorded, requested = [], []
    for llm_call in trace.llm_calls or ():
        for record in llm_call.tool_calls or ():
            wrapper = record.args if is_wrapper(record.args) else None
            args = read_arguments(next(iter(wrapper.values())) if wrapper else record.args)
            recorded.append(MadeCall(record.tool_name, args, wrapper, record.result, record.status != "error"))
        if llm_call.output and not is_only_text(llm_call.output):
            reply = reply_in(llm_call.output)
            for mention in distinct_mentions(reply):
                requested.append(MadeCall(mention.name, read_arguments(mention.holder.get(mention.key))))
            if not llm_call.tool_calls and hides_a_call(reply):
                trace.incomplete = True
    if requested:
        _merge(recorded, requested)
    if trace.spans:
        spans = [span for span in trace.spans if span.span_type == "tool"]
        _merge(
            recorded,
            [
                MadeCall(s.name, read_arguments(s.input_preview), None, s.output_preview, s.status != "error")
                for s in spans
            ],
        )
    if not recorded and _hints_at_a_call(trace):
        trace.incomplete = True
    return recorded


def _hints_at_a_call(trace: Trace) -> bool:
    if trace.tool_calls or (not trace.llm_calls and type(trace.request) is dict and "messages" in trace.request):
        return True
    kinds = [call.finish_reason for call in trace.llm_calls or ()] + [span.span_type for span in trace.spans or ()]
    return any(kind and kind.lower() in _OF_A_CALL for kind in kinds)


def numbered(calls: list[MadeCall]) -> dict[tuple[str, int], MadeCall]:
    """The n-th mention of a tool in one place is the same call as its n-th mention in another."""
    counts: dict[str, int] = {}
    found = {}
    for call in calls:
        found[call.name, counts.setdefault(call.name, 0)] = call
        counts[call.name] += 1
    return found


def _merge(known: list[MadeCall], others: list[MadeCall]) -> None:
    by_number = numbered(known)
    for key, other in numbered(others).items():
        if call := by_number.get(key):
            call.args = other.args if call.args is None else call.args
            call.result = other.result if call.result is None else call.result
            call.worked &= other.worked
        else:
            known.append(other)
