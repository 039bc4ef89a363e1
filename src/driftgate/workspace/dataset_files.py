"""Dataset rows as JSONL and Parquet files, and on the Hugging Face Hub."""

import re
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from driftgate.errors import DriftgateError, missing_extra
from driftgate.files.json_text import encode
from driftgate.redaction import remember_secret
from driftgate.store.database import in_batches

if TYPE_CHECKING:
    from driftgate.agents.rows import Row


def jsonl_chunks(rows: Iterable[Any]) -> Iterator[bytes]:
    return (encode(row) + b"\n" for row in rows)


def gzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(wbits=31)
    yield from map(compressor.compress, chunks)
    yield compressor.flush()


def parquet_chunks(rows: Iterable["Row"]) -> Iterator[bytes]:
    """Each message and tool is a JSON value, since Arrow's structs would add null keys and force one type on a key."""
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError as error:
        raise missing_extra("Parquet", "hub") from error

    def column(values: list[Any]) -> Any:
        if isinstance(values[0], list):
            texts = [[encode(item).decode() for item in value] for value in values]
            return pa.array(texts, pa.list_(pa.string())).cast(pa.list_(pa.json_()))
        return pa.array([encode(value).decode() for value in values], pa.json_())

    with tempfile.TemporaryFile() as file:
        writer = None
        for batch in in_batches(rows, 1000):
            table = pa.table({key: column([row[key] for row in batch]) for key in batch[0]})
            writer = writer or pq.ParquetWriter(file, table.schema)
            writer.write_table(table)
        if writer:
            writer.close()
        file.seek(0)
        yield from iter(lambda: file.read(1 << 20), b"")


def push_to_hub(
    splits: Mapping[str, Iterable["Row"]], repo_id: str, token: str | None, *, public: bool, note: str
) -> str:
    """One commit that replaces these splits and keeps the repository's others. Returns the repository's URL."""
    try:
        import huggingface_hub as hub
    except ImportError as error:
        raise missing_extra("push-to-hub", "hub") from error
    for split in splits:
        if not re.fullmatch(r"\w+(\.\w+)*", split):
            raise DriftgateError(f"'{split}' cannot name a split; use letters, digits, '_' and '.'")
    if token:
        remember_secret(token)
    api = hub.HfApi(token=token)
    with tempfile.TemporaryDirectory() as folder:
        files = {f"data/{split}-00000-of-00001.parquet": Path(folder, f"{index}") for index, split in enumerate(splits)}
        for path, rows in zip(files.values(), splits.values(), strict=True):
            with path.open("wb") as file:
                file.writelines(parquet_chunks(rows))
        try:
            repo = api.create_repo(repo_id, repo_type="dataset", private=not public, exist_ok=True)
            # For a repository that exists, `private` above is ignored.
            info = api.dataset_info(repo.repo_id)
            if not info.private and not public:
                raise DriftgateError(f"{repo.repo_id} exists and is public; add --public to publish the rows there")
            if info.private and public:
                raise DriftgateError(
                    f"{repo.repo_id} exists and is private; drop --public, or make it public on the Hub"
                )
            present = [sibling.rfilename for sibling in info.siblings or ()]
            card = ""
            if "README.md" in present:
                found = api.hf_hub_download(
                    repo.repo_id, "README.md", repo_type="dataset", revision=info.sha, cache_dir=folder
                )
                card = Path(str(found)).read_text("utf-8")
            stale = [
                name for name in present if name.startswith(tuple(f"data/{s}-" for s in splits)) and name not in files
            ]
            operations: list[Any] = [
                *(hub.CommitOperationAdd(name, path) for name, path in files.items()),
                *map(hub.CommitOperationDelete, stale),
                hub.CommitOperationAdd(
                    "README.md", _card(hub.DatasetCard(card or f"---\n{{}}\n---\n\n{note}\n"), splits)
                ),
            ]
            api.create_commit(
                repo.repo_id, operations, commit_message=note, repo_type="dataset", parent_commit=info.sha
            )
        except DriftgateError:
            raise
        # The client's errors come from whichever HTTP library it uses, and share no narrower base.
        except Exception as error:
            raise DriftgateError(f"cannot push to {repo_id}: {error}") from error
    return str(repo)


def _card(card: Any, splits: Iterable[str]) -> bytes:
    configs = card.data.get("configs") or []
    default = next((config for config in configs if config.get("config_name") == "default"), None)
    if default is None:
        configs.append(default := {"config_name": "default"})
    listed = default.get("data_files") or []
    if isinstance(listed, str) or not all(isinstance(entry, dict) for entry in listed):
        listed = [{"split": "train", "path": listed}]
    kept = [entry for entry in listed if entry.get("split") not in splits]
    default["data_files"] = [*kept, *({"split": split, "path": f"data/{split}-*"} for split in splits)]
    card.data["configs"] = configs
    # Recorded sizes would no longer match, and loading would refuse the files.
    card.data.pop("dataset_info", None)
    return str(card).encode()
