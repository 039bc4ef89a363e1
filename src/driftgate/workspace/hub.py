"""Pushing a dataset to the Hugging Face Hub."""

import re
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from driftgate.errors import DriftgateError, missing_extra
from driftgate.redaction import remember_secret
from driftgate.workspace.dataset_files import parquet_chunks

if TYPE_CHECKING:
    from driftgate.agents.rows import Row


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
            repo, info = _repository(api, repo_id, public=public)
            present = [sibling.rfilename for sibling in info.siblings or ()]
            card = ""
            if "README.md" in present:
                found = api.hf_hub_download(
                    repo.repo_id, "README.md", repo_type="dataset", revision=info.sha, cache_dir=folder
                )
                card = Path(str(found)).read_text("utf-8")
            replaced = tuple(f"data/{split}-" for split in splits)
            stale = [name for name in present if name.startswith(replaced) and name not in files]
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


def _repository(api: Any, repo_id: str, *, public: bool) -> tuple[Any, Any]:
    """Its address and what it holds. It is made if need be, and refused if it is not as public as was asked."""
    repo = api.create_repo(repo_id, repo_type="dataset", private=not public, exist_ok=True)
    # For a repository that exists, `private` above is ignored.
    info = api.dataset_info(repo.repo_id)
    if not info.private and not public:
        raise DriftgateError(f"{repo.repo_id} exists and is public; add --public to publish the rows there")
    if info.private and public:
        raise DriftgateError(f"{repo.repo_id} exists and is private; drop --public, or make it public on the Hub")
    return repo, info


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
