"""Datasets and their versions, which never change once built."""

import uuid
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
from sqlalchemy import Connection, select

from driftgate.agents.manifests import AgentName
from driftgate.agents.rows import Row, RowShape, reshaped
from driftgate.agents.traces import now, timestamp
from driftgate.errors import DriftgateError
from driftgate.store.bodies import Unpacker
from driftgate.store.database import Conflict, NotFound, find_row, newest_page, streamed
from driftgate.store.tables import dataset_rows, dataset_versions, datasets
from driftgate.workspace.base import Limit, Offset, Workspace, operation

DatasetType = Literal["sft", "dpo"]
Split = Literal["train", "validation"]


class DatasetVersion(msgspec.Struct, kw_only=True):
    """`left_out` counts traces by reason; `masked` counts replaced values by kind; `filters` is how it was built."""

    id: str
    version_id: str
    dataset_id: str
    version_number: int
    status: str = "ready"
    created_at: str
    manifest_id: str | None
    row_count: int
    splits: dict[str, int]
    repaired_count: int
    left_out: dict[str, int]
    masked: dict[str, int]
    filters: dict[str, Any]


class Dataset(msgspec.Struct):
    id: str
    name: str
    dataset_type: DatasetType
    training_target_agent: str
    created_at: str
    current_version_id: str | None
    row_count: int
    version_count: int
    versions: list[DatasetVersion]

    def version(self, wanted: str) -> DatasetVersion:
        """`latest`, `v3`, `3`, or an id or the start of one."""
        if not self.versions:
            raise NotFound(f"the dataset '{self.name}' has no version yet; `datasets build` makes one")
        wanted = wanted.strip().lower()
        if wanted == "latest":
            return self.versions[-1]
        numbered = [each for each in self.versions if str(each.version_number) == wanted.removeprefix("v")]
        is_number = wanted.isdecimal() and len(wanted) < 8
        matches = numbered or [each for each in self.versions if each.id.startswith(wanted) and not is_number]
        if len(matches) != 1:
            raise NotFound(f"the dataset '{self.name}' has no version '{wanted}'; it has v1 to v{len(self.versions)}")
        return matches[0]


def _dataset(connection: Connection, row: Any) -> Dataset:
    query = select(dataset_versions.c.document).where(dataset_versions.c.dataset_id == row.id)
    documents = connection.scalars(query.order_by(dataset_versions.c.version_number))
    versions = [msgspec.json.decode(document, type=DatasetVersion) for document in documents]
    current_id, row_count = (versions[-1].id, versions[-1].row_count) if versions else (None, 0)
    return Dataset(
        id=row.id,
        name=row.name,
        dataset_type=row.dataset_type,
        training_target_agent=row.training_target_agent,
        created_at=timestamp(row.created_at),
        current_version_id=current_id,
        row_count=row_count,
        version_count=len(versions),
        versions=versions,
    )


def find_dataset(connection: Connection, reference: str) -> Dataset:
    """By name, id, or the start of an id."""
    named = connection.execute(datasets.select().where(datasets.c.name == reference)).first()
    return _dataset(connection, named or find_row(connection, datasets, reference, "dataset"))


class CreateDataset(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=255)]
    training_target_agent: AgentName
    dataset_type: DatasetType = "sft"


@operation("POST", "/datasets", status=201)
def create_dataset(workspace: Workspace, request: CreateDataset) -> Dataset:
    if not request.name.strip():
        raise DriftgateError("a dataset needs a name")
    with workspace.database.write() as connection:
        if connection.scalar(select(datasets.c.id).where(datasets.c.name == request.name)):
            raise Conflict(f"there is a dataset named '{request.name}' already; `datasets build` adds a version to it")
        connection.execute(
            datasets.insert().values(id=str(uuid.uuid4()), created_at=now(), **msgspec.structs.asdict(request))
        )
        return find_dataset(connection, request.name)


class ListDatasets(msgspec.Struct):
    agent_name: str | None = None
    limit: Limit = 20
    offset: Offset = 0


class DatasetList(msgspec.Struct):
    datasets: list[Dataset]
    total: int


@operation("GET", "/datasets")
def list_datasets(workspace: Workspace, request: ListDatasets) -> DatasetList:
    wanted = [datasets.c.training_target_agent == request.agent_name] if request.agent_name else []
    with workspace.database.read() as connection:
        rows, total = newest_page(connection, datasets, wanted, request.limit, request.offset)
        return DatasetList([_dataset(connection, row) for row in rows], total)


class DatasetId(msgspec.Struct):
    dataset_id: str


@operation("GET", "/datasets/{dataset_id}")
def show_dataset(workspace: Workspace, request: DatasetId) -> Dataset:
    with workspace.database.read() as connection:
        return find_dataset(connection, request.dataset_id)


class ExportDataset(msgspec.Struct):
    """`shape` defaults to OpenAI's for SFT and to TRL's for DPO. `format` is that of a server's reply."""

    dataset_id: str
    version_id: str = "latest"
    shape: RowShape | None = None
    split: Split = "train"
    format: Literal["jsonl", "parquet"] = "jsonl"


@operation("GET", "/datasets/{dataset_id}/versions/{version_id}/export")
def export_dataset(workspace: Workspace, request: ExportDataset) -> Iterator[Row]:
    with workspace.database.read() as connection:
        dataset = find_dataset(connection, request.dataset_id)
        version = dataset.version(request.version_id)
        unpacker = Unpacker(connection)
        if not version.splits.get(request.split):
            raise NotFound(f"v{version.version_number} of '{dataset.name}' has no {request.split} rows")
        shape = request.shape or ("openai" if dataset.dataset_type == "sft" else "trl")
        query = select(dataset_rows.c.body).where(
            dataset_rows.c.version_id == version.id, dataset_rows.c.split == request.split
        )
        for (body,) in streamed(connection, query.order_by(dataset_rows.c.position)):
            yield reshaped(unpacker.document(body), shape)
