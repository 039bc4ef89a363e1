"""Registering, showing, comparing and promoting manifests."""

from typing import Any

import msgspec
from sqlalchemy import Connection, func, select

from driftgate.agents.agentversion import to_contract
from driftgate.agents.changes import Transition
from driftgate.agents.hashing import contract_hash
from driftgate.agents.manifest_forms import read_manifest
from driftgate.agents.manifests import Component, Manifest
from driftgate.agents.surface_diff import ContractDiff, diff_contracts
from driftgate.agents.tool_moves import Change
from driftgate.agents.traces import now, timestamp
from driftgate.errors import DriftgateError
from driftgate.store.catalog import Catalog, find_manifest, snapshot_in
from driftgate.store.tables import manifests
from driftgate.workspace.base import Limit, Offset, Role, Workspace, operation

_ULID_DIGITS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"


class RegisterManifest(msgspec.Struct):
    """`manifest` is in any of the three forms. `promote` makes it the active one.

    `adopt` does so only if the agent has no other baseline than what was observed. It is for a caller who knows that
    this is no candidate from CI, which DecimalAI's SDK posts in the same way as a deployed manifest.
    """

    manifest: dict[str, Any]
    promote: bool = False
    adopt: bool = False

    @property
    def least_role(self) -> Role:
        return "member" if self.promote else "ingest"


class Registered(msgspec.Struct):
    manifest_id: str
    agent_name: str
    manifest_hash: str
    version_label: str | None
    manifest_status: str
    is_new: bool
    components: int
    opaque_tools: list[str]
    status: str = "ok"
    compatibility_report_id: None = None


def register_in(connection: Connection, document: dict[str, Any]) -> tuple[Catalog, Any, bool]:
    snapshot = read_manifest(document)
    catalog = Catalog(connection, snapshot.agent_name)
    return catalog, *catalog.register(snapshot)


@operation("POST", "/manifests", "ingest", body="manifest")
def register_manifest(workspace: Workspace, request: RegisterManifest) -> Registered:
    read_manifest(request.manifest)
    with workspace.database.write() as connection:
        catalog, row, is_new = register_in(connection, request.manifest)
        if request.promote:
            _promote(catalog, row)
        elif request.adopt and row.status == "candidate" and not (catalog.active or catalog.unchecked_before(row)):
            catalog.activate(row.id, None)
        manifest = catalog.get(row.id)
        opaque = [name for name, tool in manifest.tools.items() if tool.schema is None]
        status = catalog.cited(row.id).status
        count = len(manifest.snapshot.components)
        return Registered(row.id, row.agent_name, row.manifest_hash, row.version_label, status, is_new, count, opaque)


class ManifestSummary(msgspec.Struct):
    id: str
    agent_name: str
    version_label: str | None
    manifest_hash: str
    status: str
    parent_manifest_id: str | None
    detection_source: str | None
    components_count: int
    created_at: str


class ManifestDetail(ManifestSummary):
    is_closed_world: bool
    components: list[Component]


def summary_of(row: Any) -> ManifestSummary:
    snapshot = snapshot_in(row.document)
    return ManifestSummary(
        id=row.id,
        agent_name=row.agent_name,
        version_label=row.version_label,
        manifest_hash=row.manifest_hash,
        status=row.status,
        parent_manifest_id=row.parent_manifest_id,
        detection_source=snapshot.detection_source,
        components_count=len(snapshot.components),
        created_at=timestamp(row.created_at),
    )


class ListManifests(msgspec.Struct):
    agent_name: str | None = None
    limit: Limit = 20
    offset: Offset = 0


class ManifestList(msgspec.Struct):
    manifests: list[ManifestSummary]
    total: int
    limit: int
    offset: int


@operation("GET", "/manifests")
def list_manifests(workspace: Workspace, request: ListManifests) -> ManifestList:
    wanted = [manifests.c.agent_name == request.agent_name] if request.agent_name else []
    page = (
        manifests.select().where(*wanted).order_by(manifests.c.seq.desc()).limit(request.limit).offset(request.offset)
    )
    with workspace.database.read() as connection:
        total = connection.execute(select(func.count()).select_from(manifests).where(*wanted)).scalar_one()
        return ManifestList([summary_of(row) for row in connection.execute(page)], total, request.limit, request.offset)


class ManifestId(msgspec.Struct):
    manifest_id: str


@operation("GET", "/manifests/{manifest_id}")
def show_manifest(workspace: Workspace, request: ManifestId) -> ManifestDetail:
    with workspace.database.read() as connection:
        row = find_manifest(connection, request.manifest_id)
    snapshot = snapshot_in(row.document)
    facts = msgspec.structs.asdict(summary_of(row))
    return ManifestDetail(**facts, is_closed_world=bool(snapshot.is_closed_world), components=snapshot.components)


def _ulid(created_at: int, digest: str) -> str:
    """With the end of the digest in place of the random part, so that every export has the same id."""
    number = (created_at // 1000) << 80 | int(digest[-20:], 16)
    return "".join(_ULID_DIGITS[number >> shift & 31] for shift in range(125, -1, -5))


class ExportedContract(msgspec.Struct):
    manifest: dict[str, Any]
    left_out: list[str]


@operation("GET", "/manifests/{manifest_id}/contract")
def export_contract(workspace: Workspace, request: ManifestId) -> ExportedContract:
    with workspace.database.read() as connection:
        row = find_manifest(connection, request.manifest_id)
        contract, left_out = to_contract(Catalog(connection, row.agent_name).get(row.id))
    document = {
        "spec_version": "1.0.0",
        "kind": "agent_manifest",
        "manifest_id": row.id if row.id.startswith("amf_") else f"amf_{_ulid(row.created_at, contract_hash(contract))}",
        "agent_name": row.agent_name,
        "version_label": row.version_label or "observed",
        "created_at": timestamp(row.created_at),
        "identity": {"overall_hash": contract_hash(contract), "hash_algorithm": "jcs-sha256"},
        "contract": contract,
    }
    return ExportedContract(document, left_out)


def _promote(catalog: Catalog, row: Any) -> None:
    if row.status == "observed":
        raise DriftgateError("this manifest only shows what some runs used; register a whole one to promote")
    catalog.activate(row.id, now())


@operation("POST", "/manifests/{manifest_id}/promote")
def promote_manifest(workspace: Workspace, request: ManifestId) -> ManifestSummary:
    with workspace.database.write() as connection:
        row = find_manifest(connection, request.manifest_id)
        _promote(Catalog(connection, row.agent_name), row)
        return summary_of(find_manifest(connection, row.id))


class DiffManifests(msgspec.Struct):
    """Each side is a stored manifest's id or a manifest itself. Without `old`, the parent of `new`."""

    new: str | dict[str, Any]
    old: str | dict[str, Any] | None = None


class ManifestDiff(msgspec.Struct):
    """`diff` compares the AgentVersion contracts, which lack what `left_out` names; `changes` covers all."""

    diff: ContractDiff | None
    changes: list[Change] = []
    left_out: list[str] = []
    message: str | None = None


@operation("POST", "/manifests/diff")
def diff_manifests(workspace: Workspace, request: DiffManifests) -> ManifestDiff:
    with workspace.database.read() as connection:

        def load(side: str | dict[str, Any]) -> Manifest:
            snapshot = (
                snapshot_in(find_manifest(connection, side).document) if isinstance(side, str) else read_manifest(side)
            )
            return Catalog(connection, snapshot.agent_name).view(snapshot)

        before = request.old
        if before is None and isinstance(request.new, str):
            before = find_manifest(connection, request.new).parent_manifest_id
        if before is None:
            return ManifestDiff(None, message="There is no earlier manifest to compare this one with.")
        old, new = load(before), load(request.new)
        (old_contract, old_lost), (new_contract, new_lost) = to_contract(old), to_contract(new)
        diff = diff_contracts(old_contract, new_contract, old.id, new.id)
        return ManifestDiff(diff, Transition(old, new).changes, sorted({*old_lost, *new_lost}))


@operation("GET", "/manifests/{manifest_id}/diff")
def diff_with_parent(workspace: Workspace, request: ManifestId) -> ManifestDiff:
    return workspace.call(diff_manifests, DiffManifests(request.manifest_id))
