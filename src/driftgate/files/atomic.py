"""Writing a file so that readers see all of it or none of it."""

import os
from collections.abc import Iterable
from pathlib import Path

from driftgate.errors import DriftgateError, cannot_write
from driftgate.files.search import CODE_SUFFIXES


def _scratch_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.tmp")


def _is_stream(path: Path) -> bool:
    """Renaming over /dev/null or a pipe would replace it with a file."""
    return path.exists() and not path.is_file()


def write_atomically(path: Path, chunks: Iterable[bytes]) -> None:
    try:
        if _is_stream(path):
            with path.open("wb") as stream:
                stream.writelines(chunks)
            return
        target = path.resolve()
        scratch = _scratch_beside(target)
        try:
            with scratch.open("wb") as file:
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from error


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is paid for, a path that cannot be written or that would replace an input."""
    if path.is_dir():
        raise DriftgateError(f"cannot write {path}: it is a folder; name a file")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise DriftgateError(f"refusing to write over {path}, which this command reads; name another output file")
    if path.is_file() and path.suffix in CODE_SUFFIXES:
        raise DriftgateError(f"refusing to write over {path}, which is code; name another output file")
    if not _is_stream(path):
        try:
            scratch = _scratch_beside(path.resolve())
            scratch.touch()
            scratch.unlink()
        except OSError as error:
            raise cannot_write(path, error) from error
