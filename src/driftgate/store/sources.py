"""Which manifest each arriving trace ran under, and what production traces say about which is deployed."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from driftgate.agents.manifests import Manifest, merged_view
from driftgate.agents.shapes import quoted_prompts
from driftgate.agents.traces import Trace, now
from driftgate.files.json_text import encode
from driftgate.store.arrivals import Arrival
from driftgate.store.catalog import Catalog

# The fields `source_id`, `prompts` and `observed_id` of a shape.
Origin = tuple[str | None, frozenset[str] | None, str | None]
_MOST_AHEAD = 86_400_000_000


class Sources:
    """Follows one agent through one transaction. `read` gives a whole trace by its id."""

    def __init__(self, catalog: Catalog, read: Callable[[str], Trace]) -> None:
        self._catalog, self._read = catalog, lru_cache(1)(read)
        self._shown: dict[bytes, Any] = {}
        self._seen_at: dict[str, int] = {}
        self._merged: Manifest | None = None
        self._now = now()
        self._follow_active()

    def _follow_active(self) -> None:
        catalog = self._catalog
        self._active = catalog.get(catalog.active.id) if catalog.active else None
        self._live_at: int | None = catalog.active.live_at if catalog.active else None
        self._candidates = [row.id for row in reversed(catalog.declared) if row.status == "candidate"]

    def origin_of(self, trace: Arrival) -> Origin:
        if trace.started_at > self._now + _MOST_AHEAD:
            # With a wrong clock, it would outrank every trace to come.
            trace = msgspec.structs.replace(trace, started_at=self._now)
        observed_id = self._observed_of(trace)
        if (source := self._source_of(trace)) is None:
            return None, None, observed_id
        return source.id, quoted_prompts(source, lambda text: self._read(trace.id).quotes(text)), observed_id

    def _observed_of(self, trace: Arrival) -> str | None:
        """The observed manifest that it cites. If it cites none that is stored here, one is made of what it shows."""
        found = self._catalog.cited(trace.manifest_id)
        if found is None and (seen := trace.seen) and trace.shape.source_type == "production":
            if (key := encode(seen)) not in self._shown:
                snapshot = seen.snapshot(trace.shape.agent_name)
                self._shown[key], is_new = self._catalog.register(snapshot)
                if is_new and self._merged:
                    self._merged = self._catalog.view(merged_view([snapshot, self._merged.snapshot]))
            found = self._shown[key]
        if found is None or found.status != "observed":
            return None
        if trace.shape.source_type == "production" and trace.started_at > self._seen_at.get(found.id, found.seen_at):
            self._seen_at[found.id] = trace.started_at
        return str(found.id)

    def _source_of(self, trace: Arrival) -> Manifest | None:
        row = self._catalog.cited(trace.manifest_id)
        cited = row.id if row and row.status != "observed" else None
        if trace.shape.source_type == "production" and (self._live_at is None or trace.started_at > self._live_at):
            deployed = cited or (self._proven_by(trace) if self._candidates else None)
            if deployed and (self._active is None or deployed != self._active.id):
                self.finish()
                self._catalog.activate(deployed, trace.started_at, trace.id)
                self._follow_active()
            self._live_at = trace.started_at
        return self._catalog.get(cited) if cited else self._active

    def _proven_by(self, trace: Arrival) -> str | None:
        """The newest candidate that has all that the trace used, some of which the active manifest lacks."""
        if self._active is None:
            self._merged = self._merged or self._catalog.merged()
        if (active := self._active or self._merged) is None:
            return None
        tools, models = trace.shape.tools, trace.shape.models

        def covered(manifest: Manifest) -> set[str]:
            return set(filter(manifest.has_model, models))

        def quoted(manifest: Manifest) -> list[str]:
            return [text for text in manifest.prompts.values() if self._read(trace.id).quotes(text)]

        def beyond(some: list[str], others: list[str]) -> bool:
            # A prompt that was only shortened is still quoted by every trace of the longer one.
            return any(all(text not in other for other in others) for text in some)

        for candidate in map(self._catalog.get, self._candidates):
            if tools <= candidate.tools.keys() and (covered(candidate) == models or not candidate.model_ids):
                theirs, ours = quoted(candidate), quoted(active)
                is_new = tools - active.tools.keys() or (active.model_ids and covered(candidate) - covered(active))
                is_reworded = active.prompts and beyond(theirs, [*active.prompts.values()])
                if (is_new or is_reworded) and not beyond(ours, theirs):
                    return candidate.id
        return None

    def finish(self) -> None:
        for manifest_id, seen_at in self._seen_at.items():
            self._catalog.update(manifest_id, seen_at=seen_at)
        if (active := self._catalog.active) and self._live_at != active.live_at:
            self._catalog.update(active.id, live_at=self._live_at)
