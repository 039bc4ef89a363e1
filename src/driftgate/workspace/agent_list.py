"""The agents that the store knows of, from their traces or their manifests."""

import msgspec
from sqlalchemy import Connection, func, select

from driftgate.agents.traces import timestamp
from driftgate.store.tables import manifests, shapes, traces
from driftgate.workspace.base import Limit, Offset, Workspace, operation
from driftgate.workspace.manifests import ManifestSummary, summary_of


class ListAgents(msgspec.Struct):
    limit: Limit = 50
    offset: Offset = 0


class AgentSummary(msgspec.Struct):
    agent_name: str
    trace_count: int
    last_trace_at: str | None
    latest_manifest: ManifestSummary | None


class AgentList(msgspec.Struct):
    agents: list[AgentSummary]
    total: int


def agent_names_in(connection: Connection) -> list[str]:
    """Not one whose traces are all gone, such as a service that stood in until the agent's own span came."""
    traced = select(shapes.c.agent_name)
    is_its_own = (manifests.c.status != "observed") | manifests.c.agent_name.not_in(traced)
    with_traces = traced.where(select(traces.c.seq).where(traces.c.shape_id == shapes.c.id).exists())
    return sorted(connection.scalars(with_traces.union(select(manifests.c.agent_name).where(is_its_own))))


@operation("GET", "/agents")
def list_agents(workspace: Workspace, request: ListAgents) -> AgentList:
    """By name. A declared manifest counts as later than any observed one."""
    agents = []
    with workspace.database.read() as connection:
        names = agent_names_in(connection)
        for name in names[request.offset :][: request.limit]:
            mine = traces.c.shape_id.in_(select(shapes.c.id).where(shapes.c.agent_name == name))
            count, last = connection.execute(select(func.count(), func.max(traces.c.started_at)).where(mine)).one()
            newest = manifests.select().order_by(manifests.c.status == "observed", manifests.c.seq.desc()).limit(1)
            row = connection.execute(newest.where(manifests.c.agent_name == name)).first()
            agents.append(
                AgentSummary(name, count, timestamp(last) if count else None, summary_of(row) if row else None)
            )
    return AgentList(agents, len(names))
