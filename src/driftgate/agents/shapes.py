"""A shape: all that grading needs of a trace but its arguments and its answer.

Most traces share one of a few shapes, so a check grades each shape once and counts the traces that have it.
"""

from collections.abc import Callable, Sequence

import msgspec

from driftgate.agents.calls import Call
from driftgate.agents.manifests import Manifest
from driftgate.agents.traces import Trace

_NONE: frozenset[str] = frozenset()


class Shape(msgspec.Struct, frozen=True, gc=False):
    agent_name: str
    source_id: str | None
    source_type: str
    has_input: bool
    tools: frozenset[str]
    models: frozenset[str]
    skills: frozenset[str]
    subagents: frozenset[str]
    # The source manifest's prompts that the trace quotes; None if it had no source when it arrived.
    prompts: frozenset[str] | None
    # The observed manifest that the trace cites or shows.
    observed_id: str | None = None
    incomplete: bool = False


def quoted_prompts(manifest: Manifest, quotes: Callable[[str], bool]) -> frozenset[str]:
    # With one prompt there is nothing to tell apart: a change to it touches every trace.
    if len(manifest.prompts) < 2:
        return _NONE
    return frozenset([name for name, text in manifest.prompts.items() if quotes(text)])


def shape_of(trace: Trace, calls: Sequence[Call]) -> Shape:
    """As far as the trace alone tells it, with no manifest."""
    llm_calls = trace.llm_calls or ()
    subagents = [call.agent_name for call in llm_calls if call.agent_name]
    if trace.spans:
        subagents += [span.name for span in trace.spans if span.span_type in ("agent", "handoff")]
    return Shape(
        trace.agent_name,
        None,
        trace.source_type or "production",
        bool(trace.user_input_preview or trace.input),
        frozenset([call.name for call in calls]),
        frozenset([call.model_name for call in llm_calls]),
        frozenset(trace.skills) if trace.active_skills else _NONE,
        frozenset(subagents) if subagents else _NONE,
        None,
        None,
        bool(trace.incomplete),
    )
