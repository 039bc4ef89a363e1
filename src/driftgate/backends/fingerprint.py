"""A digest of the user's code, so that an answer is reused only while the code that gave it is unchanged."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from driftgate.errors import DriftgateError
from driftgate.files.search import CODE_SUFFIXES

MAX_FILES = 50_000
_NOT_OURS = {"node_modules", "__pycache__", "site-packages"}


class TooManyFiles(Exception):
    pass


def fingerprint(folders: Iterable[Path], files: Iterable[Path]) -> str:
    """Of the code and prompt files under `folders`, and of `files`."""
    digest = hashlib.sha256()
    roots = {folder.resolve() for folder in folders}
    sources = [path for root in sorted(roots) if roots.isdisjoint(root.parents) for path in _sources(root)]
    for path in [*sources, *files]:
        # A socket or a dangling link can have a code file's name.
        if path.is_file() and os.access(path, os.R_OK):
            with path.open("rb") as file:
                digest.update(os.fsencode(path.name) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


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
        in_prompts = "prompt" in Path(folder).name.lower() and Path(folder) != root
        for name in sorted(names):
            if name.endswith(CODE_SUFFIXES) or in_prompts or "prompt" in name.lower():
                yield Path(folder, name)
