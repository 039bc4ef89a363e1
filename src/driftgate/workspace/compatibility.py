"""The compatibility check: what an agent's latest manifest leaves of its traces for training."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

import msgspec
from sqlalchemy import Connection

from driftgate.agents.grading import Graded
from driftgate.agents.manifests import Manifest
from driftgate.agents.policy import Preset
from driftgate.agents.reports import GradedTrace
from driftgate.store.catalog import Catalog
from driftgate.workspace.base import Workspace, operation
from driftgate.workspace.policies import policy_of
from driftgate.workspace.survey import NOT_TESTS, Newest, Survey

_COSTLY = ("repair", "replay", "drop")


class CompatCheck(msgspec.Struct):
    """With `newest`, only so many of the latest arrivals are graded."""

    agent_name: str
    policy: Preset | None = None
    newest: Newest | None = None


class CompatReport(msgspec.Struct, kw_only=True):
    status: Literal["ok", "no_transition"] = "ok"
    agent_name: str
    message: str | None = None
    old_manifest_id: str | None = None
    new_manifest_id: str | None = None
    old_version: str | None = None
    new_version: str | None = None
    total_traces: int = 0
    keep: int = 0
    repair: int = 0
    replay: int = 0
    drop: int = 0
    flagged: int = 0
    component_impact: dict[str, dict[str, int]] = {}
    traces: list[GradedTrace] = []


def latest_two(catalog: Catalog) -> tuple[Manifest, Manifest] | None:
    rows = catalog.declared or list(catalog.rows.values())
    if len(rows) >= 2:
        return catalog.get(rows[-2].id), catalog.get(rows[-1].id)
    earlier = catalog.merged(before=rows[0].seq) if rows else None
    return (earlier, catalog.get(rows[0].id)) if earlier else None


def training_survey(
    connection: Connection, catalog: Catalog, old: Manifest, new: Manifest, preset: Preset | None = None
) -> Survey:
    policy = policy_of(connection, catalog.agent_name, preset)
    return Survey(connection, catalog, old, new, policy).not_from_new().only_shapes(NOT_TESTS)


def _survey(connection: Connection, request: CompatCheck) -> Survey | None:
    catalog = Catalog(connection, request.agent_name)
    pair = latest_two(catalog)
    return training_survey(connection, catalog, *pair, request.policy).only_newest(request.newest) if pair else None


@operation("GET", "/agents/{agent_name}/compat-summary")
def compat_check(workspace: Workspace, request: CompatCheck) -> CompatReport:
    counts: Counter[str] = Counter()
    by_component: dict[str, dict[str, int]] = {}

    def add(graded: Graded, quality: str | None, count: int) -> None:
        counts[graded.verdict] += count
        if graded.flagged:
            counts["flagged"] += count
        if graded.verdict != "keep":
            for component, verdict in {(f.component, f.verdict) for f in graded.findings if f.verdict in _COSTLY}:
                by_component.setdefault(component, dict.fromkeys(_COSTLY, 0))[verdict] += count

    with workspace.database.read() as connection:
        if (survey := _survey(connection, request)) is None:
            message = f"'{request.agent_name}' has fewer than two manifests, so there is nothing to compare."
            return CompatReport(status="no_transition", agent_name=request.agent_name, message=message)
        listed = survey.count(add, by_impact=False).worst
    return CompatReport(
        agent_name=request.agent_name,
        old_manifest_id=survey.old.id or None,
        new_manifest_id=survey.new.id,
        old_version=survey.old.label,
        new_version=survey.new.label,
        total_traces=counts.total() - counts["flagged"],
        keep=counts["keep"],
        repair=counts["repair"],
        replay=counts["replay"],
        drop=counts["drop"],
        flagged=counts["flagged"],
        component_impact=dict(sorted(by_component.items())),
        traces=listed,
    )


@operation("GET", "/agents/{agent_name}/compat-traces")
def compat_traces(workspace: Workspace, request: CompatCheck) -> Iterator[GradedTrace]:
    """Every trace of the check, oldest first."""
    with workspace.database.read() as connection:
        if survey := _survey(connection, request):
            yield from (member.listed() for member in survey.members())
