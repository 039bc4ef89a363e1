"""A contract with its cases, backend and evaluators: read, checked together, and ready to run."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import msgspec

from driftgate.backends import registry
from driftgate.backends.base import Backend, Setting
from driftgate.contracts.backends import PROVIDERS, read_backend
from driftgate.contracts.cases import Case
from driftgate.contracts.contract import DEFAULT_BACKEND, Contract, ContractSource, read_contract
from driftgate.contracts.datasets import Dataset, DatasetSource, read_dataset
from driftgate.contracts.plugins import BACKEND_PLUGINS, read_with_plugins
from driftgate.contracts.rows import split_sheet
from driftgate.contracts.settings import Block, Reader
from driftgate.errors import DriftgateError, suggest
from driftgate.project.config import Project, load_dotenv, project_around, unload_dotenv
from driftgate.project.judging import Checklist

# In place of a backend's name: judge the recorded outputs, whatever backends the contract has.
RECORDED = "(recorded)"
BackendChoice = str | Callable[..., Any] | None


class Job(msgspec.Struct):
    contract: Contract
    dataset: Dataset
    backend_name: str
    backend: Backend[Any]
    checklist: Checklist
    project: Project
    notices: list[str]
    has_other_cases: bool

    @property
    def root(self) -> Path:
        return self.project.root

    @property
    def is_recorded(self) -> bool:
        """There is no backend to ask: the cases' own outputs are judged."""
        return self.backend.settings is registry.RECORDED

    @property
    def fills_gaps(self) -> bool:
        """The backend is asked only for cases with no recorded output."""
        return self.contract.origin is not None

    @property
    def files(self) -> list[Path]:
        dataset = self.dataset.path and split_sheet(self.dataset.path)[0]
        return [path for path in (self.contract.path, dataset, self.project.file) if path]

    @property
    def inputs(self) -> list[Path]:
        """What no report may be written over."""
        return [*self.files, *filter(os.path.isfile, self.contract.named_files)]

    def load_environment(self, *, afresh: bool = True) -> None:
        load_environment(self.contract, self.project, afresh=afresh)

    def cases_tagged(self, tags: Iterable[str]) -> list[Case]:
        wanted = {tag.casefold() for tag in tags}
        cases = self.dataset.cases
        return [case for case in cases if any(tag.casefold() in wanted for tag in case.tags)] if wanted else cases


def load_environment(contract: Contract, project: Project, *, afresh: bool) -> None:
    if afresh:
        unload_dotenv()
    load_dotenv(contract.folder, project.root, Path.cwd())


class Loader:
    """Reads a contract, its cases and its checks, and leaves their problems in `reader`."""

    def __init__(
        self, source: ContractSource, dataset: DatasetSource | Dataset | None, project: Project | None
    ) -> None:
        self.reader = Reader()
        contract = self.contract = read_contract(source, self.reader, project.regtrace if project else None)
        self.project = project or project_around(contract.folder)
        self.setting = Setting(contract.terms.decision, [contract.folder.absolute(), self.project.root.absolute()])
        # What cases and backends must look like depends on the decision.
        if "decision" in contract.unread:
            for block in contract.backends.values():
                read_with_plugins(block, PROVIDERS, BACKEND_PLUGINS, self.reader)
            self.reader.finish()
        self.dataset = dataset if isinstance(dataset, Dataset) else read_dataset(contract, dataset, self.reader)
        self.checklist = Checklist(
            contract,
            self.dataset,
            contract.terms.judge or self.project.settings.judge,
            self.setting.folders,
            self.reader,
        )
        self._check_segment_keys()

    def _check_segment_keys(self) -> None:
        terms = self.contract.terms
        for block in ("requirements", "warnings"):
            segments = getattr(terms, block).per_segment
            for key, advice in self._unknown_keys(segments.by if segments else []):
                message = f"no case has the metadata '{key}'; {advice}"
                self.reader.refuse(self.contract.root, message, f"{block}.per_segment.by")
        # DecGuard accepts this.
        for key, advice in self._unknown_keys(terms.regression.segment_by):
            self.reader.notices.append(
                f"No case has the metadata '{key}', so regression.segment_by divides nothing; {advice}"
            )

    def _unknown_keys(self, keys: list[str]) -> list[tuple[str, str]]:
        """Each metadata key that no case has, with advice."""
        if not (keys and self.dataset and self.dataset.cases):
            return []
        known = sorted({key for case in self.dataset.cases for key in case.metadata})
        return [(key, suggest(key, known) if known else "they have none") for key in keys if key not in known]

    def backend(self, block: Block | None) -> Backend[Any] | None:
        cases = self.dataset.cases if self.dataset else []
        recorded = any(part.output is not None for case in cases for part in case.turns or (case,))
        is_golden = self.contract.origin is not None
        if block is None:
            if cases and not recorded and not self.contract.unread:
                if is_golden:
                    message = "no case has an actual_output; `run --generate` asks a model for them"
                    self.reader.refuse(self.contract.root, message)
                else:
                    message = "missing; name a backend to ask, or give each case the `output` to judge"
                    self.reader.refuse(self.contract.root, message, "backend")
            return registry.build(registry.RECORDED, self.setting)
        if recorded and not is_golden:
            self.reader.notices.append("The cases' recorded `output` is not judged, because a backend is asked.")
        with self.reader.collecting():
            settings = read_backend(block, self.contract.terms.decision, self.reader)
            backend = registry.build(settings, self.setting) if settings else None
            if backend and backend.cannot_converse and any(case.turns for case in cases):
                self.reader.refuse(block, backend.cannot_converse)
            return backend
        return None


def load_job(
    source: ContractSource,
    *,
    dataset: DatasetSource | Dataset | None = None,
    backend: BackendChoice = None,
    project: Project | None = None,
) -> Job:
    """Raises `InvalidInput` with every problem of the contract, its cases and the chosen backend."""
    loader = Loader(source, dataset, project)
    contract, reader = loader.contract, loader.reader
    built: Backend[Any] | None = None
    if callable(backend):
        name = "python"
        built = registry.from_function(backend, loader.setting)
    else:
        name = backend or DEFAULT_BACKEND
        if name == RECORDED:
            built = loader.backend(None)
        elif not contract.unread & {"backend", "backends"}:
            built = loader.backend(contract.backend_block(backend))
    reader.finish()
    if loader.dataset is None:
        raise DriftgateError(f"{contract.root.document.name}: no cases; set `dataset` or `cases`, or pass --dataset")
    assert built
    return Job(
        contract,
        loader.dataset,
        name,
        built,
        loader.checklist,
        loader.project,
        reader.notices,
        dataset is not None,
    )
