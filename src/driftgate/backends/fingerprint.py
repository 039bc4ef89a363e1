"""A digest of the user's code, so that an answer is reused only while the code that gave it is unchanged."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from driftgate.errors import DriftgateError
from driftgate.files.own_reports import holds_nothing_of_the_users
from driftgate.files.search import CODE_SUFFIXES

MAX_FILES = 50_000
_NOT_OURS = {"node_modules", "__pycache__", "site-packages"}
# Tests of prompts leave these behind, under names with `prompt` in them.
_BY_PRODUCTS = (".baseline.json", ".log", ".tmp")


class TooManyFiles(Exception):
    pass


def fingerprint(folders: Iterable[Path], files: Iterable[Path]) -> str:
    """Of the code and prompt files under `folders`, and of `files`."""
    digest = hashlib.sha256()
    roots = {folder.resolve() for folder in folders}
    sources = [path for root in sorted(roots) if roots.isdisjoint(root.parents) for path in _sources(root)]
    for path in [*sources, *files]:
        if _is_readable(path):
            with path.open("rb") as file:
                digest.update(os.fsencode(path.name) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _is_readable(path: Path) -> bool:
    """A socket or a dangling link can have a code file's name."""
    return path.is_file() and os.access(path, os.R_OK)


def holds_prompts(folder: Path, root: Path) -> bool:
    within = [part.lower() for part in folder.parts[len(root.parts) :]]
    return "prompts" in within or "prompt" in "".join(within[-1:])


def is_users_own(path: Path) -> bool:
    """It is no report, baseline or log."""
    return not path.name.endswith(_BY_PRODUCTS) and _is_readable(path) and not holds_nothing_of_the_users(path)


def declared_files(folder: Path, patterns: list[str]) -> list[Path]:
    import glob

    files = []
    for pattern in patterns:
        matches = [folder / match for match in sorted(glob.glob(pattern, root_dir=folder, recursive=True))]  # noqa: PTH207
        if not matches:
            raise DriftgateError(f"depends_on: nothing matches '{pattern}' in '{folder}'")
        files += [path for match in matches for path in (sorted(match.rglob("*")) if match.is_dir() else [match])]
    return files


def _sources(root: Path) -> Iterator[Path]:
    seen = 0
    for folder, subfolders, names in os.walk(root):
        if (seen := seen + len(names) + 1) > MAX_FILES:
            raise TooManyFiles(
                f"'{root}' holds more than {MAX_FILES:,} files, too many to tell whether the code changed"
            )
        is_environment = "pyvenv.cfg" in names
        subfolders[:] = [] if is_environment else sorted(n for n in subfolders if n[0] != "." and n not in _NOT_OURS)
        in_prompts = holds_prompts(Path(folder), root)
        for name in sorted(names):
            is_prompt = (in_prompts or "prompt" in name.lower()) and is_users_own(Path(folder, name))
            if is_prompt or name.endswith(CODE_SUFFIXES):
                yield Path(folder, name)
