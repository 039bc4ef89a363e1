"""A project: the folder with `driftgate.yaml`, and the contracts that it lists."""

import glob
import os
from pathlib import Path
from typing import Annotated

import msgspec

from driftgate.contracts.settings import Block, Reader, Settings, Text
from driftgate.errors import DriftgateError
from driftgate.files.documents import Document
from driftgate.files.text import read_text

PROJECT_FILE = "driftgate.yaml"
_PROJECT_FILES = (PROJECT_FILE, "driftgate.yml")
_LONE_CONTRACT = "decguard.yaml"


class ProjectSettings(Settings, frozen=True):
    contracts: Text | Annotated[list[Text], msgspec.Meta(min_length=1)]


class Project(msgspec.Struct, frozen=True):
    root: Path
    contracts: list[Path]


def _shortest(path: Path) -> Path:
    """Paths are shown and stored relative to the working directory where that is shorter."""
    try:
        return min(Path(os.path.relpath(path)), path, key=lambda spelling: len(str(spelling)))
    except ValueError:
        return path


def _find_upward(start: Path, names: tuple[str, ...]) -> Path | None:
    folder = start.resolve()
    candidates = (parent / name for parent in (folder, *folder.parents) for name in names)
    return next((_shortest(path) for path in candidates if path.is_file()), None)


def root_for(folder: Path) -> Path:
    """The root of the project that a folder lies in, or else the folder itself."""
    file = _find_upward(folder, _PROJECT_FILES)
    return file.parent if file else folder


def load_project(start: Path = Path()) -> Project:
    path = start if start.is_file() else _find_upward(start, _PROJECT_FILES)
    if path is None:
        if contract := _find_upward(start, (_LONE_CONTRACT,)):
            return Project(contract.parent, [contract])
        raise DriftgateError(f"no {PROJECT_FILE} in this folder or above it; `driftgate init` makes one")
    reader, document = Reader(), Document.parse(read_text(path))
    reader.problems += document.faults
    block = Block(document.value, document, ())
    patterns = settings.contracts if (settings := reader.read(block, ProjectSettings)) else []
    contracts: dict[Path, Path] = {}
    for index, pattern in enumerate([patterns] if isinstance(patterns, str) else patterns):
        is_literal = (path.parent / pattern).is_file()
        matches = [pattern] if is_literal else sorted(glob.glob(pattern, root_dir=path.parent, recursive=True))  # noqa: PTH207
        found = [path.parent / match for match in matches if not (path.parent / match).samefile(path)]
        if not found:
            reader.refuse(block, f"no file matches '{pattern}'", f"contracts.{index}")
        contracts |= {contract.resolve(): contract for contract in found}
    reader.finish()
    return Project(path.parent, list(contracts.values()))


def is_project_file(path: Path) -> bool:
    return path.name in _PROJECT_FILES


def load_dotenv(*folders: Path) -> None:
    """Variables that are already set win, and then those of the earlier folder."""
    for path in (folder / ".env" for folder in folders):
        if path.is_file():
            import io

            import dotenv

            dotenv.load_dotenv(stream=io.StringIO(read_text(path).text))
