"""The pages on agents: their manifests and checks, and the repairs, replays and datasets made from their traces."""

import itertools
import re
from collections import Counter
from contextlib import closing
from typing import Any, Literal, NamedTuple

import msgspec

from driftgate.agents.manifests import Component
from driftgate.agents.tool_moves import Change
from driftgate.server.dashboard.visits import (
    Page,
    PageNumber,
    Redirect,
    Reply,
    Visit,
    fetched,
    href,
    page_of,
    view,
)
from driftgate.server.dashboard.waterfall import readable
from driftgate.store.database import NotFound
from driftgate.workspace import browsing
from driftgate.workspace.agent_list import ListAgents, list_agents
from driftgate.workspace.compatibility import CompatCheck, compat_check
from driftgate.workspace.datasets import (
    DatasetId,
    ExportDataset,
    ListDatasets,
    export_dataset,
    list_datasets,
    show_dataset,
)
from driftgate.workspace.manifests import (
    DiffManifests,
    ListManifests,
    ManifestId,
    diff_manifests,
    list_manifests,
    show_manifest,
)
from driftgate.workspace.regression import CheckId, ListChecks, list_checks, show_check
from driftgate.workspace.repairs import OBSERVED, PreviewRepair, RepairId, preview_repair, show_repair
from driftgate.workspace.replays import ListReplays, ReplayId, list_replays, show_replay

# As DecimalAI's CLI prints it.
_CHECK_PATH = re.compile(r".+/regression/([^/]+)", re.DOTALL)
_SAMPLE_ROWS = 10
_GRADED_AT_FIRST = 2000


class _Paging(msgspec.Struct):
    page: PageNumber = 1


class _Tab(_Paging):
    tab: Literal["checks", "manifests", "compatibility", "repairs", "replays"] = "checks"
    preview: bool = False
    whole: bool = False


@view("/agents")
def all_agents(visit: Visit) -> Reply:
    workspace = visit.workspace
    number = visit.asked(_Paging).page
    listed = fetched(lambda limit, offset: workspace.call(list_agents, ListAgents(limit, offset)).agents, number)
    names = [agent.agent_name for agent in listed.items]
    checks = {name: workspace.call(list_checks, ListChecks(name, 1)).regression_checks for name in names}
    return Page("agents", listed=listed, checks=checks)


@view("/agents/{id:path}")
def one_agent(visit: Visit) -> Reply:
    workspace = visit.workspace
    name = visit.id
    asked = visit.asked(_Tab)
    if name not in browsing.agent_names(workspace):
        if check := _CHECK_PATH.fullmatch(name):
            return Redirect(href("checks", check[1]))
        raise NotFound(f"there is no agent '{name}'")
    shared = {"name": name, "tab": asked.tab, "labels": browsing.version_labels(workspace, name)}
    if asked.tab == "compatibility":
        newest = None if asked.whole else _GRADED_AT_FIRST
        report = workspace.call(compat_check, CompatCheck(name, newest=newest))
        preview = None
        if asked.preview and report.new_manifest_id:
            request = PreviewRepair(report.old_manifest_id or OBSERVED, report.new_manifest_id, newest=newest)
            preview = workspace.call(preview_repair, request)
        return Page("compatibility", report=report, preview=preview, is_part=report.total_traces == newest, **shared)

    def fetch(limit: int, offset: int) -> list[Any]:
        if asked.tab == "manifests":
            return workspace.call(list_manifests, ListManifests(name, limit, offset)).manifests
        if asked.tab == "checks":
            return workspace.call(list_checks, ListChecks(name, limit, offset)).regression_checks
        if asked.tab == "replays":
            return workspace.call(list_replays, ListReplays(name, limit, offset)).batches
        return browsing.repairs_of(workspace, name, limit, offset)

    return Page("agent", listed=fetched(fetch, asked.page), **shared)


@view("/checks/{id:str}")
def one_check(visit: Visit) -> Reply:
    return Page("check", report=visit.workspace.call(show_check, CheckId(visit.id)))


class _Changed(NamedTuple):
    changes: list[Change]
    before: Any
    after: Any


def _content(part: Component | None) -> Any:
    """What a person wrote of it."""
    if part is None:
        return None
    written = {key: value for key, value in part.details.items() if value is not None and not key.endswith("_hash")}
    return written["content"] if part.component_type == "prompt" and "content" in written else written


def _by_kind_and_name(parts: list[Component]) -> dict[tuple[str, str], Component]:
    return {(part.component_type.partition("_")[0], part.component_name): part for part in parts}


def _changed(changes: list[Change], old: list[Component], new: list[Component]) -> list[_Changed]:
    """The changes of each component, with that component before and after."""
    grouped: dict[tuple[str, str], list[Change]] = {}
    for change in changes:
        grouped.setdefault((change.type.partition("_")[0], change.name), []).append(change)
    before, after = _by_kind_and_name(old), _by_kind_and_name(new)
    found = []
    for (kind, name), own in grouped.items():
        old_name = next((change.detail["old_name"] for change in own if change.type == "tool_renamed"), name)
        found.append(_Changed(own, _content(before.get((kind, old_name))), _content(after.get((kind, name)))))
    return found


@view("/manifests/{id:str}")
def one_manifest(visit: Visit) -> Reply:
    workspace = visit.workspace
    manifest = workspace.call(show_manifest, ManifestId(visit.id))
    changed = []
    if against := visit.query.get("against") or manifest.parent_manifest_id:
        old = workspace.call(show_manifest, ManifestId(against))
        changes = workspace.call(diff_manifests, DiffManifests(manifest.id, old.id)).changes
        changed = _changed(changes, old.components, manifest.components)
    labels = browsing.version_labels(workspace, manifest.agent_name)
    return Page("manifest", manifest=manifest, against=against, changed=changed, labels=labels, content=_content)


@view("/repair/{id:str}")
def one_repair(visit: Visit) -> Reply:
    workspace = visit.workspace
    number = visit.asked(_Paging).page
    batch = workspace.call(show_repair, RepairId(visit.id))
    revised = fetched(lambda limit, offset: browsing.revised_by(workspace, batch.batch_id, limit, offset), number)
    return Page("repair", batch=batch, revised=revised, labels=browsing.version_labels(workspace, batch.agent_name))


@view("/replays/{id:str}")
def one_replay(visit: Visit) -> Reply:
    batch = visit.workspace.call(show_replay, ReplayId(visit.id))
    worst_first = sorted(batch.tasks, key=lambda task: ("fail", "pass", None).index(task.eval_verdict))
    tasks = page_of(worst_first, visit.asked(_Paging).page)
    ids = [each for task in tasks.items for each in (task.trace_id, task.replayed_trace_id) if each]
    return Page(
        "replay",
        batch=batch,
        tasks=tasks,
        outcomes=Counter(task.outcome for task in batch.tasks),
        answers=browsing.answers_of(visit.workspace, ids),
        labels=browsing.version_labels(visit.workspace, batch.agent_name),
    )


@view("/datasets")
def all_datasets(visit: Visit) -> Reply:
    def fetch(limit: int, offset: int) -> list[Any]:
        request = ListDatasets(visit.query.get("agent_name"), limit, offset)
        return visit.workspace.call(list_datasets, request).datasets

    return Page("datasets", listed=fetched(fetch, visit.asked(_Paging).page))


@view("/datasets/{id:str}")
def one_dataset(visit: Visit) -> Reply:
    dataset = visit.workspace.call(show_dataset, DatasetId(visit.id))
    rows = []
    version = dataset.version(visit.query.get("version", "latest")) if dataset.versions else None
    if version and version.splits.get("train"):
        stream: Any = visit.workspace.call(export_dataset, ExportDataset(dataset_id=dataset.id, version_id=version.id))
        with closing(stream):
            rows = list(itertools.islice(stream, _SAMPLE_ROWS))
    labels = browsing.version_labels(visit.workspace, dataset.training_target_agent)
    return Page("dataset", dataset=dataset, version=version, rows=rows, labels=labels, readable=readable)
