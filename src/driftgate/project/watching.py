"""`watch`: which saved files call for a new run."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import watchfiles

from driftgate.backends.fingerprint import declared_files, holds_prompts, is_users_own
from driftgate.contracts.backends import LocalCode, read_backend
from driftgate.contracts.contract import read_contract
from driftgate.contracts.settings import Reader
from driftgate.errors import DriftgateError
from driftgate.files.search import CODE_SUFFIXES
from driftgate.project.config import Project, load_project

_QUIET_MS = 300
_PROMPT_SUFFIXES = (".txt", ".md", ".prompt")


def _named_files(project: Project) -> set[Path]:
    """The config, the contracts, and every file that a contract names."""
    files = {*project.contracts, *project.agents.values(), *filter(None, [project.file])}
    for path in project.contracts:
        with contextlib.suppress(DriftgateError):
            contract = read_contract(path, Reader(), project.regtrace)
            files.update(contract.named_files)
            for block in contract.backends.values():
                if isinstance(settings := read_backend(block, contract.terms.decision, Reader()), LocalCode):
                    files.update(declared_files(contract.folder, settings.depends_on))
    return {path.resolve() for path in files}


def _is_prompt(path: Path, root: Path) -> bool:
    """A run's own report must not start the next run."""
    looks_so = path.suffix in _PROMPT_SUFFIXES and ("prompt" in path.name.lower() or holds_prompts(path.parent, root))
    with contextlib.suppress(FileNotFoundError):
        return looks_so and (not path.exists() or is_users_own(path))
    return looks_so


def changes(project: Project, source: Path) -> Iterator[list[Path]]:
    """Yields once with nothing when it is ready, and then the files of each burst of saves.

    Folders are watched rather than files, since an editor may save by renaming a new file over the old.
    """
    named = _named_files(project)
    usual = watchfiles.DefaultFilter()
    root = project.root.resolve()

    def matters(change: watchfiles.Change, name: str) -> bool:
        path = Path(name)
        is_source = name.endswith((*CODE_SUFFIXES, ".yaml", ".yml", ".baseline.json")) or path.name == ".env"
        return path in named or ((is_source or _is_prompt(path, root)) and usual(change, name))

    folders = {root, *(path.parent for path in named if path.parent.is_dir())}
    outermost = [folder for folder in folders if folders.isdisjoint(folder.parents)]
    is_ready = False
    for burst in watchfiles.watch(
        *outermost, watch_filter=matters, step=_QUIET_MS, rust_timeout=_QUIET_MS, yield_on_timeout=True
    ):
        if burst:
            # A config that is half edited keeps the files that it named before.
            with contextlib.suppress(DriftgateError):
                named |= _named_files(load_project(source))
        if burst or not is_ready:
            is_ready = True
            yield sorted({Path(name) for _, name in burst})
