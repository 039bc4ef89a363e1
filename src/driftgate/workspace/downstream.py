"""What a change touches besides traces: evaluators, datasets, handoffs, and other agents that share a skill."""

from collections import Counter

from sqlalchemy import Connection, func, select

from driftgate.agents.reports import (
    AffectedDatasets,
    BrokenHandoff,
    Downstream,
    Handoffs,
    SharedSkills,
    StaleEvaluators,
)
from driftgate.agents.tool_moves import Change
from driftgate.store.catalog import Catalog
from driftgate.store.tables import dataset_rows, dataset_versions, datasets, evaluators, manifests, traces
from driftgate.workspace.survey import AFFECTED, MAX_EXAMPLES, Survey

# The changes after which an evaluator may no longer describe a good answer, with their surfaces.
_REDEFINING = {"prompt_section_rewritten": "prompt_stack", "output_contract_changed": "output_contract"}


def downstream_of(connection: Connection, agent_name: str, survey: Survey) -> Downstream:
    changes = [change for change in survey.grader().transition.changes if change.severity in AFFECTED]
    handoffs = [
        BrokenHandoff(each.name, each.detail["summary"]) for each in changes if each.type.startswith("subagent_")
    ]
    return Downstream(
        _evaluators(connection, agent_name, changes),
        _datasets(connection, agent_name, survey) if changes else AffectedDatasets(),
        Handoffs(handoffs),
        _skills(connection, agent_name, {each.name for each in changes if each.type.startswith("skill_")}),
    )


def _evaluators(connection: Connection, agent_name: str, changes: list[Change]) -> StaleEvaluators:
    surfaces = sorted({_REDEFINING[change.type] for change in changes if change.type in _REDEFINING})
    names = sorted(connection.scalars(select(evaluators.c.name).where(evaluators.c.agent_name.in_(["", agent_name]))))
    return StaleEvaluators(len(names), names[:MAX_EXAMPLES], surfaces) if names and surfaces else StaleEvaluators()


def _datasets(connection: Connection, agent_name: str, survey: Survey) -> AffectedDatasets:
    """Of each dataset's newest version, so that a check costs no more as versions pile up."""
    own = dataset_versions.alias()
    newest = select(func.max(own.c.version_number)).where(own.c.dataset_id == datasets.c.id).scalar_subquery()
    versions = select(datasets.c.name, dataset_versions.c.id).where(
        datasets.c.training_target_agent == agent_name,
        dataset_versions.c.dataset_id == datasets.c.id,
        dataset_versions.c.version_number == newest,
    )
    rows = Counter[str]()
    for name, version_id in connection.execute(versions).all():
        members = select(dataset_rows.c.trace_id).where(dataset_rows.c.version_id == version_id)
        rows[name] = survey.count_affected(traces.c.id.in_(members))
    names = sorted(+rows)
    return AffectedDatasets(len(names), names[:MAX_EXAMPLES], rows.total())


def _skills(connection: Connection, agent_name: str, changed: set[str]) -> SharedSkills:
    others = select(manifests.c.agent_name, manifests.c.id).where(
        manifests.c.status == "active", manifests.c.agent_name != agent_name
    )
    names = sorted(
        name
        for name, manifest_id in (connection.execute(others).all() if changed else ())
        if not changed.isdisjoint(Catalog(connection, name).get(manifest_id).parts("skill"))
    )
    return SharedSkills(len(names), names[:MAX_EXAMPLES], sorted(changed))
