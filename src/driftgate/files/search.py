"""Finding a file in a folder or above it."""

import os
from collections.abc import Iterable
from pathlib import Path

CODE_SUFFIXES = (
    *(".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".go", ".rs", ".java", ".php"),
    *(".jsx", ".tsx", ".mts", ".cs", ".kt", ".j2", ".jinja", ".jinja2"),
)


def _shortest(path: Path) -> Path:
    """Paths are shown and stored relative to the working directory where that is shorter."""
    try:
        return min(Path(os.path.relpath(path)), path, key=lambda spelling: len(str(spelling)))
    except ValueError:
        return path


def find_upward(start: Path, names: Iterable[str]) -> Path | None:
    """The nearest file with one of these names; in one folder, the first of them."""
    folder = start.resolve()
    candidates = (parent / name for parent in (folder, *folder.parents) for name in names)
    return next((_shortest(path) for path in candidates if path.is_file()), None)
