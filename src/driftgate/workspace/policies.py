"""The policy that says what a change does to the traces that it touches."""

from typing import Annotated

import msgspec
from sqlalchemy import Connection, select

from driftgate.agents.policy import Policy, Preset
from driftgate.files.json_text import encode
from driftgate.store.tables import policies
from driftgate.workspace.base import Workspace, operation


class PolicyScope(msgspec.Struct):
    agent_name: str | None = None


class SetPolicy(msgspec.Struct):
    policy: Policy
    agent_name: Annotated[str, msgspec.Meta(max_length=255)] | None = None


def policy_of(connection: Connection, agent_name: str | None, preset: Preset | None = None) -> Policy:
    """The preset if one is asked for, else the agent's policy, else the workspace's."""
    if preset:
        return Policy(preset)
    query = select(policies.c.document).where(policies.c.agent_name.in_([agent_name or "", ""]))
    document = connection.scalar(query.order_by(policies.c.agent_name.desc()))
    return msgspec.json.decode(document, type=Policy) if document else Policy()


@operation("GET", "/policy")
def show_policy(workspace: Workspace, request: PolicyScope) -> Policy:
    with workspace.database.read() as connection:
        return policy_of(connection, request.agent_name)


@operation("PUT", "/policy", "admin")
def set_policy(workspace: Workspace, request: SetPolicy) -> Policy:
    with workspace.database.write() as connection:
        connection.execute(policies.delete().where(policies.c.agent_name == (request.agent_name or "")))
        connection.execute(
            policies.insert().values(agent_name=request.agent_name or "", document=encode(request.policy))
        )
    return request.policy
