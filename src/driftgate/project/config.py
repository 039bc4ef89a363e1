"""A project: the folder with `driftgate.yaml` or Regtrace's config, and the contracts that it lists."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec

from driftgate.contracts.regtrace.config import CONFIG_FILES, Regtrace, read_config
from driftgate.contracts.settings import Block, Reader, Settings, Text
from driftgate.errors import DriftgateError
from driftgate.files.documents import Document
from driftgate.files.search import find_upward
from driftgate.files.text import read_text
from driftgate.redaction import Redactor, remember_secret

PROJECT_FILE = "driftgate.yaml"
_PROJECT_FILES = (PROJECT_FILE, "driftgate.yml", *CONFIG_FILES)
_LONE_CONTRACT = "decguard.yaml"
_MAX_BYTES_WITHOUT_CASES = 100_000
# The variables that `.env` files have set.
_from_dotenv: dict[str, str] = {}


class ProjectSettings(Settings, frozen=True):
    contracts: Text | Annotated[list[Text], msgspec.Meta(min_length=1)] = []
    agents: dict[Text, Text] = {}
    store: Text | None = None
    judge: Block | None = None
    history_limit: Annotated[int, msgspec.Meta(ge=1)] | None = None


class Project(msgspec.Struct, frozen=True):
    root: Path
    contracts: list[Path] = []
    file: Path | None = None
    settings: ProjectSettings = ProjectSettings()
    regtrace: Regtrace | None = None
    # Each agent's manifest file, by its name.
    agents: dict[str, Path] = {}
    # False when one contract was picked out.
    is_whole: bool = True

    @property
    def regtrace_pin(self) -> str | None:
        """The id of the run that a Regtrace config pins."""
        theirs = self.regtrace.config.metrics.regression if self.regtrace else None
        return theirs.pinned_run_id if theirs and theirs.baseline_strategy == "pinned" else None

    @property
    def history_limit(self) -> int | None:
        return self.regtrace.config.output.run_history_limit if self.regtrace else self.settings.history_limit


def root_for(folder: Path) -> Path:
    """The root of the project that a folder lies in, or else the folder itself."""
    file = find_upward(folder, _PROJECT_FILES)
    return file.parent if file else folder


def project_around(folder: Path) -> Project:
    """The project that a folder lies in, for its settings. Its contracts are not looked for."""
    file = find_upward(folder, _PROJECT_FILES)
    return _read(file, with_contracts=False) if file else Project(folder)


def load_project(start: Path = Path()) -> Project:
    """From a project file, or from the nearest one in or above a folder."""
    if path := start if start.is_file() else find_upward(start, _PROJECT_FILES):
        return _read(path, with_contracts=True)
    if contract := find_upward(start, (_LONE_CONTRACT,)):
        return Project(contract.parent, [contract])
    raise DriftgateError(f"no {PROJECT_FILE} in this folder or above it; `driftgate init` makes one")


def project_for(config: Path | None) -> Project:
    """The one that `--config` names, or else the one around the working directory."""
    return load_project(config) if config else project_around(Path())


def _read(path: Path, *, with_contracts: bool) -> Project:
    reader, document = Reader(), Document.parse(read_text(path))
    if path.name in CONFIG_FILES or (isinstance(document.value, dict) and "golden_sets" in document.value):
        regtrace = read_config(path)
        sets = [path.parent / entry.path for entry in regtrace.config.golden_sets if entry.enabled]
        return Project(path.parent, list(dict.fromkeys(sets)), path, regtrace=regtrace)
    block = reader.root_of(document)
    settings, unread = reader.read_partly(block, ProjectSettings)
    if with_contracts and not (settings.contracts or settings.agents) and not {"contracts", "agents"} & set(unread):
        reader.refuse(block, "missing; list the project's contracts", "contracts")
    agents = {name: path.parent / file for name, file in settings.agents.items() if with_contracts}
    contracts = _contracts(path, settings, block, reader) if with_contracts else []
    reader.finish()
    # A pattern such as `*.yaml` matches manifests and cases files too.
    others = {file.resolve() for file in (*agents.values(), *_datasets(contracts))}
    contracts = [contract for contract in contracts if contract.resolve() not in others]
    return Project(path.parent, contracts, path, settings, agents=agents)


def _datasets(contracts: list[Path]) -> Iterator[Path]:
    for path in contracts:
        with suppress(DriftgateError):
            terms = Document.parse(read_text(path, _MAX_BYTES_WITHOUT_CASES)).value
            named = terms.get("dataset") if isinstance(terms, dict) else None
            if isinstance(named, str) and (dataset := path.parent / named).resolve() != path.resolve():
                yield dataset


def _contracts(path: Path, settings: ProjectSettings, block: Block, reader: Reader) -> list[Path]:
    contracts: dict[Path, Path] = {}
    patterns = [settings.contracts] if isinstance(settings.contracts, str) else settings.contracts
    for index, pattern in enumerate(patterns):
        is_literal = (path.parent / pattern).is_file()
        matches = [pattern] if is_literal else sorted(glob.glob(pattern, root_dir=path.parent, recursive=True))  # noqa: PTH207
        found = [
            path.parent / match
            for match in matches
            if not (path.parent / match).samefile(path) and not match.endswith(".baseline.json")
        ]
        if not found:
            reader.refuse(block, f"no file matches '{pattern}'", f"contracts.{index}")
        contracts |= {contract.resolve(): contract for contract in found}
    return list(contracts.values())


def other_project_file(folder: Path) -> Path | None:
    """What `run` reads in this folder for as long as it has no `driftgate.yaml`."""
    found = (path for name in (*_PROJECT_FILES, _LONE_CONTRACT) if (path := folder / name).is_file())
    return next((path for path in found if path.name != PROJECT_FILE), None)


def is_project_file(path: Path) -> bool:
    return path.name in _PROJECT_FILES


def load_dotenv(*folders: Path) -> None:
    """Variables that are already set win, and then those of the earlier folder."""
    for path in (folder / ".env" for folder in folders):
        if path.is_file():
            import io

            import dotenv

            before = set(os.environ)
            dotenv.load_dotenv(stream=io.StringIO(read_text(path).text))
            _from_dotenv.update({name: os.environ[name] for name in os.environ.keys() - before})


def unload_dotenv() -> None:
    """The next contract would otherwise be tested with this one's addresses and keys, which stay secret."""
    if _from_dotenv:
        for secret in Redactor().found_in("\n".join(_from_dotenv.values())):
            remember_secret(secret)
    while _from_dotenv:
        name, value = _from_dotenv.popitem()
        if os.environ.get(name) == value:
            del os.environ[name]
