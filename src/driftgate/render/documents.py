"""Any document for the terminal."""

import importlib
from collections.abc import Iterator

from driftgate.runs.record import Verdicted

# Each kind's renderer loads on use, as the kind itself does.
_RENDERERS = {
    "RunRecord": ("run", "run_lines"),
    "ProjectRun": ("run", "project_lines"),
    "Diff": ("diff", "diff_lines"),
    "CheckReport": ("production", "check_lines"),
    "Replay": ("properties", "replay_lines"),
}


def terminal_lines(document: Verdicted, verbose: bool = False) -> Iterator[str]:
    module, name = _RENDERERS[type(document).__name__]
    yield from getattr(importlib.import_module(f"driftgate.render.{module}"), name)(document, verbose)
