"""What is kept of a trace between reading it and storing it."""

from collections.abc import Sequence

import msgspec

from driftgate.agents.observed import Seen
from driftgate.agents.scores import Score
from driftgate.agents.shapes import Shape


class Arrival(msgspec.Struct, gc=False):
    """It holds none of the trace's messages: keeping a batch of those costs three times as much as reading them."""

    id: str
    shape: Shape
    manifest_id: str | None
    seen: Seen | None
    status: str | None
    session_id: str | None
    started_at: int
    ended_at: int
    is_complete: bool
    scores: Sequence[Score]
    tokens: int
    cost_usd: float
    calls: bytearray
    body: bytearray
